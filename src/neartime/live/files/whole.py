"""Writing files so that they appear whole or not at all."""

import os
import secrets
import socket
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from neartime.live.files.folder import CHUNK_BYTES, Folder
from neartime.live.files.refs import FileError
from neartime.store.disk import sync

STATE_FOLDER = ".neartime"
_PARTIAL = f"{STATE_FOLDER}/partial"


class Content(NamedTuple):
    pieces: Iterable[bytes]
    mode: int
    modified: int


def read_pieces(path: Path) -> Content:
    def pieces() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    status = path.stat()
    return Content(pieces(), status.st_mode & 0o777, status.st_mtime_ns)


def install(root: Path, contents: Mapping[str, Content]) -> None:
    """Write all the files aside and to disk, and only then give them their names under `root`."""
    folder = Folder(root, str(root))
    staged: dict[Path, Path] = {}
    try:
        for name, content in contents.items():
            path = folder.path(name)
            partial = staged[path] = _staging(folder, path) / _partial_name()
            with partial.open("xb") as file:
                file.writelines(content.pieces)
                file.flush()
                os.fsync(file.fileno())
            partial.chmod(content.mode)
            os.utime(partial, ns=(content.modified, content.modified))
        for path, partial in staged.items():
            partial.replace(path)
        for parent in {path.parent for path in staged}:
            sync(parent)  # or a power cut could undo a success that has been recorded
    except OSError as error:
        names = ", ".join(map(repr, contents))
        raise FileError(f"can't write {names} in {root}: {error.strerror}") from None
    finally:
        for partial in staged.values():
            partial.unlink(missing_ok=True)


def sweep(root: Path) -> None:
    """Remove what killed processes of this machine left half written."""
    from psutil import pid_exists

    for partial in (root / _PARTIAL).glob(f".{socket.gethostname()}.*.partial"):
        if not pid_exists(int(partial.name.split(".")[-3])):
            partial.unlink(missing_ok=True)


def _partial_name() -> str:
    return f".{socket.gethostname()}.{os.getpid()}.{secrets.token_hex(6)}.partial"


def _staging(folder: Folder, path: Path) -> Path:
    """Out of sight if possible, but a file can be renamed only within its file system."""
    hidden = folder.path(_PARTIAL)
    for needed in (hidden, path.parent):
        needed.mkdir(parents=True, exist_ok=True)
    return hidden if hidden.stat().st_dev == path.parent.stat().st_dev else path.parent
