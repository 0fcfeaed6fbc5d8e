"""Why a task is waiting, and what would release it."""

from neartime.core.state import Task, Worker
from neartime.model.levels import LEVEL_NAMES
from neartime.model.reasons import Fact, Reason
from neartime.model.units import format_duration, format_size
from neartime.policies.default.choice import Chooser
from neartime.policies.default.fairness import is_short, over_share, takes_turn_of
from neartime.policies.default.queues import Ticket


def why_waiting(ticket: Ticket, chooser: Chooser) -> Reason:
    task = ticket.task
    core = chooser.core
    facts: dict[str, Fact] = {"waited": core.now - task.arrived}
    if ticket.homes:
        facts["holders"] = ", ".join([home.name for home in ticket.homes])
        facts["open_level"] = LEVEL_NAMES[ticket.opened]
    idle = [worker for worker in core.cluster.everywhere.idle if task.allowed_on(worker)]
    if ticket.held is not None:
        code = "held"
        text = f"{ticket.held.name} is being emptied for it, and it starts once it fits there."
    elif importer := _importer_beside(task, idle, chooser):
        code = "copy-coming"
        text = f"{importer.label()} is fetching its input. It starts when that copy is whole."
    elif any(chooser.may_start(task, worker) for worker in idle):
        code = "nearer-slot"
        facts["opens_in"] = max(0.0, ticket.opens_at - core.now)
        text = (
            "A farther slot is free, but a nearer one is worth waiting for. It starts when one"
            f" frees, or looks farther in {format_duration(max(0.0, ticket.opens_at - core.now))}."
        )
    elif idle:
        code, text = _why_not_on(task, idle, chooser)
    elif over_share(task.job) and _others_wait(task, chooser):
        code = "share"
        facts["slots_held"] = task.job.held
        facts["fair_share"] = task.job.lane.held / task.job.lane.jobs
        text = (
            "Its job has its share of the slots, and other jobs are waiting. It starts when the"
            " job falls below its share, or they have theirs."
        )
    elif like := _earlier_like(task, chooser):
        code = "like-job"
        text = (
            f"Its job is short, and lends its turns to {like.job.name}, which is like it and"
            " should end first. It starts when that has no task left waiting."
        )
    else:
        code = "slots-full"
        text = "Every slot that it may use is busy. It starts when one frees and its turn has come."
    return Reason(core.now, code, text, facts)


def _why_not_on(task: Task, idle: list[Worker], chooser: Chooser) -> tuple[str, str]:
    if not any(task.fits(worker) for worker in idle):
        if any(task.slots <= worker.free for worker in idle):
            return "memory", f"It starts when a node has {format_size(task.memory)} of memory free."
        return "width", f"It starts when a node has {task.slots} slots free at once."
    if not chooser.leaves_reserves(task):
        return "reserved", "The free slots are kept for another class. It starts when more free up."
    return "held-for-other", "The free slots are held for a larger task. It starts after that one."


def _importer_beside(task: Task, idle: list[Worker], chooser: Chooser) -> Task | None:
    for worker in idle:
        if importer := chooser.core.replicas.importer_beside(task, worker):
            return importer
    return None


def _earlier_like(task: Task, chooser: Chooser) -> Task | None:
    core = chooser.core
    for other in core.waiting.values() if is_short(task.job, core.cluster.slots) else []:
        if _lends(task, other, chooser):
            return other
    return None


def _others_wait(task: Task, chooser: Chooser) -> bool:
    job = task.job
    return any(
        other.job.lane is job.lane
        and other.job is not job
        and other.job.held <= job.held
        and not _lends(other, task, chooser)
        for other in chooser.core.waiting.values()
    )


def _lends(task: Task, to: Task, chooser: Chooser) -> bool:
    slots = chooser.core.cluster.slots
    return is_short(task.job, slots) and is_short(to.job, slots) and takes_turn_of(to, task)
