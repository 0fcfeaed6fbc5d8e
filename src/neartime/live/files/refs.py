"""How a file is named between nodes, and what can go wrong with it."""

import os
from typing import NamedTuple

from msgspec import Struct

from neartime.model.work import Input


class Stamp(NamedTuple):
    """What tells one state of a file from the next without reading it."""

    size: int
    modified: int
    changed: int = 0  # catches a rewrite that puts the modification time back


class FileRef(Struct, frozen=True, gc=False):
    """A file in the data folders, or one that a task made and its node keeps."""

    name: str  # a relative path with forward slashes
    stamps: dict[str, Stamp]  # by holder, as it was when listed
    home: str = ""  # for a file that a task made, its folder among the node's made files

    @property
    def size(self) -> int:
        return next(iter(self.stamps.values())).size

    @property
    def key(self) -> str:
        """The name by which the scheduler follows its copies; always valid Unicode."""
        path = f"{self.home}/{self.name}" if self.home else self.name
        return os.fsencode(path).decode(errors="backslashreplace")

    def as_input(self) -> Input:
        return Input(tuple(self.stamps), self.size, self.key)


class FileError(Exception):
    """A file can't be had, and another node would fare no better. The message says why."""


class UnreachableError(FileError):
    """A node did not answer or was replaced, so the fault is the cluster's and not the task's."""
