"""A job's life: which tasks are ready, which are tried again, and how the job ends."""

from typing import Final

from neartime.core.durations import History
from neartime.core.state import NEVER, Task
from neartime.jobs.budgets import due, outline, time_stages
from neartime.jobs.graph import gather_outputs, inputs_of, link_stages
from neartime.jobs.outlet import Outlet
from neartime.jobs.records import BLOCKED, READY, Attempt, JobRun, Repair, StageRun
from neartime.jobs.repairs import find_repair, links_of
from neartime.jobs.stragglers import Stragglers
from neartime.model.reasons import Verdict
from neartime.model.runlog import (
    CANCELLED,
    DONE,
    FAILED,
    LOST,
    REFUSED,
    SKIPPED,
    UNFINISHED,
    RunLog,
)
from neartime.model.work import Input, JobSpec

# The core sees this many tasks of a stage at once: enough to find local work for every slot,
# while a huge job's memory stays bounded.
WINDOW: Final = 20_000
# A task that was running on this many workers when they were lost is taken to be the cause.
MAX_LOSSES: Final = 4
MAX_REMAKES: Final = 20  # so that an output that always vanishes can't hold a job for ever
_NOT_REMADE: Final = "an earlier output was lost, and"
_NO_ATTEMPTS: Final[list[Attempt]] = []


