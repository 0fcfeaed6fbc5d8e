"""A folder that no name and no link can lead out of."""

import hashlib
import os
import stat
from pathlib import Path

from neartime.live.files.patterns import Pattern
from neartime.live.files.refs import FileError, Stamp

CHUNK_BYTES = 4 << 20


def stays_inside(name: str) -> bool:
    """Whether the name, links aside, is of something within the folder that it is relative to."""
    return bool(name) and not name.startswith("/") and ".." not in name.split("/")


class Folder:
    def __init__(self, root: str | Path, label: str, gets_linked: bool = False) -> None:
        self.root = Path(root).resolve()
        self.label = label  # such as "node-1's data folder"
        self._gets_linked = gets_linked  # a new hard link moves a file's change time

    def stamp(self, status: os.stat_result) -> Stamp:
        changed = 0 if self._gets_linked else status.st_ctime_ns
        return Stamp(status.st_size, status.st_mtime_ns, changed)

    def path(self, name: str) -> Path:
        path = self.root / name
        if not stays_inside(name) or "\0" in name or not self._contains(name):
            raise FileError(f"{name!r} leads outside {self.label}")
        return path

    def status(self, name: str) -> os.stat_result | None:
        """None unless it is a regular file."""
        try:
            status = self.path(name).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._unreadable(name, error) from None
        return status if stat.S_ISREG(status.st_mode) else None

    def stamps(self, patterns: list[str], names: list[str]) -> dict[str, Stamp]:
        """The files that match a pattern or have one of the names."""
        matches = [name for text in patterns for name in Pattern(text).walk(str(self.root))]
        statuses = ((name, self.status(name)) for name in (*matches, *names))
        return {name: self.stamp(status) for name, status in statuses if status}

    def read(self, name: str, stamp: Stamp, offset: int, count: int) -> bytes:
        """A piece of the file, provided that it is still as stamped."""
        try:
            with self.path(name).open("rb") as file:
                file.seek(offset)
                piece = file.read(min(count, CHUNK_BYTES))
                if self.stamp(os.fstat(file.fileno())) == stamp:
                    return piece
        except FileNotFoundError:
            raise FileError(f"{name!r} was deleted from {self.label} while it was read") from None
        except OSError as error:
            raise self._unreadable(name, error) from None
        raise FileError(f"{name!r} changed in {self.label} while it was read")

    def digest(self, name: str) -> bytes:
        try:
            with self.path(name).open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError as error:
            raise self._unreadable(name, error) from None

    def _contains(self, name: str) -> bool:
        # Resolving is slow, and a listing asks about every file, so first look for a link.
        path = str(self.root)
        for part in name.split("/"):
            path = f"{path}/{part}"
            if os.path.islink(path):  # noqa: PTH114
                return Path(os.path.realpath(self.root / name)).is_relative_to(self.root)
        return True

    def _unreadable(self, name: str, error: OSError) -> FileError:
        return FileError(f"can't read {name!r} in {self.label}: {error.strerror}")
