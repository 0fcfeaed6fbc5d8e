"""What admission knows of one lane: its backlog, its promises, and the load that goes before it."""

import math
from typing import Final

from neartime.core.backlog import Backlog
from neartime.core.state import NEVER

# Of the cluster. The rest goes on turns for best-effort work, and on slots that wait for data.
USABLE_SHARE: Final = 0.95
# Each broken promise widens the margin by this factor, and those that are kept wear it down again,
# so that it settles where jobs miss this share of what their percentile allows.
_CAUTION_STEP: Final = 1.15
_AIMED_MISSES: Final = 0.3
_MOST_CAUTION: Final = 8.0
_STREAM_JOBS: Final = 40
_MOST_UNSEEN: Final = 0.8


class Account:
    def __init__(self, rank: int, now: float) -> None:
        self.rank = rank
        self.promised = Backlog()
        self.at_risk = Backlog()  # jobs that kept the lane without a promise
        self.sheds_until = -NEVER
        self.caution = 1.0  # the factor on the margin for waiting
        self.opened = now
        self.offered = 0.0  # slot-seconds, ever
        self.memory = 2.0**rank / 4.0  # seconds over which urgent load is averaged
        self.urgent_work = 0.0  # slot-seconds that more urgent lanes have asked for, fading
        self.urgent_jobs = 0
        self.unseen = 1.0  # the share of the memory that lies before the first of them
        # The promise that runs out last, and the time that its slowest task may need on top.
        self.deadline = -NEVER
        self.tail = 0.0
        self.pushed_back = 0.0  # slot-seconds of urgent work beyond what the promises can spare
        self._counted_to = now

    def age(self, now: float, slots: int) -> None:
        seconds = now - self._counted_to
        self._counted_to = now
        fading = math.exp(-seconds / self.memory)
        self.urgent_work *= fading
        self.unseen *= fading
        if self.promised.slots == 0:
            self.pushed_back = 0.0
        elif self.pushed_back > 0.0:
            spared = max(0.0, slots * USABLE_SHARE - self._slots_needed(now))
            self.pushed_back = max(0.0, self.pushed_back - spared * seconds)

    def urgent_slots(self) -> float:
        """How many more urgent lanes can be expected to fill, on average."""
        # A few jobs may be all there is, but many are a stream that was just not seen for long.
        streaming = min(self.urgent_jobs / _STREAM_JOBS, _MOST_UNSEEN)
        return self.urgent_work / (self.memory * (1.0 - self.unseen * streaming))

    def promise(self, deadline: float, tail: float) -> None:
        if deadline > self.deadline or self.promised.slots == 0:
            self.deadline, self.tail = deadline, tail

    def learn(self, missed: bool, allowed: float) -> None:
        """A job has ended whose percentile allowed that share of misses."""
        step = _CAUTION_STEP if missed else math.pow(_CAUTION_STEP, -_AIMED_MISSES * allowed)
        self.caution = min(max(self.caution * step, 1.0), _MOST_CAUTION)

    def can_yield(self, now: float, slots: int, work: float) -> bool:
        """Whether the lane's promises survive so much more work going before them."""
        if self.promised.slots == 0 or now > self.deadline:
            return True
        laxity = self.deadline - now - self.tail - self.promised.left(now) / slots
        # The tail is only a chance, so even a promise that is deep in it can wait a little.
        return self.pushed_back + work <= slots * max(laxity, self.tail / 4.0)

    def _slots_needed(self, now: float) -> float:
        seconds = self.deadline - now - self.tail
        if seconds <= 0.0:
            return float(self.promised.slots) if now <= self.deadline else 0.0
        return min(float(self.promised.slots), self.promised.left(now) / seconds)
