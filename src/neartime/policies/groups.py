"""Pigeon's groups of workers, each with a master that keeps its queues and knows who is idle."""

from collections import deque
from typing import Final

from neartime.core.state import Task, Worker
from neartime.policies.nearby import IdleList

PUBLISHED_RESERVE: Final = 0.02  # two workers in a hundred
_FEWEST_TO_RESERVE_FROM: Final = 8  # below this, one idle slot costs long jobs too much


class Master:
    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self.slots = 0
        self.short: deque[Task] = deque()
        self.long: deque[Task] = deque()
        self.late: list[tuple[float, int, Task]] = []  # only `mslo` keeps this heap, by due time
        self.shorts_in_a_row = 0  # that ordinary workers took while a long task waited
        self.ordinary = IdleList()
        self.reserved = IdleList()


def form_groups(workers: list[Worker], size: int) -> list[Master]:
    """Whole nodes, in order, in groups that each have about `size` slots."""
    slots = sum([worker.slots for worker in workers])
    count = max(1, round(slots / size))
    masters = [Master() for _ in range(count)]
    before = 0
    for worker in workers:
        master = masters[before * count // slots]
        master.workers.append(worker)
        master.slots += worker.slots
        before += worker.slots
    return [master for master in masters if master.workers]


def slots_to_reserve(slots: int, reserved: float | None) -> int:
    """`reserved` is a count, or below one a share. One slot always stays open to long tasks."""
    if reserved is None:
        return max(round(slots * PUBLISHED_RESERVE), int(slots >= _FEWEST_TO_RESERVE_FROM))
    return min(round(slots * reserved if reserved < 1 else reserved), slots - 1)
