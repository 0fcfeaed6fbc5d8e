"""Reading what a task printed, which is bytes if it is short and a file if it is long."""

from pathlib import Path


def size_of(printed: bytes | Path) -> int:
    return len(printed) if isinstance(printed, bytes) else printed.stat().st_size


def excerpt(printed: bytes | Path, offset: int, size: int) -> bytes:
    if isinstance(printed, bytes):
        return printed[offset : offset + size]
    with printed.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def tail(printed: bytes | Path, size: int) -> bytes:
    return excerpt(printed, max(0, size_of(printed) - size), size)
