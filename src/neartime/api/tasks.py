"""One stage's calls, packed for the nodes, and their results as they come back."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, Final

from msgspec.structs import replace

from neartime.api.inputs import pack_with_files, search_path
from neartime.api.sizes import calls_of
from neartime.api.stages import Stage
from neartime.live.files.refs import FileRef
from neartime.live.functions.work import FunctionWork, Item
from neartime.model.errors import InputError
from neartime.model.runlog import CANCELLED, DONE, SKIPPED, UNFINISHED
from neartime.model.targets import Terms
from neartime.model.work import StageSpec, TaskSpec

_ANYWHERE: Final = TaskSpec()


class TaskError(Exception):
    """A task failed with no exception that could be brought back: it timed out, say, or crashed."""


class RemoteTraceback(Exception):
    """The cause of an exception that a task raised, showing where it did."""


class Tasks:
    """The session's loop writes the outcomes, and any thread reads those that are final."""

    def __init__(self, stage: Stage[Any], name: str, parents: list[Tasks], terms: Terms) -> None:
        self.name = name
        self.parents = parents
        self.follows = stage.follows is not None
        self._args: list[bytes] = []
        self._refs: dict[int, Sequence[FileRef]] = {}
        function = self._pack(stage)
        self.size = len(self._args)
        self.work = FunctionWork((function, str(Path.cwd()), search_path()), stage.timeout)
        names = tuple(parent.name for parent in parents)
        specs = [self._spec(index) for index in range(self.size)]
        # One function often serves both bulk and urgent jobs, on inputs of very different sizes.
        needs = replace(stage.needs, kind=f"{stage.needs.kind} {terms.limit}")
        after, follows = ((), names[0]) if self.follows else (names, "")
        self.spec = StageSpec(name, specs, needs, after, follows)
        self.outcomes = bytearray([UNFINISHED]) * self.size
        self.values: list[bytes | None] = [None] * self.size
        self.causes: dict[int, str] = {}
        self.running: set[int] = set()
        self.error: BaseException | None = None  # that ended the whole job
        # Set once every task has succeeded, or the first that has not is known.
        self.decided = threading.Event()
        self._succeeded_before = 0
        if not self.size:
            self.decided.set()

    def item(self, index: int) -> Item:
        earlier: tuple[Any, ...] = ()
        if self.parents:
            earlier = tuple(p.values[index] if self.follows else p.values for p in self.parents)
        return self._args[index], earlier, self._refs.get(index, ())

    def settle(self, index: int, outcome: int, cause: str) -> None:
        if cause:
            self.causes[index] = cause
        self._args[index] = b""
        self.running.discard(index)
        self.outcomes[index] = outcome
        if index == self._succeeded_before:
            while index < self.size and self.outcomes[index] == DONE:
                index += 1
            self._succeeded_before = index
            if index == self.size or self.outcomes[index] != UNFINISHED:
                self.decided.set()

    def result(self, index: int) -> Any:
        """Of a task that has settled."""
        value = self.values[index]
        if self.outcomes[index] != DONE or value is None:
            raise self.exception(index)
        return pickle.loads(value)

    def exception(self, index: int) -> BaseException:
        tasks, index = self._origin(index)
        cause, value = tasks.causes.get(index, ""), tasks.values[index]
        label = f"task {index} of {tasks.name}"
        if tasks.outcomes[index] == CANCELLED:
            return tasks.error or CancelledError(f"{label} was cancelled")
        if value is None:
            return TaskError(f"{label} failed: {cause}")
        line, traceback, packed = pickle.loads(value)
        try:
            error: BaseException = pickle.loads(packed)
        except Exception:
            error = TaskError(f"{label} raised an exception that can't be pickled: {line}")
        error.__cause__ = RemoteTraceback(f"in {label}\n{traceback.rstrip()}")
        return error

    def _origin(self, index: int) -> tuple[Tasks, int]:
        """The task itself, or if it was skipped, the earlier one that is to blame."""
        tasks = self
        while tasks.outcomes[index] == SKIPPED:
            tasks, index = next(
                (parent, position)
                for parent in tasks.parents
                for position in ([index] if tasks.follows else range(parent.size))
                if parent.outcomes[position] not in (DONE, UNFINISHED)
            )
        return tasks, index

    def _pack(self, stage: Stage[Any]) -> bytes:
        """Pickle the arguments, and return the pickled function."""
        calls = calls_of(stage.iterables)
        if not stage.iterables:
            calls = [()] * (self.parents[0].size if self.follows else 1)
        function, shared = self._pickle(stage.function, None)
        for index, args in enumerate(calls):
            packed, refs = self._pickle(args, index)
            self._args.append(packed)
            if refs or shared:
                self._refs[index] = list({ref.name: ref for ref in refs + shared}.values())
        return function

    def _pickle(self, value: object, index: int | None) -> tuple[bytes, list[FileRef]]:
        try:
            return pack_with_files(value)
        except Exception as error:
            what = "the function" if index is None else f"the arguments of task {index} of"
            raise InputError(f"{what} {self.name} can't be pickled: {error}") from error

    def _spec(self, index: int) -> TaskSpec:
        refs = self._refs.get(index)
        return TaskSpec(inputs=tuple(ref.as_input() for ref in refs)) if refs else _ANYWHERE
