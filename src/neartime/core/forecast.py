"""What a job with a target would take on an idle cluster."""

from typing import Final

from neartime.core.durations import History, task_share, unit
from neartime.core.state import NEVER, Job
from neartime.model.outline import Step, longest_path

_MEDIAN: Final = 0.5


class Forecast:
    """Stages of a kind that nothing is known of count as taking no time."""

    def __init__(self, job: Job, history: History, slots: int) -> None:
        steps = job.outline
        self.known = bool(steps)
        self.declared = True  # every time is the user's own estimate
        self.width = 0  # slots of all its tasks
        self.work = 0.0  # slot-seconds
        medians: list[float] = []
        for step in steps:
            durations = history.of(step.needs)
            self.width += step.tasks * step.needs.slots
            self.work += step.tasks * step.needs.slots * unit(step.needs) * durations.mean
            medians.append(unit(step.needs) * durations.quantile(_MEDIAN) if step.tasks else 0.0)
            if step.tasks:
                self.known = self.known and durations.known
                self.declared = self.declared and step.needs.estimate > 0.0
        self.typical = max(_path(steps, medians), self.work / slots)

        # Of its targets, the one that leaves the least time for waiting.
        self.target = job.terms.targets[0]
        self.spare = NEVER
        for target in job.terms.targets:
            share = task_share(target, job.size)
            tails = [history.stage_seconds(step, slots, share) for step in steps]
            spare = target.seconds - max(_path(steps, tails), self.work / slots)
            if spare < self.spare:
                self.target, self.spare = target, spare
        self.safe = self.target.seconds - self.spare


def _path(steps: tuple[Step, ...], seconds: list[float]) -> float:
    if len(steps) == 1:
        return seconds[0]
    return longest_path([step.parents for step in steps], seconds)
