"""Short tasks hand their slot on early, so that a worker has its next task when it ends one.

Otherwise each would leave the slot idle for a round trip to the scheduler and a fetch. Urgent
tasks lose nothing by it, as they start at once whatever a worker has waiting.
"""

import math
from collections import defaultdict
from typing import Final

from neartime.core.scheduler import Core
from neartime.core.state import NEVER, RUNNING, Task, Worker
from neartime.live.steering.attempts import Attempt
from neartime.model.runlog import CANCELLED

_SHORT_SECONDS: Final = 0.25
_EXTRA_SHARE: Final = 0.1  # of a worker's slots, rounded up, as with Dask's own queue


class Overlap:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._sent: defaultdict[Worker, dict[Attempt, Task]] = defaultdict(dict)  # oldest first
        self._early: set[Attempt] = set()  # have handed their slot on
        self._behind: set[Attempt] = set()  # wait on their worker for a thread
        self._changed: set[Worker] = set()

    def sent(self, attempt: Attempt, task: Task, worker: Worker) -> None:
        if task.job.limit == NEVER and task.job.claim is None:
            if len(self._sent[worker]) >= worker.slots:
                self._behind.add(attempt)
            self._sent[worker][attempt] = task
            self._changed.add(worker)

    def left(self, attempt: Attempt, now: float) -> None:
        """It no longer takes a thread."""
        worker = attempt.task.worker if attempt.task else None
        if worker is None or self._sent.get(worker, {}).pop(attempt, None) is None:
            return
        self._early.discard(attempt)
        self._changed.add(worker)
        if attempt in self._behind:
            self._behind.remove(attempt)
        elif heir := next((each for each in self._sent[worker] if each in self._behind), None):
            self._behind.remove(heir)
            heir.started = now
        if not self._sent[worker]:
            del self._sent[worker]

    def hand_on(self) -> None:
        """Call it within an event."""
        core, changed, self._changed = self._core, self._changed, set()
        for worker in changed if core.policy.honours_targets() else ():
            sent = self._sent.get(worker, {})
            spare = math.ceil(worker.slots * _EXTRA_SHARE) - len(self._early.intersection(sent))
            for attempt, task in list(sent.items()):
                # With little waiting, another worker may well be free sooner.
                if spare == 0 or worker.free > 0 or len(core.waiting) < core.cluster.slots:
                    break
                if attempt not in self._behind and _is_brief(task):
                    spare -= 1
                    self._early.add(attempt)
                    core.finish(core.now, task, CANCELLED)


def _is_brief(task: Task) -> bool:
    known = task.state == RUNNING and task.pausable and not task.is_guess()
    return known and task.estimate() < _SHORT_SECONDS
