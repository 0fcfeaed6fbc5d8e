"""Stages of function calls: what to run, on what, and after what."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import Struct

from neartime.model.errors import InputError, suggest
from neartime.model.levels import LEVEL_NAMES
from neartime.model.limits import MAX_RETRIES, MAX_SLOTS_PER_NODE
from neartime.model.units import parse_duration, parse_size
from neartime.model.work import Needs

_T_co = TypeVar("_T_co", covariant=True)
_U = TypeVar("_U")


class Options(Struct, frozen=True, kw_only=True):
    """What each task needs and allows."""

    slots: int = 1
    memory: str | int = 0
    retries: int = 0
    timeout: str | float | None = None
    estimate: str | float | None = None
    pausable: bool = True
    repeatable: bool = False
    max_level: str = "remote"

    def needs(self, kind: str) -> Needs:
        if not isinstance(self.slots, int) or not 1 <= self.slots <= MAX_SLOTS_PER_NODE:
            raise InputError(f"slots={self.slots!r}: expected 1 to {MAX_SLOTS_PER_NODE}")
        if not isinstance(self.retries, int) or not 0 <= self.retries <= MAX_RETRIES:
            raise InputError(f"retries={self.retries!r}: expected 0 to {MAX_RETRIES:,}")
        if self.max_level not in LEVEL_NAMES:
            hint = suggest(str(self.max_level), LEVEL_NAMES)
            raise InputError(f"max_level={self.max_level!r}: unknown level. {hint}")
        return Needs(
            kind, self.slots, parse_size(self.memory), parse_duration(self.estimate or 0),
            LEVEL_NAMES.index(self.max_level), bool(self.pausable), bool(self.repeatable),
            self.retries,
        )  # fmt: skip


class Stage(Generic[_T_co]):
    """One task for each item of the iterables, as with `map`; with none, a single task.

    Keywords that are not `Options` go to the function. Nothing runs before `Cluster.run`.
    """

    def __init__(
        self, function: Callable[..., _T_co], /, *iterables: Iterable[Any], **keywords: Any
    ) -> None:
        if not callable(function):
            raise InputError(f"{function!r} can't be called; expected a function")
        options = Options(
            **{k: keywords.pop(k) for k in Options.__struct_fields__ if k in keywords}
        )
        self.function = partial(function, **keywords) if keywords else function
        self.name, kind = _names(function)
        self.needs = options.needs(kind)
        self.timeout = parse_duration(options.timeout or 0)
        self.iterables = iterables
        self.follows: Stage[Any] | None = None
        self.after: tuple[Stage[Any], ...] = ()

    def then(self, function: Callable[..., _U], /, **keywords: Any) -> Stage[_U]:
        """A task for each of this stage's, which gets its result as soon as there is one."""
        stage = Stage(function, **keywords)
        stage.follows = self
        return stage

    def gather(
        self, function: Callable[..., _U], /, *others: Stage[Any], **keywords: Any
    ) -> Stage[_U]:
        """One task, which gets the list of this stage's results, and one for each other stage."""
        stage = Stage(function, **keywords)
        stage.after = (self, *others)
        return stage

    @property
    def parents(self) -> tuple[Stage[Any], ...]:
        return (self.follows,) if self.follows else self.after


def _names(function: Callable[..., Any]) -> tuple[str, str]:
    """What users call it, and the kind under which its times are learned."""
    while isinstance(function, partial):
        function = function.func
    name = str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    line = getattr(getattr(function, "__code__", None), "co_firstlineno", 0)
    return name, f"{getattr(function, '__module__', '')}.{name}:{line}"
