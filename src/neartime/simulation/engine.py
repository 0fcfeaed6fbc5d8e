"""The discrete-event driver: a clock and imaginary workers round the real core and ledger.

It decides nothing. It works out how long each started task takes, and reports back on time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from math import log
from random import Random
from typing import Final, cast

from mypy_extensions import mypyc_attr

from neartime.core.alarms import Alarms
from neartime.core.driver import Driver
from neartime.core.heap import Entry, Heap
from neartime.core.policy import PolicyFactory
from neartime.core.scheduler import Core
from neartime.core.state import NEVER, RUNNING, UNLIMITED, Task, Worker
from neartime.jobs.ledger import WINDOW, Ledger
from neartime.jobs.outlet import Outlet
from neartime.jobs.records import Attempt, JobRun, StageRun
from neartime.model.levels import LOCAL
from neartime.model.reasons import Verdict
from neartime.model.runlog import CANCELLED, DONE, RunLog
from neartime.model.topology import Node, PerLevel, Topology
from neartime.model.work import Input, JobSpec

Action = Callable[["Engine"], object]

_NO_STAGES: Final[list[StageRun]] = []
_NO_OUTPUTS: Final[tuple[Input, ...]] = ()


class Engine:
    """One simulated cluster.

    `topology.speeds` are the truth, and `guess` is what the core is told of them. `check` is
    called after every event. With a `tick`, time is slotted: in each tick a task does a tick of
    its work, with the probability of its level's speed, or else none.
    """

    def __init__(
        self,
        topology: Topology,
        make_policy: PolicyFactory,
        seed: int = 0,
        guess: PerLevel | None = None,
        reserves: dict[str, int] | None = None,
        explains: bool = False,
        check: Action | None = None,
        window: int = WINDOW,
        tick: float = 0.0,
    ) -> None:
        self.now = 0.0
        self.log = RunLog()
        self.open_jobs: set[JobRun] = set()
        self.keeps_stages = True  # whether a job that has ended still has its stages
        self.backlog = 0  # tasks of the open jobs
        self.overloaded = False  # whether the run stopped early
        self.executions: dict[Task, Execution] = {}  # running and paused
        self._check = check
        self._tick = tick
        self._luck = Random(f"ticks {seed}")
        self._slowdowns = [1.0 / speed for speed in list(topology.speeds)]
        self._slow_nodes: dict[str, float] = {}
        self._endings = Heap()
        self._actions = Alarms()
        # The core and the ledger may not call each other back, so their messages wait here.
        self._verdicts: list[tuple[JobRun, Verdict]] = []
        self._reports: list[_Report] = []
        self._running: list[Attempt] = []
        self.ledger = Ledger(_ToCore(self), self.log, window)
        self.core = Core(
            _Workers(self), make_policy, guess or topology.speeds, Random(seed), reserves, explains
        )
        self.core.add_workers(0.0, list(topology.nodes))

    def run(self, jobs: Iterable[JobSpec]) -> RunLog:
        """Run every job to its end. The jobs come in time order."""
        self.feed(jobs)
        self.finish()
        return self.log

    def feed(self, jobs: Iterable[JobSpec], max_backlog: int = UNLIMITED) -> None:
        """Play up to the last job's arrival. Past `max_backlog` open tasks, give up."""
        for spec in jobs:
            self.run_until(spec.at)
            if self.backlog > max_backlog:
                self.overloaded = True
                return
            self.submit(spec)

    def finish(self) -> None:
        """Play until every job has ended, or nothing more can happen."""
        while (self.open_jobs or self.executions) and self._step(NEVER):
            pass

    def run_until(self, time: float) -> None:
        """Play every event up to and including that time."""
        while self._step(time):
            pass
        if time > self.now:
            self.now = time

    def at(self, time: float, action: Action) -> None:
        """Have `action(engine)` called at that time. It may call the core, or the methods below."""
        self._actions.set(time, action)

    def submit(self, spec: JobSpec) -> JobRun:
        job = self.ledger.submit(self.now, spec)
        self._settle()
        return job

    def cancel(self, job: JobRun) -> None:
        self.ledger.cancel(self.now, job)
        self._settle()

    def add_worker(self, node: Node) -> None:
        """A node that comes back under its old name holds its old data again."""
        self.core.add_workers(self.now, [node])
        self._settle()

    def remove_worker(self, name: str) -> None:
        self.core.remove_worker(self.now, name)
        self._settle()

    def drain(self, name: str, draining: bool = True) -> None:
        self.core.drain(self.now, name, draining)
        self._settle()

    def slow_down(self, name: str, factor: float) -> None:
        """From now on the node takes `factor` times as long as it should, for begun tasks too."""
        change = factor / self._slow_nodes.get(name, 1.0)
        self._slow_nodes[name] = factor
        worker = self.core.cluster.by_name.get(name)
        for task in worker.running + worker.paused if worker is not None else []:
            execution = self.executions[task]
            if execution.position < 0:
                execution.left *= change
            else:
                self._end_in(execution, (execution.key - self.now) * change)

    def _step(self, until: float) -> bool:
        ending = self._endings.next
        wake = self._next_wake()
        action = self._actions.next
        time = min(min(ending, wake), action)
        if time > until or time == NEVER:
            return False
        if time > self.now:
            self.now = time
        if ending == time:
            execution = cast(Execution, self._endings.take())
            task = execution.task
            if task.stopping:
                self.core.finish(self.now, task, CANCELLED, 0.0, "")
            else:
                self.core.finish(self.now, task, DONE, execution.fetch, "")
        elif action == time:
            cast(Action, self._actions.pop())(self)
        self._settle()
        return True

    def _next_wake(self) -> float:
        return min(self.core.next_wake(), self.ledger.next_wake())

    def _settle(self) -> None:
        """Pass messages between the core and the ledger until neither has more to say."""
        now = self.now
        while True:
            while self._verdicts:
                job, verdict = self._verdicts.pop()
                self.ledger.judged(now, job, verdict)
            while self._running:
                attempt = self._running.pop()
                if attempt.state == RUNNING:
                    self.ledger.running(now, attempt, cast(Worker, attempt.worker).name)
            if self._reports:
                for report in self._reports:  # and those that it gives rise to
                    self._tell_ledger(report)
                self._reports.clear()
            elif self._next_wake() <= now:
                self.core.advance(now)
                self.ledger.advance(now)
            else:
                break
        if self._check is not None:
            self._check(self)

    def _tell_ledger(self, report: _Report) -> None:
        attempt = report.attempt
        worker = attempt.worker
        outputs = _NO_OUTPUTS
        if attempt.run.links is not None and worker is not None and attempt.spec.output_size:
            outputs = (Input((worker.name,), attempt.spec.output_size),)
        started = worker is not None
        self.ledger.ended(self.now, attempt, report.outcome, started, report.cause, outputs)

    def _begin(self, attempt: Attempt) -> None:
        worker = cast(Worker, attempt.worker)
        work = attempt.spec.work
        if self._slow_nodes:
            work *= self._slow_nodes.get(worker.name, 1.0)
        slowdown = self._slowdown(attempt, worker)
        seconds = self._slotted(work, slowdown) if self._tick else work * slowdown
        execution = self.executions[attempt] = Execution(attempt, max(seconds - work, 0.0))
        self._end_in(execution, seconds)
        if attempt.level != LOCAL:
            for item in attempt.inputs:
                if item.name and item.holders and worker.name not in item.holders:
                    self.at(self.now + execution.fetch, partial(_keep_copy, item.name, worker.name))

    def _slotted(self, work: float, slowdown: float) -> float:
        """Geometric work stays geometric, with its rate multiplied by the speed."""
        ticks = round(work / self._tick)
        for _ in range(ticks if slowdown > 1.0 else 0):
            ticks += int(log(1.0 - self._luck.random()) / log(1.0 - 1.0 / slowdown))
        return ticks * self._tick

    def _slowdown(self, task: Task, worker: Worker) -> float:
        parts = task.parts
        if parts is None:
            return self._slowdowns[task.level]
        weighted = total = 0.0
        for part in parts:
            size = float(max(part.size, 1))
            weighted += size * self._slowdowns[worker.distance(part.holders)]
            total += size
        return weighted / total

    def _end_in(self, execution: Execution, seconds: float) -> None:
        self._endings.remove(execution)
        end = self.now + seconds
        # Rounding errors must not part events that fall on one tick.
        self._endings.add(execution, round(end / self._tick) * self._tick if self._tick else end)


