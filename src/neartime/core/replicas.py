"""Who holds each input, and from that, where each task is at home."""

from typing import Final

from neartime.core.cluster import Cluster
from neartime.core.state import NEVER, Part, Task, Worker
from neartime.model.levels import LOCAL, REMOTE
from neartime.model.units import format_room
from neartime.model.work import Input

# Workers whose slowdown is this close to the best count as homes too.
_AS_GOOD: Final = 1.02


class File:
    """A named input that waiting tasks read, or that a node has copied."""

    def __init__(self) -> None:
        self.copies: list[str] = []
        self.gone: set[str] = set()  # holders that readers name, but that have lost it since
        self.readers: dict[int, Task] = {}
        self.importers: list[Task] = []  # started tasks that had to fetch it from beyond their rack


class Replicas:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.files: dict[str, File] = {}

    def watch(self, task: Task) -> None:
        for item in task.inputs:
            if item.name:
                self._file(item.name).readers[task.id] = task

    def unwatch(self, task: Task) -> None:
        if not self.files:
            return
        for item in task.inputs:
            file = self.files.get(item.name)
            if file is not None:
                file.readers.pop(task.id, None)
                self._forget_if_unused(item.name, file)

    def note_import(self, task: Task, under_way: bool) -> None:
        """A task has started, or ended, outside its input's rack."""
        name = _only_file(task)
        if name:
            file = self._file(name)
            if under_way:
                file.importers.append(task)
            elif task in file.importers:
                file.importers.remove(task)
            self._forget_if_unused(name, file)

    def importer_beside(self, task: Task, worker: Worker) -> Task | None:
        """The task that is bringing this one's input to another node of the worker's rack."""
        file = self.files.get(_only_file(task)) if self.files and worker.rack >= 0 else None
        if file is not None:
            for importer in file.importers:
                there = importer.worker
                if there is not None and there is not worker and there.rack == worker.rack:
                    return None if there.name in file.copies else importer
        return None

    def add_copy(self, name: str, worker: str) -> list[Task]:
        """Note a copy, and return the tasks that are waiting to read it."""
        file = self._file(name)
        file.gone.discard(worker)
        if worker not in file.copies:
            file.copies.append(worker)
        return list(file.readers.values())

    def drop_copy(self, name: str, worker: str) -> bool:
        """Note a loss, and return whether a waiting task reads the file."""
        file = self.files.get(name)
        if file is None:
            return False
        file.gone.add(worker)
        if worker in file.copies:
            file.copies.remove(worker)
        self._forget_if_unused(name, file)
        return bool(file.readers)

    def drop_worker(self, worker: str) -> None:
        for name in [name for name, file in self.files.items() if worker in file.copies]:
            self.drop_copy(name, worker)

    def locate(self, task: Task) -> bool:
        """Set the task's holders and homes. False if an input has no holder left."""
        inputs = task.inputs
        if len(inputs) == 1:
            task.holders = self.holders(inputs[0])
            if not task.holders and inputs[0].holders:
                return False
        elif inputs and not self._weigh(task):
            return False
        self._choose_homes(task)
        return True

    def holders(self, item: Input) -> list[Worker]:
        names = item.holders
        file = self.files.get(item.name) if self.files else None
        if file is not None and (file.copies or file.gone):
            kept = [name for name in names if name not in file.gone and name not in file.copies]
            names = tuple(kept + file.copies)
        by_name = self.cluster.by_name
        holders: list[Worker] = []
        for name in names:
            worker = by_name.get(name)
            if worker is not None:
                holders.append(worker)
        return holders

    def missing_input(self, task: Task) -> str:
        for item in task.inputs:
            if item.holders and not self.holders(item):
                what = repr(item.name) if item.name else "its input"
                return f"no node holds {what}; it was on {', '.join(item.holders)}"
        return ""

    def runnable(self, task: Task) -> bool:
        if task.homes:
            return True
        return any(task.allowed_on(worker) for worker in self.cluster.workers)

    def best_offer(self, task: Task) -> str:
        """Why no worker may run the task."""
        workers = self.cluster.workers
        near = [worker for worker in workers if task.level_at(worker) <= task.max_level]
        if not near:
            return "no node that takes work is as near to its input as it must be"
        best = max(near, key=lambda worker: (min(worker.slots, task.slots), worker.memory))
        if task.slots <= best.slots and task.memory <= best.memory:
            return f"only {best.name} could run it, and that is the node to avoid"
        scope = "" if len(near) == len(workers) else " near enough to its input"
        asked = format_room(task.slots, task.memory)
        offered = format_room(best.slots, best.memory if task.memory and best.node.memory else 0)
        return f"it needs {asked}, and the best offer{scope} is {offered} on {best.name}"

    def _weigh(self, task: Task) -> bool:
        parts: list[Part] = []
        total = 0.0
        for item in task.inputs:
            if not item.holders:
                continue
            holders = self.holders(item)
            if not holders:
                return False
            # A node fetches a shared file once, so its readers split the cost.
            file = self.files.get(item.name)
            readers = len(file.readers) if file is not None else 1
            sharing = max(1.0, readers / max(1, len(self.cluster.workers)))
            parts.append(Part(holders, item.size, max(item.size, 1) / sharing))
            total += parts[-1].weight
        for part in parts:
            part.weight /= total
        if parts:
            task.holders = max(parts, key=lambda part: part.weight).holders
            task.parts = parts if len(parts) > 1 else None
        return True

    def _choose_homes(self, task: Task) -> None:
        task.reach = task.max_level
        if task.parts is None and task.only is None and _allowed_on_all(task, task.holders):
            task.homes = task.holders
            return
        parts = task.parts
        holders = task.holders
        if parts is not None:
            holders = list({id(held): held for part in parts for held in part.holders}.values())
        task.homes = _fastest(task, [worker for worker in holders if task.allowed_on(worker)])
        bounded = task.max_level < REMOTE and (parts is not None or not task.homes)
        if bounded or task.only is not None:
            # No rack or zone is open to it as a whole, so every worker that may run it is a home.
            task.homes = [worker for worker in self.cluster.workers if task.allowed_on(worker)]
            task.reach = LOCAL

    def _file(self, name: str) -> File:
        file = self.files.get(name)
        if file is None:
            file = self.files[name] = File()
        return file

    def _forget_if_unused(self, name: str, file: File) -> None:
        if not (file.readers or file.copies or file.importers):
            del self.files[name]


def _only_file(task: Task) -> str:
    return task.inputs[0].name if len(task.inputs) == 1 else ""


def _allowed_on_all(task: Task, workers: list[Worker]) -> bool:
    return all(task.allowed_on(worker) for worker in workers)


def _fastest(task: Task, workers: list[Worker]) -> list[Worker]:
    best = NEVER
    for worker in workers:
        best = min(best, task.slowdown_at(worker))
    return [worker for worker in workers if task.slowdown_at(worker) <= best * _AS_GOOD]
