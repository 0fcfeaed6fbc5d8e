"""What the policies share that send each task, as it arrives, to one worker's queue."""

from neartime.core.policy import Policy
from neartime.core.queues import Line
from neartime.core.scheduler import Core
from neartime.core.state import Place, Task, Worker
from neartime.model.reasons import Reason
from neartime.policies.ranking import Ranking


class Routed(Policy):
    """Each worker has `tiers` queues, served in order, and a rank in each place around it.

    A queued task's `mark` is one more than the index of its queue.
    """

    def __init__(self, core: Core, why: str, tiers: int = 1) -> None:
        super().__init__(core)
        self.why = why
        self.tiers = tiers
        self.slowdowns = core.estimates.guesses  # 1/α, 1/β, ...: the papers take them as known
        self.workers = core.cluster.workers
        self.lines = [Line() for _ in range(tiers * len(self.workers))]
        self.ranking = Ranking()
        for worker in self.workers:
            places = [place.index for place in worker.places]
            self.ranking.add(places, self.rank(worker), self.tie(worker))

    def route(self, task: Task) -> Worker:
        raise NotImplementedError

    def tier(self, task: Task, worker: Worker) -> int:
        return 0

    def rank(self, worker: Worker) -> float:
        return self.utilisation(worker)

    def tie(self, worker: Worker) -> float:
        return self.core.random.random()

    def next_for(self, worker: Worker) -> Task | None:
        for tier in range(self.tiers):
            task = self.line(worker, tier).head()
            if task is not None:
                return task
        return None

    def arrived(self, task: Task) -> None:
        worker = self.route(task)
        # Work that this policy did not place may have taken slots since the worker was ranked.
        while self.rerank(worker):
            worker = self.route(task)
        if worker.free > 0:
            self.core.start(task, worker, "routed", self.why)
        else:
            self.enqueue(task, worker)
        self.rerank(worker)

    def freed(self, worker: Worker) -> None:
        while worker.free > 0:
            task = self.next_for(worker)
            if task is None:
                break
            self.serve(task, worker)
        self.rerank(worker)

    def withdrawn(self, task: Task) -> None:
        if task.mark:
            self.dequeue(task)

    def why_waiting(self, task: Task) -> Reason:
        if not task.mark:
            return super().why_waiting(task)
        name = self.queued_at(task).name
        text = f"It was routed to {name}, and starts when its turn in that queue comes."
        length = self.lines[task.mark - 1].length
        return Reason(self.core.now, "queued", text, {"worker": name, "queue": length})

    def line(self, worker: Worker, tier: int = 0) -> Line:
        return self.lines[worker.index * self.tiers + tier]

    def queued_at(self, task: Task) -> Worker:
        return self.workers[(task.mark - 1) // self.tiers]

    def lowest_in(self, place: Place) -> Worker:
        return self.workers[self.ranking.lowest(place.index)]

    def utilisation(self, worker: Worker) -> float:
        """Running and queued tasks for each slot."""
        return (worker.slots - worker.free + self.line(worker).length) / worker.slots

    def enqueue(self, task: Task, worker: Worker) -> None:
        index = worker.index * self.tiers + self.tier(task, worker)
        task.mark = index + 1
        self.lines[index].join(task)

    def serve(self, task: Task, worker: Worker) -> None:
        self.core.start(task, worker, "routed", self.why)
        if task.mark:
            self.dequeue(task)

    def dequeue(self, task: Task) -> None:
        self.lines[task.mark - 1].one_left()
        self.rerank(self.queued_at(task))

    def rerank(self, worker: Worker) -> bool:
        """Bring the worker's rank up to date, and return whether it had changed."""
        rank = self.rank(worker)
        if rank == self.ranking.keys[worker.index]:
            return False
        self.ranking.set(worker.index, rank, self.tie(worker))
        return True
