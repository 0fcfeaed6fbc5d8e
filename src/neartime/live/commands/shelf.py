"""Where a job's inputs are looked for: on the nodes, or on the file system that they share."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from neartime.live.commands.digests import digest_of
from neartime.live.files.catalog import find_files
from neartime.live.files.node import Caller
from neartime.live.files.patterns import Pattern
from neartime.live.files.refs import FileRef
from neartime.model.topology import Node


class Listing(Struct):
    """What a shelf has found. Given it again, a shelf finds the same, whatever is there now."""

    is_shared: bool
    found: dict[str, list[str | FileRef]] = {}  # by a digest of what was looked for


class Shelf:
    def __init__(
        self, caller: Caller, nodes: Iterable[Node], folder: Path, listing: Listing | None = None
    ) -> None:
        self._caller = caller
        self._holders = [node.name for node in nodes if node.data]
        self._folder = folder
        self.listing = listing or Listing(is_shared=not self._holders)

    @property
    def is_shared(self) -> bool:
        return self.listing.is_shared

    @property
    def place(self) -> str:
        return f"in {self._folder}" if self.is_shared else "in any node's data folder"

    def find(self, patterns: Sequence[str], names: Sequence[str]) -> Mapping[str, str | FileRef]:
        """The files that match a pattern or have one of the names."""
        if not patterns and not names:
            return {}
        question = digest_of(patterns, names)[:16]
        if question not in self.listing.found:
            self.listing.found[question] = list(self._look(patterns, names).values())
        found = self.listing.found[question]
        return {file if isinstance(file, str) else file.name: file for file in found}

    def _look(self, patterns: Sequence[str], names: Sequence[str]) -> Mapping[str, str | FileRef]:
        if not self.is_shared:
            return find_files(self._caller, self._holders, list(patterns), list(names))
        folder = str(self._folder)
        found = [name for name in names if os.path.exists(os.path.join(folder, name))]  # noqa: PTH110, PTH118
        for text in patterns:
            # As in a shell, a closing slash asks for folders.
            is_wanted = os.path.isdir if text.endswith("/") else os.path.isfile
            matches = Pattern(text).walk(folder)
            found += [name for name in matches if is_wanted(os.path.join(folder, name))]  # noqa: PTH118
        return {name: name for name in found}


def matching(pattern: Pattern, names: Sequence[str], clue: str) -> Iterator[str]:
    """Those of the sorted names that match, given a piece of text that all of them contain."""
    prefix = pattern.prefix
    later = (names[index] for index in range(bisect_left(names, prefix), len(names)))
    candidates = takewhile(lambda name: name.startswith(prefix), later)
    return (name for name in candidates if clue in name and pattern.match(name) is not None)
