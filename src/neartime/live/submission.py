"""A job as its session knows it."""

from collections.abc import Iterator
from concurrent.futures import Future

from neartime.jobs.records import BLOCKED, READY, JobRun, StageRun
from neartime.live.owner import Owner
from neartime.model.reasons import Reason, awaiting
from neartime.model.runlog import DONE, OUTCOME_NAMES, UNFINISHED
from neartime.model.work import JobSpec
from neartime.report.explain import JobStory, TaskStory, explain_job

# The state and reasons of the attempts that the scheduler holds, by their ids.
UnderWay = dict[int, tuple[str, list[Reason]]]


class Submission:
    def __init__(self, spec: JobSpec, owner: Owner) -> None:
        self.spec = spec
        self.owner = owner
        self.job: JobRun | None = None  # once the session's loop has taken it in
        self.name = spec.name  # or from then on, the one that the log gives it
        self.ended: Future[JobRun] = Future()
        self.ended.set_running_or_notify_cancel()
        self.error: BaseException | None = None  # of its owner, or the loss of the scheduler
        self.running = 0  # attempts that have a slot or are paused
        self.opened: set[str] = set()  # stages that the scheduler knows
        # Of ended attempts, by stage and task.
        self.reasons: dict[tuple[str, int], list[Reason]] = {}
        self.causes: dict[tuple[str, int], str] = {}

    def story(self, under_way: UnderWay) -> JobStory:
        job = self.job
        assert job is not None
        state = "running" if job.outcome == UNFINISHED else OUTCOME_NAMES[job.outcome]
        return explain_job(self.name, state, job.verdict, self.task_stories(job, under_way))

    def task_stories(
        self, job: JobRun, under_way: UnderWay, only: tuple[str, int] | None = None
    ) -> Iterator[TaskStory]:
        for stage in job.stages:
            current = {
                a.index: under_way[a.id] for a in stage.attempts.values() if a.id in under_way
            }
            untold: dict[int, list[int]] = {}  # by state
            for index, code in enumerate(stage.states):
                key = (stage.name, index)
                if only is not None and key != only:
                    continue
                if index in current or key in self.reasons or key in self.causes:
                    state, latest = current.get(index) or (_state_name(code), [])
                    reasons = (*self.reasons.get(key, ()), *latest)
                    yield TaskStory(stage.name, index, state, reasons, self.causes.get(key, ""))
                else:
                    untold.setdefault(code, [index, 0])[1] += 1
            for code, (first, count) in untold.items():
                reasons = (_why_blocked(stage, first),) if code == BLOCKED else ()
                yield TaskStory(stage.name, first, _state_name(code), reasons, count=count)


def _why_blocked(stage: StageRun, index: int) -> Reason:
    links, since = stage.links, stage.job.arrived
    awaited = [s.name for s in links.after if s.succeeded < s.size] if links else []
    if links and links.follows and links.follows.states[index] != DONE:
        awaited.append(f"{links.follows.name}/{index}")
    if not awaited:
        return Reason(since, "window", "It is released as earlier tasks of its stage end.")
    return awaiting(since, awaited)


def _state_name(code: int) -> str:
    return {BLOCKED: "not yet released", READY: "waiting"}.get(code) or OUTCOME_NAMES[code]
