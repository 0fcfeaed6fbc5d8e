"""A job's life: which tasks are ready, which are tried again, and how the job ends."""

from typing import Final

from neartime.core.state import Task
from neartime.jobs.graph import gather_outputs, link_stages
from neartime.jobs.outlet import Outlet
from neartime.jobs.records import BLOCKED, READY, Attempt, JobRun, Setbacks, StageRun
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


class Ledger:
    def __init__(self, outlet: Outlet, log: RunLog, window: int = WINDOW) -> None:
        self.outlet = outlet
        self.log = log
        self.window = window
        self._attempt_count = 0
        self._ready: list[Task] = []
        # Settled tasks whose consequences are still to be drawn; recursion would overflow on a
        # long chain of stages.
        self._settled: list[tuple[StageRun, int]] = []

    def submit(
        self,
        now: float,
        spec: JobSpec,
        done: dict[tuple[str, int], tuple[Input, ...]] | None = None,
    ) -> JobRun:
        """Take in a job. `done` maps tasks that need not run again to their outputs."""
        size = 0
        for stage_spec in spec.stages:
            size += len(stage_spec.tasks)
        job = JobRun(self.log.job_count, spec, size, now)
        job.stages = [StageRun(job, stage_spec) for stage_spec in spec.stages]
        if len(job.stages) != 1 or spec.stages[0].after or spec.stages[0].follows:
            link_stages(job)
        self.log.add_job(spec.name, spec.terms, now)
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
        self.log.add_stretch(
            attempt.job.id, attempt.stage, attempt.index, worker, level, outcome,
            attempt.arrived, start, end, fetch, attempt.slots,
        )  # fmt: skip

    def ended(
        self,
        now: float,
        attempt: Attempt,
        outcome: int,
        started: bool = True,
        cause: str = "",
        outputs: tuple[Input, ...] = (),
    ) -> None:
        """An attempt is over. A late or repeated report changes nothing."""
        stage = attempt.run
        if stage.attempts.pop(attempt.id, None) is None:
            return
        index = attempt.index
        if outcome == DONE:
            self._succeed(stage, index, outputs, "")
        elif outcome == CANCELLED or stage.job.cancelled:
            self._settle(stage, index, CANCELLED, cause)
        elif not started:
            self._settle(stage, index, FAILED, cause)
        else:
            self._retry_or_fail(attempt, outcome, cause)
        self._release(stage, now)
        self._conclude(stage.job, now)

    def cancel(self, now: float, job: JobRun) -> None:
        if job.cancelled or job.outcome != UNFINISHED:
            return
        job.cancelled = True
        for stage in job.stages:
            self._settle_blocked(stage, CANCELLED, "")
            for attempt in stage.attempts.values():
                self.outlet.cancel(attempt)
        self._conclude(job, now)

    def cancel_task(self, now: float, stage: StageRun, index: int) -> None:
        if stage.states[index] == BLOCKED:
            self._settle(stage, index, CANCELLED, "")
            self._conclude(stage.job, now)
        elif stage.states[index] == READY:
            for attempt in stage.attempts.values():
                if attempt.index == index:
                    self.outlet.cancel(attempt)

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
            self._release_if_ready(stage, stage.released, stage.opened_at)
            stage.released += 1

    def _release_if_ready(self, stage: StageRun, index: int, arrived: float) -> None:
        if stage.states[index] != BLOCKED:
            return
        leader = stage.links.follows if stage.links is not None else None
        if leader is None or leader.states[index] == DONE:
            stage.states[index] = READY
            self._attempt(stage, index, arrived)

    def _attempt(self, stage: StageRun, index: int, arrived: float) -> None:
        spec = stage.spec.tasks[index]
        inputs = spec.inputs
        links = stage.links
        if links is not None:
            inputs += links.gathered
            if links.follows is not None and links.follows.links is not None:
                inputs += links.follows.links.outputs.get(index, ())
        self._attempt_count += 1
        due = stage.job.arrived + stage.job.terms.limit
        attempt = Attempt(self._attempt_count, stage, index, spec, inputs, arrived, due)
        stage.attempts[attempt.id] = attempt
        self._ready.append(attempt)

    def _retry_or_fail(self, attempt: Attempt, outcome: int, cause: str) -> None:
        stage = attempt.run
        if stage.setbacks is None:
            stage.setbacks = {}
        setbacks = stage.setbacks.setdefault(attempt.index, Setbacks())
        if outcome == LOST:
            setbacks.losses += 1
        else:
            setbacks.failures += 1
        if setbacks.losses >= MAX_LOSSES:
            cause = f"it was lost {setbacks.losses} times; the last time, {cause}"
            self._settle(stage, attempt.index, FAILED, cause)
        elif setbacks.failures > attempt.needs.retries:
            self._settle(stage, attempt.index, FAILED, cause)
        else:
            self._attempt(stage, attempt.index, attempt.arrived)

    def _succeed(self, stage: StageRun, index: int, outputs: tuple[Input, ...], cause: str) -> None:
        if outputs and stage.links is not None:
            stage.links.outputs[index] = outputs
        self._settle(stage, index, DONE, cause)

    def _settle(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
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

    def _conclude(self, job: JobRun, now: float) -> None:
        while self._settled:
            stage, index = self._settled.pop()
            self._pass_on(stage, index, now)
        if self._ready:
            ready, self._ready = self._ready, []
            self.outlet.submit(ready)
        if job.unsettled == 0 and job.outcome == UNFINISHED:
            job.outcome = _outcome(job)
            job.end = now
            self.log.end_job(job.id, job.terms, job.verdict, job.outcome, job.arrived, now)
            self.outlet.close_job(job)


def _outcome(job: JobRun) -> int:
    if job.verdict.treatment == "refused":
        return REFUSED
    if all(stage.succeeded == stage.size for stage in job.stages):
        return DONE
    return FAILED if job.failures and not job.cancelled else CANCELLED
