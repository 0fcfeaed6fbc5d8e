"""The protocol that every policy follows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from mypy_extensions import mypyc_attr

from neartime.core.state import Task, Worker
from neartime.model.reasons import Reason

if TYPE_CHECKING:
    from neartime.core.scheduler import Core


@mypyc_attr(allow_interpreted_subclasses=True)
class Policy:
    """Chooses which waiting task runs where, by calling `core.start`.

    The workers never change under a policy: when they do, the core makes a new one and offers it
    the waiting tasks again. A cancelled task stays in the policy's queues, so check
    that `task.state` is `WAITING` before starting one.
    """

    def __init__(self, core: Core) -> None:
        self.core = core

    def takes(self, task: Task) -> bool:
        """Whether it handles this task. The core runs the others first come, first served.

        By default those are the tasks that can't simply have any free slot.
        """
        return self.core.is_plain(task)

    def in_turn(self, waiting: list[Task]) -> list[Task]:
        """The order in which to be offered the tasks that wait already, given oldest first."""
        return waiting

    def arrived(self, task: Task) -> None:
        """A task is ready: start it or queue it."""
        raise NotImplementedError

    def freed(self, worker: Worker) -> None:
        """The worker has at least one free slot: fill as many as you wish."""
        raise NotImplementedError

    def finished(self, task: Task) -> None:
        """A task that had started has left `task.worker`. An earlier policy may have started it."""

    def withdrawn(self, task: Task) -> None:
        """A waiting task was cancelled."""

    def moved(self, task: Task, worker: Worker) -> None:
        """The worker has copied an input of a waiting task, and is now one of its homes."""

    def woken(self, token: object) -> None:
        """The time given to `core.wake_at` has come."""

    def honours_targets(self) -> bool:
        """Whether the core should promise targets, and turn jobs away to keep its promises."""
        return False

    def why_waiting(self, task: Task) -> Reason:
        text = "It is queued, and starts when the policy gives it a free slot."
        return Reason(self.core.now, "queued", text)


PolicyFactory = Callable[["Core"], Policy]
