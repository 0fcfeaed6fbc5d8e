"""What admission knows of one lane: its backlog, its promises, and the load that goes before it."""

import math
from typing import Final

from neartime.core.backlog import Backlog
from neartime.core.state import NEVER

# Of the cluster. The rest goes on turns for best-effort work, and on slots that wait for data.
USABLE_SHARE: Final = 0.95


class Account:
    def __init__(self, rank: int, now: float) -> None:
        self.rank = rank
        self.promised = Backlog()
        self.at_risk = Backlog()  # jobs that kept the lane without a promise
        self.sheds_until = -NEVER
        self.opened = now
        self.offered = 0.0  # slot-seconds, ever
        self.memory = 2.0**rank / 4.0  # seconds over which urgent load is averaged
        self.urgent_slots = 0.0  # that more urgent lanes have lately asked for, on average
        # The promise that runs out last, and the time that its slowest task may need on top.
        self.deadline = -NEVER
        self.tail = 0.0
        self.pushed_back = 0.0  # slot-seconds of urgent work beyond what the promises can spare
        self._counted_to = now

    def age(self, now: float, slots: int) -> None:
        seconds = now - self._counted_to
        self._counted_to = now
        self.urgent_slots *= math.exp(-seconds / self.memory)
        if self.promised.slots == 0:
            self.pushed_back = 0.0
        elif self.pushed_back > 0.0:
            spared = max(0.0, slots * USABLE_SHARE - self._slots_needed(now))
            self.pushed_back = max(0.0, self.pushed_back - spared * seconds)

    def promise(self, deadline: float, tail: float) -> None:
        if deadline > self.deadline or self.promised.slots == 0:
            self.deadline, self.tail = deadline, tail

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
