"""A task's inputs, laid out for it on its node for as long as it runs."""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from posixpath import dirname

from neartime.live.files.cache import Copy
from neartime.live.files.fetch import Fetcher, listed_version
from neartime.live.files.node import NodeFiles
from neartime.live.files.refs import FileError, FileRef
from neartime.live.work import Site

# A smaller file is lent as a private copy. A larger one is lent as a hard link, and the cache
# throws it away if the task writes to it.
_LINK_FROM_BYTES = 16 << 20


class Loan:
    """Use as a context manager, and call `lay_out` inside it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._files = site.station.service(NodeFiles)
        self._fetcher = Fetcher(self._files, site)
        self._pins: list[Copy] = []
        self._identities: dict[Path, tuple[int, ...]] = {}
        self.lent: list[FileRef] = []  # those that the task sees only a copy of
        self._placed: dict[tuple[str, str], Path] = {}  # by home and name

    def __enter__(self) -> "Loan":
        return self

    def __exit__(self, *_: object) -> None:
        # The last to be released stays longest, and the largest would cost most to fetch again.
        for copy in sorted(self._pins, key=lambda copy: copy.size):
            self._files.cache.release(copy)

    @property
    def view(self) -> Path:
        """The folder in which lent files lie under their own names."""
        return self._site.scratch() / "files"

    @property
    def has_links(self) -> bool:
        """Whether a data file was lent as a hard link into the cache."""
        return any(ref.size >= _LINK_FROM_BYTES and not ref.home for ref in self.lent)

    def lay_out(self, refs: Sequence[FileRef]) -> list[Path]:
        """Each file's path. Files of one folder lie side by side, wherever they came from."""
        # Pinned first, so that fetching one input can't evict another.
        cached = (self._files.cache.pin(ref.key, listed_version(ref)) for ref in refs)
        self._pins += filter(None, cached)
        own = [self._own_data(ref) for ref in refs]
        mixed = {dirname(ref.name) for ref, path in zip(refs, own, strict=True) if path is None}
        return [
            path if path and dirname(ref.name) not in mixed else self._place(ref, path)
            for ref, path in zip(refs, own, strict=True)
        ]

    def tampering(self, outputs: Collection[Path] = ()) -> str:
        """What the task did to lent files or beside them, which is lost with them; or nothing."""
        for path, identity in self._identities.items():
            if not os.path.lexists(path):
                return f"removed {self._name(path)!r}"
            if _identity(path) != identity:
                return f"changed {self._name(path)!r}"
        stray = next(self._strays(outputs), None)
        return f"wrote {self._name(stray)!r}" if stray else ""

    def _strays(self, outputs: Collection[Path]) -> Iterator[Path]:
        inputs = self._placed.values()
        folders = {parent for path in inputs for parent in path.parents}
        known = {*inputs, *outputs, *folders, *(up for path in outputs for up in path.parents)}
        input_names, output_names = tuple(map(str, inputs)), tuple(map(str, outputs))
        for folder in (folder for folder in folders if folder.is_relative_to(self.view)):
            # Beside an output a tool may leave scraps, so there only an input's namesake counts.
            holds_output = any(path.parent == folder for path in outputs)
            for path in (path for path in folder.iterdir() if path not in known):
                name = str(path)
                if not holds_output or (
                    name.startswith(input_names) and not name.startswith(output_names)
                ):
                    yield path

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self.view))

    def _own_data(self, ref: FileRef) -> Path | None:
        if ref.home or self._files.name not in ref.stamps:
            return None
        return self._files.original(ref)[0]

    def _place(self, ref: FileRef, own: Path | None) -> Path:
        if placed := self._placed.get((ref.home, ref.name)):
            return placed
        path = self.view / ref.name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if own:
                path.symlink_to(own)  # a hard link would change the data folder's file
            else:
                _lend(self._source(ref), path)
                self.lent.append(ref)
            self._identities[path] = _identity(path)
        except OSError as error:
            raise FileError(
                f"can't lay out {ref.name!r} in {self.view}: {error.strerror}"
            ) from None
        self._placed[ref.home, ref.name] = path
        return path

    def _source(self, ref: FileRef) -> Path:
        if self._files.name in ref.stamps:
            return self._files.original(ref)[0]
        self._pins.append(self._fetcher.obtain(ref))
        return self._pins[-1].path


def _lend(source: Path, path: Path) -> None:
    if source.stat().st_size < _LINK_FROM_BYTES:
        shutil.copy2(source, path)
    else:
        path.hardlink_to(source)


def _identity(path: Path) -> tuple[int, ...]:
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
