"""Refusing a job of functions that is too large, where possible before any of it is pickled."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from operator import length_hint
from typing import Any, Final

from neartime.api.stages import Stage
from neartime.model.errors import InputError
from neartime.model.limits import MAX_TASKS_PER_JOB, TOO_MANY_TASKS

_UNCHANGING: Final = frozenset({int, float, str})


def check_tasks(count: int) -> None:
    if count > MAX_TASKS_PER_JOB:
        raise InputError(TOO_MANY_TASKS)


def check_known_sizes(order: Sequence[Stage[Any]]) -> None:
    """Of stages that come behind their parents."""
    sizes: dict[Stage[Any], int] = {}
    for stage in order:
        own = min(map(_known_length, stage.iterables), default=1)
        sizes[stage] = sizes[stage.follows] if stage.follows else own
    check_tasks(sum(sizes.values()))


def calls_of(iterables: Sequence[Iterable[Any]]) -> Iterable[tuple[Any, ...]]:
    """Each task's arguments, up to one more than a job may have."""
    if len(iterables) == 1 and not _known_length(iterables[0]):
        iterables = [_read_ahead(iterables[0])]
    return islice(zip(*iterables, strict=False), MAX_TASKS_PER_JOB + 1)


def _known_length(iterable: Iterable[Any]) -> int:
    try:
        return length_hint(iterable)
    except OverflowError:
        return MAX_TASKS_PER_JOB + 1


def _read_ahead(iterable: Iterable[Any]) -> Iterable[Any]:
    """Stops at any item that the iterator might change, which must be pickled as it comes."""
    items, ahead = iter(iterable), []
    for item in islice(items, MAX_TASKS_PER_JOB + 1):
        ahead.append(item)
        if type(item) not in _UNCHANGING:
            break
    check_tasks(len(ahead))
    return chain(ahead, items)
