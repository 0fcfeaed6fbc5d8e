"""What must be true of the core between events, recounted from scratch. For tests."""

from neartime.core.scheduler import Core
from neartime.core.state import RUNNING, STRANDED, SUSPENDED, WAITING, Task, Worker


class BrokenInvariant(Exception):
    pass


def require(holds: bool, rule: str, subject: str = "the cluster") -> None:
    if not holds:
        raise BrokenInvariant(f"{subject} breaks the rule that {rule}")


def check_core(core: Core) -> None:
    """Raise `BrokenInvariant` unless it all adds up. `Core.occupy` may overbook a worker."""
    started: list[Task] = []
    for worker in core.cluster.by_name.values():
        _check_worker(worker)
        started += worker.running + worker.paused
    waiting = list(core.waiting.values())
    ids = {task.id for task in started + waiting}
    require(len(ids) == len(started) + len(waiting), "a task is in one place")
    _check_places(core)
    _check_waiting(core, waiting)
    _check_accounts(core, started, waiting)


def _check_worker(worker: Worker) -> None:
    name = worker.name
    used = sum([task.slots for task in worker.running])
    require(worker.free == worker.slots - used, "free slots are those not in use", name)
    # A paused task may be given its turn beside one that seems to wait for its lock.
    on_a_turn = sum([task.slots for task in worker.running if task.turn_ends > task.since])
    require(used - on_a_turn <= worker.slots, "no slot is double-booked", name)
    memory = sum([task.memory for task in worker.running + worker.paused])
    require(worker.free_memory == worker.memory - memory, "free memory is that not held", name)
    require(memory <= worker.memory, "no memory is double-booked", name)
    for task in worker.running:
        require(task.state == RUNNING, "a task on a slot is running", task.label())
    for task in worker.paused:
        require(task.state == SUSPENDED, "a task in the paused list is paused", task.label())
        require(task.pausable, "only a task that allows it is paused", task.label())
        no_room = task.stopping or task.slots > worker.free
        require(no_room, "a paused task resumes when there is room", task.label())
    for task in worker.running + worker.paused:
        require(task.worker is worker, "a task stays on its worker", task.label())
        require(task.level <= task.max_level, "a task keeps to its max_level", task.label())
        require(task.avoid != name, "a task keeps off the node to avoid", task.label())


def _check_places(core: Core) -> None:
    cluster = core.cluster
    working = [worker for worker in cluster.by_name.values() if not worker.draining]
    require(cluster.workers == working, "the workers are those that are not draining")
    require(cluster.slots == sum([worker.slots for worker in working]), "slots add up")
    require(cluster.free == sum([worker.free for worker in working]), "free slots add up")
    for place in cluster.places:
        listed = sorted([worker.index for worker in place.idle])
        idle = [worker.index for worker in place.workers if worker.free > 0]
        require(listed == idle, "the idle list holds the workers with a free slot", place.name)
    for index, worker in enumerate(working):
        require(worker.index == index, "a worker knows its index", worker.name)
        for depth, position in enumerate(worker.idle_positions if worker.free > 0 else []):
            found = worker.places[depth].idle[position]
            require(found is worker, "a worker knows its place in the idle lists", worker.name)


def _check_waiting(core: Core, waiting: list[Task]) -> None:
    for task in waiting:
        require(task.state in (WAITING, STRANDED), "a queued task is waiting", task.label())
        require(task.worker is None, "a waiting task has no worker", task.label())
        for home in task.homes if task.state == WAITING else []:
            require(home.index >= 0, "a waiting task's homes take work", task.label())
    for name, file in core.replicas.files.items():
        for reader in file.readers:
            require(reader in core.waiting, "a file's readers are waiting", name)
        for holder in file.copies:
            require(holder in core.cluster.by_name, "copies lie on known workers", name)


def _check_accounts(core: Core, started: list[Task], waiting: list[Task]) -> None:
    held: dict[object, int] = {}
    queued: dict[object, int] = {}
    for task in started:
        for account in [task.job, task.job.lane, task.job.owner]:
            held[account] = held.get(account, 0) + task.slots
    for task in waiting:
        queued[task.job] = queued.get(task.job, 0) + 1
    for task in started + waiting:
        job = task.job
        require(job.held == held.get(job, 0), "a job is charged for its slots", job.name)
        require(job.waiting == queued.get(job, 0), "a job's waiting tasks add up", job.name)
    for name, owner in core.shares.owners.items():
        require(owner.held == held.get(owner, 0), "an owner is charged for its slots", name)
    for lane in core.shares.lanes:
        require(lane.held == held.get(lane, 0), "a lane is charged for its slots")
        running = [task for task in started if task.state == RUNNING and task.job.lane is lane]
        pausable = {task.id for task in running if task.pausable}
        require({task.id for task in lane.pausable} == pausable, "a lane lists what can be paused")
