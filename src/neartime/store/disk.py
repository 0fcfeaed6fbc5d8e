"""Files that outlast a power cut, and that only their owner can read."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def private(path: str | Path, flags: int) -> int:
    """An opener for `open`, which creates the file if need be."""
    return os.open(path, flags | os.O_CREAT, 0o600)


def write_private(path: Path, content: bytes) -> None:
    """The file appears whole or not at all."""
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)
    with open(partial, "xb", opener=private) as file:
        file.write(content)
    sync(partial)
    partial.replace(path)
    sync(path.parent)
