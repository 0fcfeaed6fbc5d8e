"""A ledger whose attempts the test ends by hand, with no core behind it."""

from neartime.jobs.ledger import Ledger
from neartime.jobs.outlet import Outlet
from neartime.model.runlog import DONE, OUTCOME_NAMES, RunLog
from neartime.model.targets import Terms, parse_targets
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec


def step(name, tasks=1, after=(), follows="", **needs):
    return StageSpec(name, [TaskSpec()] * tasks, Needs(name, **needs), tuple(after), follows)


class Desk(Outlet):
    def __init__(self, window=100):
        self.ledger = Ledger(self, RunLog(), window)
        self.out = []
        self.sent = []
        self.cancelled = []
        self.settled = {}
        self.causes = {}
        self.closed = []
        self.gone = set()

    def open_job(self, job):
        pass

    def submit(self, attempts):
        assert not any(attempt.job in self.closed for attempt in attempts)
        self.out += attempts
        self.sent += attempts

    def cancel(self, attempt):
        self.cancelled.append(attempt)

    def slots(self):
        return 4

    def is_held(self, output):
        return output.holders[0] not in self.gone

    def task_settled(self, stage, index, outcome, cause):
        assert (stage.job.id, stage.name, index) not in self.causes, "a task settled twice"
        self.settled[f"{stage.name}/{index}"] = OUTCOME_NAMES[outcome]
        self.causes[stage.job.id, stage.name, index] = cause

    def close_job(self, job):
        assert job not in self.closed
        self.closed.append(job)

    def take(self, *stages, target=None, now=0.0, done=None):
        spec = JobSpec("job", stages, terms=Terms(targets=parse_targets(target)))
        return self.ledger.submit(now, spec, done)

    def names(self):
        return sorted(f"{attempt.stage}/{attempt.index}" for attempt in self.out)

    def find(self, name):
        return next(attempt for attempt in self.out if f"{attempt.stage}/{attempt.index}" == name)

    def end(self, attempt, outcome=DONE, now=0.0, on="n1", seconds=0.0, cause=""):
        """With `on` empty, it never started."""
        attempt = self.find(attempt) if isinstance(attempt, str) else attempt
        self.out.remove(attempt)
        if on:
            self.ledger.record(attempt, on, 0, outcome, now - seconds, now, 0.0)
        outputs = (Input((on,), 10),) if outcome == DONE else ()
        self.ledger.ended(now, attempt, outcome, bool(on), cause, outputs)
