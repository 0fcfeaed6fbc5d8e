"""Moving tasks' files between the submitter and the nodes. Everything here blocks."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from neartime.live.files.node import Caller, NodeFiles, ask
from neartime.live.files.refs import FileError, FileRef, UnreachableError
from neartime.live.files.whole import Content, install

# Several pulls run at once, and each piece is copied a few times on its way.
_PIECE_BYTES = 1 << 20


def deliver(caller: Caller, refs: Sequence[FileRef], folder: Path) -> None:
    """Put a task's named outputs into the job's folder, whole."""
    contents = {}
    for ref in refs:
        stamp, mode, _ = ask(caller, _holder(ref), NodeFiles.describe, ref)
        contents[ref.name] = Content(_pieces(caller, ref), mode, stamp.modified)
    install(folder, contents)


def download(caller: Caller, ref: FileRef, path: Path) -> Path:
    try:
        with path.open("wb") as file:
            file.writelines(_pieces(caller, ref))
    except BaseException as error:
        path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise FileError(f"can't keep what it printed at {path}: {error.strerror}") from None
        raise
    return path


def discard(caller: Caller, node: str, home: str) -> None:
    with suppress(UnreachableError):  # its files went with it
        ask(caller, node, NodeFiles.discard, home)


def upload(caller: Caller, node: str, home: str, name: str, source: bytes | Path) -> FileRef:
    """Give a node what an earlier run made, for the tasks that still have to read it."""
    if isinstance(source, bytes):
        ask(caller, node, _append, home, name, source)
        return ask(caller, node, _seal, home, name, None)
    ask(caller, node, _append, home, name, b"")
    with source.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            ask(caller, node, _append, home, name, piece)
    status = source.stat()
    return ask(caller, node, _seal, home, name, (status.st_mode & 0o777, status.st_mtime_ns))


def take_back(files: NodeFiles, home: str, name: str, left: Path) -> FileRef:
    """On a node: serve again an output that an earlier run left there."""
    shutil.copy2(left, _made_path(files, home, name))
    return _seal(files, home, name, None)


def _holder(ref: FileRef) -> str:
    return next(iter(ref.stamps))


def _pieces(caller: Caller, ref: FileRef) -> Iterator[bytes]:
    node = _holder(ref)
    for offset in range(0, ref.size, _PIECE_BYTES):
        yield ask(caller, node, NodeFiles.read, ref, ref.stamps[node], offset, _PIECE_BYTES)


def _made_path(files: NodeFiles, home: str, name: str) -> Path:
    path = files.made.path(f"{home}/{name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _append(files: NodeFiles, home: str, name: str, piece: bytes) -> None:
    with _made_path(files, home, name).open("ab") as file:
        file.write(piece)


def _seal(files: NodeFiles, home: str, name: str, mode_and_time: tuple[int, int] | None) -> FileRef:
    path = _made_path(files, home, name)
    if mode_and_time:
        mode, modified = mode_and_time
        path.chmod(mode)
        os.utime(path, ns=(modified, modified))
    return files.keep(home, name, path)