class Ledger:
    def __init__(self, outlet: Outlet, log: RunLog, window: int = WINDOW) -> None:
        self.outlet = outlet
        self.log = log
        self.window = window
        self._history = History()
        self._stragglers = Stragglers(self._history)
        self._attempt_count = 0
        self._ready: list[Task] = []
        # Settled tasks whose consequences are still to be drawn; recursion would overflow on a
        # long chain of stages.
        self._settled: list[tuple[StageRun, int]] = []
        self._repaired: list[tuple[Repair, int, str]] = []  # likewise, with outcome and cause

    def submit(
        self,
        now: float,
        spec: JobSpec,
        done: dict[tuple[str, int], tuple[Input, ...]] | None = None,
    ) -> JobRun:
        """Take in a job. `done` maps tasks that need not run again to their outputs."""
        job = JobRun(self.log.job_count, spec, 0, now)
        order = job.stages = [StageRun(job, stage_spec) for stage_spec in spec.stages]
        for stage in order:
            job.size += stage.size
        job.unsettled = job.size
        if len(order) != 1 or order[0].spec.after or order[0].spec.follows:
            order = link_stages(job)
        if job.has_targets:
            self._budget(job, order, done)
        self.log.add_job(job.name, job.terms, now)
        self.outlet.open_job(job)
        if done:
            by_name = {stage.name: stage for stage in job.stages}
            for (name, index), outputs in done.items():
                self._succeed(by_name[name], index, outputs, "done before")
        for stage in job.stages:
            if stage.links is None or not stage.links.after:
                self._open(stage, now)
        self._conclude(job, now)
        return job

    def judged(self, now: float, job: JobRun, verdict: Verdict) -> None:
        job.verdict = verdict
        if verdict.treatment == "refused":
            self.cancel(now, job)

    def record(
        self,
        attempt: Attempt,
        worker: str,
        level: int,
        outcome: int,
        start: float,
        end: float,
        fetch: float,
    ) -> None:
        """Add a row to the runs table."""
        attempt.seconds_held += end - start
        attempt.running_since = NEVER
        if attempt.discarded and outcome == DONE:
            outcome = CANCELLED
        self.log.add_stretch(
            attempt.job.id, attempt.stage, attempt.index, worker, level, outcome,
            attempt.arrived, start, end, fetch, attempt.slots,
        )  # fmt: skip

    def running(self, now: float, attempt: Attempt, worker: str) -> None:
        """An attempt has started or resumed. Only those that are repeatable need be reported."""
        if attempt.run.repeatable and not attempt.copied:
            attempt.node = worker
            self._stragglers.watch(attempt, now)

    def next_wake(self) -> float:
        """When `advance` next has something to do."""
        return self._stragglers.alarms.next

    def advance(self, now: float) -> None:
        """Give a second copy, on another node, to each repeatable task that lags."""
        while self.next_wake() <= now:
            lagging = self._stragglers.pop(now)
            if lagging is not None and not (lagging.copied or lagging.run.job.cancelled):
                copy = self._attempt(lagging.run, lagging.index, lagging.arrived)
                copy.avoid = lagging.node
                copy.twin, lagging.twin = lagging, copy
                copy.copied = lagging.copied = True
        self._submit_ready()

    def ended(
        self,
        now: float,
        attempt: Attempt,
        outcome: int,
        started: bool = True,
        cause: str = "",
        outputs: tuple[Input, ...] = (),
    ) -> None:
        """An attempt is over. A late or repeated report changes nothing.

        Of two copies the first to succeed is kept: by then the other is `discarded`.
        """
        stage = attempt.run
        if not stage.remove(attempt):
            return
        twin = attempt.twin
        if twin is not None:
            attempt.twin = twin.twin = None
        if outcome == DONE:
            if twin is not None:
                self._discard(twin)
            if stage.timed:
                self._history.learn(attempt.needs, attempt.seconds_held)
            self._succeed(stage, attempt.index, outputs, "")
        elif twin is None:
            self._recover(attempt, outcome, started, cause)
        self._release(stage, now)
        self._conclude(stage.job, now)

    def lose_outputs(self, job: JobRun, nodes: set[str]) -> None:
        """Whatever the job left on nodes of these names is gone, though the names are back."""
        for stage in job.stages:
            links = stage.links
            if links is not None:
                for index, outputs in links.outputs.items():
                    if any(out.holders and nodes.issuperset(out.holders) for out in outputs):
                        links.gone.add(index)

    def cancel(self, now: float, job: JobRun) -> None:
        if job.cancelled or job.outcome != UNFINISHED:
            return
        job.cancelled = True
        for stage in job.stages:
            self._settle_blocked(stage, CANCELLED, "")
            for attempt in stage.attempts.values():
                self.outlet.cancel(attempt)
        while job.suspects:
            stage, index, _ = job.suspects.pop()
            self._settle(stage, index, CANCELLED, "")
        self._conclude(job, now)

    def cancel_task(self, now: float, stage: StageRun, index: int) -> None:
        state = stage.states[index]
        links = stage.links
        stalled = links.stalled.pop(index, None) if state == READY and links is not None else None
        if state == BLOCKED or stalled is not None or (state == READY and _withdraw(stage, index)):
            self._settle(stage, index, CANCELLED, "")
            self._conclude(stage.job, now)
        elif state == READY:
            for attempt in stage.attempts_at(index):
                attempt.copied = True  # so that it gets no copy while it stops
                self.outlet.cancel(attempt)

    def _budget(
        self,
        job: JobRun,
        order: list[StageRun],
        done: dict[tuple[str, int], tuple[Input, ...]] | None,
    ) -> None:
        job.deadline = job.arrived + job.terms.limit
        job.outline = outline(order, [name for name, _ in done] if done else [])
        if len(order) > 1:
            time_stages(job, order, self._history, self.outlet.slots())

    def _open(self, stage: StageRun, now: float) -> None:
        stage.opened_at = now
        links = stage.links
        if links is not None:
            links.gathered = gather_outputs(links)
            if stage.size == 0:
                self._settled.append((stage, -1))
        self._release(stage, now)

    def _release(self, stage: StageRun, now: float) -> None:
        while stage.released < stage.size and len(stage.attempts) < self.window:
            if stage.links is not None and stage.links.repair is not None:
                return
            self._release_if_ready(stage, stage.released, stage.opened_at)
            stage.released += 1

    def _release_if_ready(self, stage: StageRun, index: int, arrived: float) -> None:
        if stage.states[index] != BLOCKED:
            return
        leader = stage.links.follows if stage.links is not None else None
        if leader is None or leader.states[index] == DONE:
            stage.states[index] = READY
            self._attempt(stage, index, arrived)

    def _attempt(self, stage: StageRun, index: int, arrived: float) -> Attempt:
        spec = stage.tasks[index]
        inputs = spec.inputs if stage.links is None else inputs_of(stage, stage.links, index)
        self._attempt_count += 1
        ends = due(stage, arrived)
        attempt = Attempt(self._attempt_count, stage, index, spec, inputs, arrived, ends)
        stage.add(attempt)
        self._ready.append(attempt)
        return attempt

    def _discard(self, attempt: Attempt) -> None:
        attempt.discarded = True
        attempt.run.remove(attempt)
        self.outlet.cancel(attempt)

    def _recover(self, attempt: Attempt, outcome: int, started: bool, cause: str) -> None:
        stage = attempt.run
        if outcome == CANCELLED or stage.job.cancelled:
            self._settle(stage, attempt.index, CANCELLED, cause)
        elif outcome == LOST and stage.links is not None and self._mend_inputs(attempt, started):
            return
        elif started:
            self._retry_or_fail(stage, attempt.index, attempt.arrived, outcome, cause)
        else:
            self._settle(stage, attempt.index, FAILED, cause)

    def _mend_inputs(self, attempt: Attempt, started: bool) -> bool:
        """If it was lost for want of an earlier output, run it again once that is to be had."""
        stage = attempt.run
        links = links_of(stage)
        if inputs_of(stage, links, attempt.index) != attempt.inputs:
            self._attempt(stage, attempt.index, attempt.arrived)
            return True
        repair = find_repair(attempt, started, self.outlet)
        if repair is None:
            return False
        links.stalled[attempt.index] = attempt
        repair.waiting.append(attempt.index)
        for source, index in repair.sources if len(repair.waiting) == 1 else []:
            repairs = links_of(source).remaking.setdefault(index, [])
            repairs.append(repair)
            if len(repairs) == 1:
                self._remake(source, index, attempt.arrived)
        return True

    def _remake(self, stage: StageRun, index: int, arrived: float) -> None:
        setbacks = stage.setbacks_of(index)
        setbacks.losses = 0  # it has succeeded, so it is not what kills workers
        setbacks.remakes += 1
        if setbacks.remakes > MAX_REMAKES:
            self._settle(stage, index, FAILED, f"its output was lost {setbacks.remakes} times")
        else:
            self._attempt(stage, index, arrived)

    def _end_repair(self, repair: Repair, outcome: int, cause: str, now: float) -> None:
        stage = repair.stage
        links = links_of(stage)
        if links.repair is repair:
            links.repair = None
        for index in repair.waiting:
            lost = links.stalled.pop(index, None)
            if lost is None:
                continue
            if stage.job.cancelled:
                self._settle(stage, index, CANCELLED, "")
            elif outcome == DONE:
                self._attempt(stage, index, lost.arrived)
            else:
                self._settle(stage, index, FAILED, cause)
        self._release(stage, now)

    def _retry_or_fail(
        self, stage: StageRun, index: int, arrived: float, outcome: int, cause: str
    ) -> None:
        setbacks = stage.setbacks_of(index)
        if outcome == LOST:
            setbacks.losses += 1
        else:
            setbacks.failures += 1
        if setbacks.losses >= MAX_LOSSES:
            cause = f"it was lost {setbacks.losses} times; the last time, {cause}"
            self._settle(stage, index, FAILED, cause)
        elif setbacks.failures > stage.spec.needs.retries:
            self._settle(stage, index, FAILED, cause)
        elif setbacks.losses == MAX_LOSSES - 1:
            if stage.job.suspects is None:
                stage.job.suspects = []
            stage.job.suspects.append((stage, index, arrived))
        else:
            self._attempt(stage, index, arrived)

    def _succeed(self, stage: StageRun, index: int, outputs: tuple[Input, ...], cause: str) -> None:
        if stage.links is not None and (outputs or index in stage.links.outputs):
            stage.links.outputs[index] = outputs
            stage.links.gone.discard(index)
        self._settle(stage, index, DONE, cause)

    def _settle(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        if stage.links is not None and index in stage.links.remaking:
            self._remade(stage, index, outcome, cause)
            return
        stage.states[index] = outcome
        stage.unsettled -= 1
        stage.job.unsettled -= 1
        if outcome == DONE:
            stage.succeeded += 1
        elif outcome == FAILED:
            stage.job.failures += 1
        self.outlet.task_settled(stage, index, outcome, cause)
        if stage.links is not None:
            self._settled.append((stage, index))

    def _remade(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        """A task that had succeeded has run again. It stays a success, whatever came of that."""
        stage.job.remade += 1
        if not cause.startswith(_NOT_REMADE):
            cause = f"{_NOT_REMADE} {stage.name}/{index} could not make it again: {cause}"
        for repair in links_of(stage).remaking.pop(index):
            if repair.pending > 0:
                repair.pending = repair.pending - 1 if outcome == DONE else 0
                if repair.pending == 0:
                    self._repaired.append((repair, outcome, cause))

    def _settle_blocked(self, stage: StageRun, outcome: int, cause: str) -> None:
        index = stage.states.find(BLOCKED)
        while index >= 0:
            self._settle(stage, index, outcome, cause)
            index = stage.states.find(BLOCKED, index)

    def _pass_on(self, stage: StageRun, index: int, now: float) -> None:
        """Draw the consequences of a settled task, or with index -1, of an empty stage."""
        links = stage.links
        assert links is not None
        succeeded = index < 0 or stage.states[index] == DONE
        for follower in links.followers if index >= 0 else []:
            if not succeeded and follower.states[index] == BLOCKED:
                self._settle(follower, index, SKIPPED, f"{stage.name}/{index} did not succeed")
            elif succeeded and index < follower.released:
                self._release_if_ready(follower, index, now)
        if succeeded and stage.succeeded < stage.size:
            return
        # Dependants hear of a stage once, so they are handed over.
        dependants, links.dependants = links.dependants, []
        for dependant in dependants:
            assert dependant.links is not None
            if succeeded:
                dependant.links.awaited -= 1
                if dependant.links.awaited == 0:
                    self._open(dependant, now)
            else:
                self._skip(dependant, f"stage {stage.name!r} did not succeed")

    def _skip(self, stage: StageRun, cause: str) -> None:
        # A stage with no task left to skip must still stop those that wait for it.
        pending = [stage]
        while pending:
            skipped = pending.pop()
            self._settle_blocked(skipped, SKIPPED, cause)
            if skipped.size == 0 and skipped.links is not None:
                pending += skipped.links.dependants
                skipped.links.dependants = []

    def _submit_ready(self) -> None:
        if self._ready:
            ready, self._ready = self._ready, []
            self.outlet.submit(ready)

    def _conclude(self, job: JobRun, now: float) -> None:
        while self._settled or self._repaired:
            if self._settled:
                stage, index = self._settled.pop()
                self._pass_on(stage, index, now)
            else:
                repair, outcome, cause = self._repaired.pop()
                self._end_repair(repair, outcome, cause, now)
        if job.suspects and job.unsettled > 0:
            trial = job.on_trial
            if trial is None or trial.id not in trial.run.attempts:
                stage, index, arrived = job.suspects.pop(0)
                job.on_trial = self._attempt(stage, index, arrived)
        self._submit_ready()
        if job.unsettled == 0 and job.outcome == UNFINISHED:
            for stage in job.stages:
                # All that can be left are repairs that no task waits for any more.
                for attempt in list(stage.attempts.values()) if stage.attempts else _NO_ATTEMPTS:
                    self._discard(attempt)
            job.outcome = _outcome(job)
            job.end = now
            self.log.end_job(job.id, job.verdict, job.outcome, now)
            self.outlet.close_job(job)


def _withdraw(stage: StageRun, index: int) -> bool:
    """Take a task off its job's suspects, if it is among them."""
    suspects = stage.job.suspects or []
    for position, (run, suspect, _) in enumerate(suspects):
        if run is stage and suspect == index:
            del suspects[position]
            return True
    return False


def _outcome(job: JobRun) -> int:
    if job.verdict.treatment == "refused":
        return REFUSED
    if all(stage.succeeded == stage.size for stage in job.stages):
        return DONE
    return FAILED if job.failures and not job.cancelled else CANCELLED
