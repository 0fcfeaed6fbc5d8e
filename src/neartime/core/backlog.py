"""The work that admitted jobs have left, kept as running sums so that reading it costs nothing."""

from neartime.core.durations import Durations
from neartime.model.targets import Target


class Backlog:
    def __init__(self) -> None:
        self.work = 0.0  # slot-seconds of the unfinished tasks, each counted whole
        self.slots = 0  # that they would fill all at once
        self.units: dict[Durations, float] = {}  # `work` by kind, before multiplying by its mean
        self.started = 0  # slots of running and paused tasks
        self._running = 0
        self._progress = 0.0  # slot-seconds that the started tasks have had
        self._counted_to = 0.0

    def left(self, now: float) -> float:
        """Slot-seconds still to run."""
        if self.slots <= 0:
            return 0.0
        self.run(now, 0)
        # A task that overruns must not cancel out the work of those that wait.
        return self.work - min(self._progress, self.work * min(1.0, self.started / self.slots))

    def add(self, durations: Durations, units: float) -> None:
        total = self.units.pop(durations, 0.0) + units
        if total > 1e-9:
            self.units[durations] = total
        self.work = self.work + units * durations.mean if self.units else 0.0

    def reprice(self, durations: Durations, change: float) -> None:
        """The kind's mean has changed by so much."""
        self.work += self.units.get(durations, 0.0) * change

    def run(self, now: float, slots: int) -> None:
        """Tasks take slots, or with a negative count leave them."""
        self._progress += self._running * (now - self._counted_to)
        self._counted_to = now
        self._running += slots

    def ended(self, slots: int, seconds: float) -> None:
        self.started -= slots
        self._progress = self._progress - slots * seconds if self.started else 0.0


class Claim:
    """One job's part of a backlog."""

    def __init__(self, backlog: Backlog, target: Target) -> None:
        self.backlog = backlog
        self.target = target  # the one that it was judged by
        self._units: dict[Durations, float] = {}
        self._slots = 0

    def add(self, durations: Durations, slots: int, unit: float) -> None:
        """Count tasks that fill so many slots, or with a negative count take them off."""
        held = self._units.get(durations, 0.0)
        # A task that runs again to replace a lost output was taken off the first time.
        units, slots = max(slots * unit, -held), max(slots, -self._slots)
        self._units[durations] = held + units
        self._slots += slots
        self.backlog.add(durations, units)
        self.backlog.slots += slots

    def release(self) -> None:
        for durations, units in self._units.items():
            self.backlog.add(durations, -units)
        self.backlog.slots -= self._slots
        self._units.clear()
        self._slots = 0
