"""`jsq-maxweight` (Wang et al.): join the shortest local queue; serve the heaviest queue."""

from neartime.core.scheduler import Core
from neartime.core.state import Task, Worker
from neartime.model.levels import LOCAL, RACK, REMOTE, ZONE
from neartime.policies.nearby import any_idle, nearest_idle
from neartime.policies.shortest_queue import ShortestQueue


class JsqMaxWeight(ShortestQueue):
    def __init__(self, core: Core, levels: int = 4) -> None:
        super().__init__(core, "Its queue had the largest length times rate for this worker.")
        # With two levels it knows only local and remote; the third is racks, the fourth zones.
        self.widest_known = {2: LOCAL, 3: RACK, 4: ZONE}[levels]

    def schedule(self, worker: Worker) -> Task | None:
        # argmax of α Q (its own), β Q (in its rack) and γ Q (elsewhere)
        heaviest, weight = worker, self.backlog(worker)
        for place in worker.places:
            if place.level <= self.widest_known or place.level == REMOTE:
                longest = self.lowest_in(place)
                offered = self.backlog(longest) / self.slowdowns[place.level]
                if offered > weight:
                    heaviest, weight = longest, offered
        return self.line(heaviest).head()

    def queued(self, task: Task, holder: Worker) -> None:
        # Every idle worker wants it, since all other queues are empty. The nearest gets it.
        helper = nearest_idle(self.core, task, self.widest_known)
        helper = helper or any_idle(self.core, self.core.cluster.everywhere)
        if helper is not None:
            self.freed(helper)
