"""The workers, their racks and zones, and which of them have a free slot."""

from neartime.core.state import Place, Worker
from neartime.model.levels import RACK, REMOTE, ZONE


class Cluster:
    def __init__(self) -> None:
        self.by_name: dict[str, Worker] = {}  # draining workers too
        self.workers: list[Worker] = []  # those that take work
        self.everywhere = Place("", REMOTE, 0)
        self.places = [self.everywhere]
        self.slots = 0
        self.free = 0

    def regroup(self) -> None:
        """Number the workers and places afresh, after one joined, left or began to drain."""
        self.everywhere = Place("", REMOTE, 0)
        self.places = [self.everywhere]
        self.workers = self.everywhere.workers
        self.slots = self.free = 0
        racks: dict[str, Place] = {}
        zones: dict[str, Place] = {}
        for worker in self.by_name.values():
            worker.places = []
            worker.rack = self._enter(worker, racks, worker.node.rack, RACK)
            worker.zone = self._enter(worker, zones, worker.node.zone, ZONE)
            worker.places.append(self.everywhere)
            worker.idle_positions = [-1] * len(worker.places)
            worker.index = -1 if worker.draining else len(self.workers)
            if worker.draining:
                continue
            for place in worker.places:
                place.workers.append(worker)
                place.slots += worker.slots
            self.slots += worker.slots
            self.free += worker.free
            if worker.free > 0:
                _list_as_idle(worker)

    def take(self, worker: Worker, slots: int) -> None:
        """Occupy slots, or with a negative count release them."""
        was_idle = worker.free > 0
        worker.free -= slots
        if worker.index < 0:
            return
        self.free -= slots
        if was_idle and worker.free <= 0:
            _list_as_full(worker)
        elif not was_idle and worker.free > 0:
            _list_as_idle(worker)

    def _enter(self, worker: Worker, known: dict[str, Place], name: str, level: int) -> int:
        if not name:
            return -1
        if name not in known:
            known[name] = Place(name, level, len(self.places))
            self.places.append(known[name])
        worker.places.append(known[name])
        return known[name].index


def _list_as_idle(worker: Worker) -> None:
    for depth, place in enumerate(worker.places):
        worker.idle_positions[depth] = len(place.idle)
        place.idle.append(worker)


def _list_as_full(worker: Worker) -> None:
    # Workers of one place share all wider places, so a place has the same depth from the end of
    # their lists.
    for depth in range(-len(worker.places), 0):
        idle = worker.places[depth].idle
        last = idle.pop()
        if last is not worker:
            position = last.idle_positions[depth] = worker.idle_positions[depth]
            idle[position] = last
