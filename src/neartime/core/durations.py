"""How long tasks of each kind hold their slots: not only the mean, but the tail."""

import math
from typing import Final

from neartime.core.estimates import MAX_KINDS
from neartime.model.outline import Step
from neartime.model.targets import Target
from neartime.model.work import Needs

ENOUGH_TASKS: Final = 3
_KEPT_TASKS: Final = 1000
_TAIL_TASKS: Final = 25


class Durations:
    """Recent times of one kind: in seconds, or where tasks come with estimates, in estimates."""

    def __init__(self, guess: float) -> None:
        self.count = 0
        self.known = guess > 0.0
        self.mean = guess
        self.recent: list[float] = []
        self._next_review = ENOUGH_TASKS
        self._sorted = [guess]
        self._tail_size = 0
        self._tail_mean = 0.0  # by how much the longest few exceed the next

    def add(self, duration: float) -> None:
        if self.count < _KEPT_TASKS:
            self.recent.append(duration)
        else:
            self.recent[self.count % _KEPT_TASKS] = duration
        self.count += 1
        if self.count >= self._next_review:
            self._review()

    def quantile(self, share: float) -> float:
        """Past the times seen, the tail goes on midway between an exponential and a power law."""
        size = len(self._sorted)
        beyond = size * (1.0 - share)
        if beyond >= self._tail_size:
            return self._sorted[min(int(size * share), size - 1)]
        threshold = self._sorted[size - self._tail_size - 1]
        rarer = self._tail_size / max(beyond, 1e-9)
        light = threshold + self._tail_mean * math.log(rarer)
        # A Pareto tail of this power has the same mean as the longest few.
        power = self._tail_mean / (threshold + self._tail_mean) if self._tail_mean > 0.0 else 0.0
        return math.sqrt(light * max(light, threshold * math.pow(rarer, power)))

    def _review(self) -> None:
        size = len(self.recent)
        self._next_review = self.count + 1 + size // 4
        self.known = True
        self._sorted = sorted(self.recent)
        self.mean = math.fsum(self._sorted) / size
        tail = self._tail_size = min(_TAIL_TASKS, size // 2)
        self._tail_mean = math.fsum(self._sorted[-tail:]) / tail - self._sorted[-tail - 1]


class History:
    def __init__(self) -> None:
        self._in_seconds: dict[str, Durations] = {}
        self._in_estimates: dict[str, Durations] = {}

    def of(self, needs: Needs) -> Durations:
        estimated = needs.estimate > 0.0
        kinds = self._in_estimates if estimated else self._in_seconds
        durations = kinds.get(needs.kind)
        if durations is None:
            if len(kinds) >= MAX_KINDS:
                del kinds[next(iter(kinds))]
            durations = kinds[needs.kind] = Durations(1.0 if estimated else 0.0)
        return durations

    def learn(self, needs: Needs, seconds: float) -> None:
        self.of(needs).add(seconds / unit(needs))

    def stage_seconds(self, step: Step, slots: int, share: float) -> float:
        """How long the stage takes on an idle cluster if every task ends by that quantile.

        Zero while nothing is known of its kind.
        """
        if step.tasks == 0:
            return 0.0
        durations = self.of(step.needs)
        earlier_waves = (step.tasks - 1) // max(1, slots // step.needs.slots)
        return unit(step.needs) * (earlier_waves * durations.mean + durations.quantile(share))


def unit(needs: Needs) -> float:
    """Seconds in one unit of the kind's `Durations`."""
    return needs.estimate or 1.0


def task_share(target: Target, tasks: int) -> float:
    """The quantile that each task must meet for the job to meet its target."""
    return 1.0 - target.tail / max(tasks, 1)
