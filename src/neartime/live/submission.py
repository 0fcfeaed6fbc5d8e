"""A job as its session knows it."""

from collections.abc import Iterator
from concurrent.futures import Future

from neartime.jobs.records import BLOCKED, READY, JobRun
from neartime.live.owner import Owner
from neartime.model.reasons import Reason
from neartime.model.runlog import OUTCOME_NAMES, UNFINISHED
from neartime.model.work import JobSpec
from neartime.report.explain import JobStory, TaskStory, explain_job


class Submission:
    def __init__(self, spec: JobSpec, owner: Owner) -> None:
        self.spec = spec
        self.owner = owner
        self.job: JobRun | None = None  # once the session's loop has taken it in
        self.ended: Future[JobRun] = Future()
        self.ended.set_running_or_notify_cancel()
        self.error: BaseException | None = None  # of its owner, or the loss of the scheduler
        self.running = 0  # attempts that have a slot or are paused
        self.opened: set[str] = set()  # stages that the scheduler knows
        # Of ended attempts, by stage and task.
        self.reasons: dict[tuple[str, int], list[Reason]] = {}
        self.causes: dict[tuple[str, int], str] = {}

    def story(self, under_way: dict[int, tuple[str, list[Reason]]]) -> JobStory:
        """`under_way` has the state and reasons of the attempts that the scheduler holds."""
        job = self.job
        assert job is not None
        state = "running" if job.outcome == UNFINISHED else OUTCOME_NAMES[job.outcome]
        name = job.name or f"j{job.id + 1}"
        return explain_job(name, state, job.verdict, self._task_stories(job, under_way))

    def _task_stories(
        self, job: JobRun, under_way: dict[int, tuple[str, list[Reason]]]
    ) -> Iterator[TaskStory]:
        for stage in job.stages:
            current = {
                a.index: under_way[a.id] for a in stage.attempts.values() if a.id in under_way
            }
            untold: dict[int, list[int]] = {}  # by state
            for index, code in enumerate(stage.states):
                key = (stage.name, index)
                if index in current or key in self.reasons or key in self.causes:
                    state, latest = current.get(index) or (_state_name(code), [])
                    reasons = (*self.reasons.get(key, ()), *latest)
                    yield TaskStory(stage.name, index, state, reasons, self.causes.get(key, ""))
                else:
                    untold.setdefault(code, [index, 0])[1] += 1
            for code, (first, count) in untold.items():
                yield TaskStory(stage.name, first, _state_name(code), count=count)


def _state_name(code: int) -> str:
    return {BLOCKED: "not yet released", READY: "waiting"}.get(code) or OUTCOME_NAMES[code]
