"""`pigeon` (Wang et al.): groups with masters, two weighted fair queues, reserved workers."""

from typing import Final

from neartime.core.policy import Policy
from neartime.core.queues import first_waiting
from neartime.core.scheduler import Core
from neartime.core.state import NEVER, WAITING, Task, Worker
from neartime.model.reasons import Reason
from neartime.policies.groups import Master, form_groups, slots_to_reserve

# A task's `mark` is its master's index times this, plus one of the two below.
_MARKS: Final = 4
_SHORT: Final = 1
_LONG: Final = 2
_WHY: Final = "Its group's master had this slot free, and its queue's turn had come."


class Pigeon(Policy):
    def __init__(
        self,
        core: Core,
        group: int = 100,
        reserved: float | None = None,
        weight: int = 20,
        message: float = 0.0005,
        cutoff: float | None = None,
        short: tuple[str, ...] = (),
    ) -> None:
        super().__init__(core)
        self.weight = weight
        # Two messages precede every start: to the master, of the task or of the free slot, and
        # from there to the worker.
        self.lag = 2 * message
        self.cutoff = cutoff
        self.short_classes = short
        self.masters = form_groups(core.cluster.workers, group)
        self.master_of = [master for master in self.masters for _ in master.workers]
        self.reserved_on: list[int] = []
        for master in self.masters:
            left = slots_to_reserve(master.slots, reserved)
            for worker in master.workers:
                self.reserved_on.append(min(left, worker.slots))
                left -= self.reserved_on[-1]
                self.note_if_idle(worker)
        self.deck = list(range(len(self.masters)))
        self.dealt = 0
        self.dealing = -1  # the job
        self.in_transit: list[Task] = []
        self.sent_at = -NEVER

    def arrived(self, task: Task) -> None:
        task.mark = self._deal(task) * _MARKS + (_SHORT if self._classify(task) else _LONG)
        if self.lag == 0.0:
            self.receive(task)
            return
        if self.sent_at != self.core.now:
            self.sent_at = self.core.now
            self.in_transit = []
            self.core.wake_at(self.core.now + self.lag, self.in_transit)
        self.in_transit.append(task)

    def freed(self, worker: Worker) -> None:
        if self.lag == 0.0:
            self.fill(worker)
        else:
            self.core.wake_at(self.core.now + self.lag, worker)

    def woken(self, token: object) -> None:
        if isinstance(token, Worker):
            self.fill(token)
        elif isinstance(token, list):
            if token is self.in_transit:
                self.sent_at = -NEVER
            for task in token:
                if task.state == WAITING:
                    self.receive(task)

    def why_waiting(self, task: Task) -> Reason:
        queue, group = "short" if self.is_short(task) else "long", task.mark // _MARKS + 1
        text = f"It is in the {queue} queue of group {group}, and starts when its turn comes."
        return Reason(self.core.now, "queued", text, {"group": group, "queue": queue})

    def receive(self, task: Task) -> None:
        """An idle ordinary worker; failing that, if short, a reserved one; else its queue."""
        master = self.master_for(task)
        worker = master.ordinary.first()
        while worker is not None and not self.has_ordinary_slot(worker):
            master.ordinary.drop_first()
            worker = master.ordinary.first()
        if worker is None and self.is_short(task):
            worker = master.reserved.first()
        if worker is not None:
            self.core.start(task, worker, "pigeon", _WHY)
        else:
            self.no_slot(task, master)

    def no_slot(self, task: Task, master: Master) -> None:
        (master.short if self.is_short(task) else master.long).append(task)

    def fill(self, worker: Worker) -> None:
        while worker.free > 0:
            task = self.next_for(worker)
            if task is None:
                break
            self.core.start(task, worker, "pigeon", _WHY)
        self.note_if_idle(worker)

    def next_for(self, worker: Worker) -> Task | None:
        """Reserved slots take only short tasks, and others one long for every `weight` short."""
        master = self.master_of[worker.index]
        short = first_waiting(master.short)
        long = first_waiting(master.long)
        if long is None or not self.has_ordinary_slot(worker):
            return short
        if short is not None and master.shorts_in_a_row < self.weight:
            master.shorts_in_a_row += 1
            return short
        master.shorts_in_a_row = 0
        return long

    def master_for(self, task: Task) -> Master:
        return self.masters[task.mark // _MARKS]

    def is_short(self, task: Task) -> bool:
        return task.mark % _MARKS == _SHORT

    def has_ordinary_slot(self, worker: Worker) -> bool:
        unused_reserve = self.reserved_on[worker.index]
        if unused_reserve:
            for task in worker.running:
                if self.is_short(task):
                    unused_reserve -= 1
        return worker.free > max(unused_reserve, 0)

    def note_if_idle(self, worker: Worker) -> None:
        master = self.master_of[worker.index]
        if self.has_ordinary_slot(worker):
            master.ordinary.add(worker)
        if worker.free > 0 and self.reserved_on[worker.index]:
            master.reserved.add(worker)

    def _deal(self, task: Task) -> int:
        """Each round gives every group one task of the job, in a fresh random order."""
        deck = self.deck
        if task.job.id != self.dealing or self.dealt == len(deck):
            self.dealing, self.dealt = task.job.id, 0
        drawn = self.dealt + self.core.pick(len(deck) - self.dealt)
        deck[self.dealt], deck[drawn] = deck[drawn], deck[self.dealt]
        self.dealt += 1
        return deck[self.dealt - 1]

    def _classify(self, task: Task) -> bool:
        job = task.job
        if self.short_classes:
            return job.terms.job_class in self.short_classes
        if self.cutoff is not None:
            return task.estimate() <= self.cutoff
        if job.terms.job_class in ("short", "long"):
            return job.terms.job_class == "short"
        return job.limit < NEVER and job.lane is self.core.shares.lanes[0]