class Execution(Entry):
    """A task on an imaginary worker. While it runs it is in the heap, keyed by its end."""

    def __init__(self, task: Attempt, fetch: float) -> None:
        super().__init__()
        self.task = task
        self.fetch = fetch
        self.left = 0.0  # seconds, while it is paused


@mypyc_attr(acyclic=True, free_list_len=1)
class _Report:
    def __init__(self, attempt: Attempt, outcome: int, cause: str) -> None:
        self.attempt = attempt
        self.outcome = outcome
        self.cause = cause


class _Workers(Driver):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def start(self, task: Task) -> None:
        self.engine._begin(cast(Attempt, task))
        self._report_running(task)

    def pause(self, task: Task) -> None:
        execution = self.engine.executions[task]
        execution.left = execution.key - self.engine.now
        self.engine._endings.remove(execution)

    def resume(self, task: Task) -> None:
        execution = self.engine.executions[task]
        self.engine._end_in(execution, execution.left)
        self._report_running(task)

    def _report_running(self, task: Task) -> None:
        attempt = cast(Attempt, task)
        if attempt.run.repeatable:
            self.engine._running.append(attempt)

    def stop(self, task: Task) -> None:
        self.engine._end_in(self.engine.executions[task], 0.0)

    def record(self, task: Task, outcome: int, start: float, end: float, fetch: float) -> None:
        worker = cast(Worker, task.worker)
        self.engine.ledger.record(
            cast(Attempt, task), worker.name, task.level, outcome, start, end, fetch
        )

    def ended(self, task: Task, outcome: int, cause: str) -> None:
        engine = self.engine
        if task.worker is not None:
            engine._endings.remove(engine.executions.pop(task))
        engine._reports.append(_Report(cast(Attempt, task), outcome, cause))


class _ToCore(Outlet):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def open_job(self, job: JobRun) -> None:
        engine = self.engine
        engine.open_jobs.add(job)
        engine.backlog += job.size
        verdict = engine.core.open_job(engine.now, job)
        if verdict is not job.verdict:
            engine._verdicts.append((job, verdict))

    def submit(self, attempts: list[Task]) -> None:
        self.engine.core.submit(self.engine.now, attempts)

    def cancel(self, attempt: Attempt) -> None:
        self.engine.core.cancel(self.engine.now, attempt)

    def slots(self) -> int:
        return self.engine.core.cluster.slots

    def is_held(self, output: Input) -> bool:
        return bool(self.engine.core.replicas.holders(output))

    def close_job(self, job: JobRun) -> None:
        engine = self.engine
        engine.open_jobs.remove(job)
        engine.backlog -= job.size
        engine.core.close_job(engine.now, job)
        if not engine.keeps_stages:
            # With its cycles cut a job is freed at once, which halves the time of a run.
            for stage in job.stages:
                stage.links = None
            job.stages = _NO_STAGES


def _keep_copy(file: str, node: str, engine: Engine) -> None:
    """As a live node does with a file that it has fetched. Its cache has no bound here."""
    engine.core.add_copy(engine.now, file, node)
