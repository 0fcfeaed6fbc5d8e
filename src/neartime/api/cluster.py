"""`neartime.Cluster`: run Python functions near their data and on time."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent import futures
from contextlib import nullcontext
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

from distributed import Client
from msgspec.structs import replace

from neartime.api.commands import Command, Pipeline
from neartime.api.executor import Executor
from neartime.api.futures import Calls, TaskFuture
from neartime.api.inputs import File, own_modules_by_value
from neartime.api.jobs import Job
from neartime.api.sizes import check_known_sizes, check_tasks
from neartime.api.stages import Options, Stage
from neartime.api.tasks import Tasks
from neartime.formats.config.load import declared_class, load_config
from neartime.formats.runs_table import write_runs
from neartime.live.commands.holders import await_files
from neartime.live.commands.job import Nodes
from neartime.live.commands.shelf import Shelf
from neartime.live.files.refs import FileRef
from neartime.live.functions.interpreters import start_ahead
from neartime.live.session import Session
from neartime.live.submission import Submission
from neartime.live.threads import Threads
from neartime.model.errors import InputError, suggest
from neartime.model.limits import MAX_STAGES_PER_JOB, TOO_MANY_STAGES
from neartime.model.targets import BEST_EFFORT, Terms, WrittenTargets, parse_targets
from neartime.model.topology import Node
from neartime.model.work import JobSpec
from neartime.report.summary import summarize
from neartime.report.values import Summary

_T = TypeVar("_T")


class Cluster:
    """Starts a cluster inside this process, or with `dask`, joins an existing one.

    Args:
        cluster: a cluster file, with the nodes, their racks and data, and classes of jobs.
        dask: a Dask client, or a scheduler's address.
        slots: how many tasks an embedded node runs at once; by default, one for each core.
        policy: as `--policy`.
    """

    def __init__(
        self,
        cluster: str | Path | None = None,
        *,
        dask: Client | str | None = None,
        slots: int | None = None,
        policy: str | None = None,
    ) -> None:
        config = load_config([cluster])
        self._classes = config.classes
        self.session = Session(config.topology, policy, dask, slots, config.reserves).start()
        self._courier = Threads(most=1)
        self._unfinished: set[futures.Future[Any]] = set()
        for node in self.nodes:
            self.session.spawn(self.session.call(node, start_ahead))
        for warning in (*config.notes, *self.session.warnings):
            warnings.warn(warning, stacklevel=2)

    @property
    def nodes(self) -> dict[str, Node]:
        return self.session.nodes

    def map(
        self,
        function: Callable[..., _T],
        /,
        *iterables: Iterable[Any],
        target: WrittenTargets = None,
        job_class: str | None = None,
        name: str | None = None,
        **keywords: Any,
    ) -> Job[_T]:
        """One job that calls the function on each item. Keywords are as for `Stage`."""
        if not iterables:
            raise InputError("map needs something to map over; for one call, use submit")
        stage = Stage(function, *iterables, **keywords)
        return self.run(stage, target=target, job_class=job_class, name=name)

    def submit(self, function: Callable[..., _T], /, *args: Any, **keywords: Any) -> TaskFuture[_T]:
        """A job of one call. Keywords are as for `map`."""
        job = {key: keywords.pop(key, None) for key in ("target", "job_class", "name")}
        return self.run(Stage(function, *([arg] for arg in args), **keywords), **job)[0]

    def stage(
        self, function: Callable[..., _T], /, *iterables: Iterable[Any], **keywords: Any
    ) -> Stage[_T]:
        """The first stage of a job: add others with `then` and `gather`, and pass it to `run`."""
        return Stage(function, *iterables, **keywords)

    def run(
        self,
        stage: Stage[_T],
        *others: Stage[Any],
        target: WrittenTargets = None,
        job_class: str | None = None,
        name: str | None = None,
    ) -> Job[_T]:
        """One job of the stages and all that they come after. It shows the first one's results."""
        terms = self._terms(target, job_class)
        with nullcontext() if self.session.embedded else own_modules_by_value():
            packed = _pack_stages([stage, *others], terms)
        calls = Calls(list(packed.values()), self._courier)
        spec = JobSpec(name or stage.name, tuple(t.spec for t in packed.values()), terms=terms)
        submission = calls.submit(self.session, spec)
        self._await_at_close(submission)
        return Job(self.session, submission, calls, packed, stage)

    def commands(
        self,
        *stages: Command,
        target: WrittenTargets = None,
        job_class: str | None = None,
        name: str = "commands",
        folder: str | Path = ".",
        force: bool = False,
    ) -> Pipeline:
        """One job of commands, as in a jobs file in `folder`. With `force`, none is skipped."""
        terms = self._terms(target, job_class)
        pipeline = Pipeline(self.session, stages, name, terms, Path(folder), force)
        self._await_at_close(pipeline.submission)
        return pipeline

    def files(self, pattern: str | Path) -> list[File] | list[Path]:
        """The files that match, in name order. With no data folders they are plain paths."""
        pattern = str(pattern)
        await_files(self.session, [pattern])
        shelf = Shelf(Nodes(self.session), self.nodes.values(), Path.cwd())
        found = shelf.find([pattern], ())
        if not found:
            raise InputError(f"no file {shelf.place} matches {pattern!r}")
        if shelf.is_shared:
            return [Path.cwd() / name for name in sorted(found)]
        return [File(ref) for ref in found.values() if isinstance(ref, FileRef)]

    def executor(
        self, *, target: WrittenTargets = None, job_class: str | None = None, **options: Any
    ) -> Executor:
        """An executor whose every call has this target and these `Options`."""
        for key in options.keys() - Options.__struct_fields__:
            raise InputError(f"unknown option {key!r}. {suggest(key, Options.__struct_fields__)}")
        # A trial stage checks the values, which would otherwise wait for the first call.
        Stage(print, **options)
        has_targets = bool(self._terms(target, job_class).targets)
        options |= {"target": target, "job_class": job_class}
        map_as_job = None if has_targets else partial(self.map, **options)
        return Executor(partial(self.submit, **options), map_as_job)

    def summary(self) -> Summary:
        """Each target against its measured value, and locality, for the jobs so far."""
        session = self.session
        return summarize(session.log, session.policy, nodes=self.nodes.values(), now=session.now())

    def write_runs(self, path: str | Path) -> None:
        """Save the runs table."""
        write_runs(path, self.session.log)

    def close(self, wait: bool = True) -> None:
        """Wait for unfinished jobs, or cancel them. Returns when their processes are gone."""
        try:
            while wait and self._unfinished:
                futures.wait(self._unfinished.copy())
        finally:
            self.session.close()
            self._courier.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close(wait=error is None)

    def _await_at_close(self, submission: Submission) -> None:
        self._unfinished.add(submission.ended)
        submission.ended.add_done_callback(self._unfinished.discard)

    def _terms(self, target: WrittenTargets, job_class: str | None) -> Terms:
        terms = BEST_EFFORT if job_class is None else declared_class(job_class, self._classes)
        return terms if target is None else replace(terms, targets=parse_targets(target))


def _pack_stages(last: list[Stage[Any]], terms: Terms) -> dict[Stage[Any], Tasks]:
    """Those stages and all before them, each behind its parents and with a name of its own."""
    parents: dict[Stage[Any], tuple[Stage[Any], ...]] = {}
    while last:
        stage = last.pop()
        if stage not in parents:
            parents[stage] = stage.parents
            last += stage.parents
    if len(parents) > MAX_STAGES_PER_JOB:
        raise InputError(TOO_MANY_STAGES)
    order = list(TopologicalSorter(parents).static_order())
    check_known_sizes(order)
    packed: dict[Stage[Any], Tasks] = {}
    uses: Counter[str] = Counter()
    for stage in order:
        uses[stage.name] += 1
        name = stage.name if uses[stage.name] == 1 else f"{stage.name}-{uses[stage.name]}"
        packed[stage] = Tasks(stage, name, [packed[parent] for parent in stage.parents], terms)
    check_tasks(sum(tasks.size for tasks in packed.values()))
    return packed
