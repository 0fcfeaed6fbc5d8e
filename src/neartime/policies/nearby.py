"""Finding a free slot near a task's data, at a cost that does not grow with the cluster."""

from neartime.core.scheduler import Core
from neartime.core.state import Place, Task, Worker
from neartime.model.levels import RACK, REMOTE


def place_around(core: Core, worker: Worker, level: int) -> Place | None:
    """The worker's rack, its zone or the whole cluster, if it has one."""
    if level == REMOTE:
        return core.cluster.everywhere
    index = worker.rack if level == RACK else worker.zone
    return core.cluster.places[index] if index >= 0 else None


def any_idle(core: Core, place: Place) -> Worker | None:
    return place.idle[core.pick(len(place.idle))] if place.idle else None


def nearest_idle(core: Core, task: Task, widest: int = REMOTE) -> Worker | None:
    """A worker with a free slot at the nearest level up to `widest`. Ties fall at random."""
    if not core.cluster.everywhere.idle:
        return None
    homes = task.homes
    count = len(homes)
    if count == 0:
        return any_idle(core, core.cluster.everywhere)
    first = core.pick(count)
    roomiest = homes[first]
    for step in range(1, count):
        home = homes[(first + step) % count]
        if home.free > roomiest.free:
            roomiest = home
    if roomiest.free > 0:
        return roomiest
    for level in range(RACK, widest + 1):
        for step in range(count):
            place = place_around(core, homes[(first + step) % count], level)
            if place is not None and place.idle:
                return any_idle(core, place)
    return None


class IdleList:
    """Some of the workers that had a free slot when last heard of, the latest first."""

    def __init__(self) -> None:
        self._workers: list[Worker] = []
        self._listed: set[int] = set()

    def add(self, worker: Worker) -> None:
        if worker.index not in self._listed:
            self._listed.add(worker.index)
            self._workers.append(worker)

    def first(self) -> Worker | None:
        while self._workers and self._workers[-1].free <= 0:
            self.drop_first()
        return self._workers[-1] if self._workers else None

    def drop_first(self) -> None:
        self._listed.remove(self._workers.pop().index)
