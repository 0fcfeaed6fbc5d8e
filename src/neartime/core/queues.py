"""Queues from which a task may vanish, because it was cancelled or started from another."""

from collections import deque

from neartime.core.state import WAITING, Task


def first_waiting(tasks: deque[Task]) -> Task | None:
    """The oldest task that still waits. Those before it are dropped."""
    while tasks:
        task = tasks[0]
        if task.state == WAITING:
            return task
        tasks.popleft()
    return None


def older(one: Task | None, other: Task | None) -> Task | None:
    return one if other is None or (one is not None and one.id < other.id) else other


def type_of(task: Task) -> tuple[int, ...]:
    """The workers to which a task is local. The empty type is local everywhere."""
    return tuple(sorted([home.index for home in task.homes]))


class Line:
    """A queue that knows its length, provided that it hears of every task that leaves."""

    def __init__(self) -> None:
        self.length = 0
        self._tasks: deque[Task] = deque()

    def join(self, task: Task) -> None:
        self.length += 1
        self._tasks.append(task)

    def head(self) -> Task | None:
        return first_waiting(self._tasks) if self.length else None

    def one_left(self) -> None:
        self.length -= 1
        if self.length == 0:
            self._tasks.clear()
