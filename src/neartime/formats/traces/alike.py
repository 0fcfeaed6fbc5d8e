"""The tasks of a stage that a trace gives by count. They are made on demand, so a row is cheap."""

from collections.abc import Sequence
from typing import overload

from msgspec import Struct

from neartime.formats.traces.placement import Placement
from neartime.model.work import Input, TaskSpec

_SHORT_ENOUGH_TO_LIST = 16


class BlockReads(Struct, frozen=True, gc=False):
    """Task `i` reads block `i` of this file."""

    placement: Placement
    file: str
    size: int


class Alike(Sequence[TaskSpec]):
    __slots__ = ("_count", "_reads", "_task")

    def __init__(self, task: TaskSpec, count: int, reads: BlockReads | None = None) -> None:
        self._task = task
        self._count = count
        self._reads = reads

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> TaskSpec: ...
    @overload
    def __getitem__(self, index: slice) -> list[TaskSpec]: ...
    def __getitem__(self, index: int | slice) -> TaskSpec | list[TaskSpec]:
        if isinstance(index, slice):
            return [self[each] for each in range(self._count)[index]]
        if not -self._count <= index < self._count:
            raise IndexError(index)
        reads = self._reads
        if reads is None:
            return self._task
        holders = reads.placement.holders(reads.file, index % self._count)
        return TaskSpec(self._task.work, (Input(holders, reads.size),))


def repeated(task: TaskSpec, count: int) -> Sequence[TaskSpec]:
    return (task,) * count if count <= _SHORT_ENOUGH_TO_LIST else Alike(task, count)
