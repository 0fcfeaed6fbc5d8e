"""What sessions ask of the scheduler with `Session.ask`. Each function runs on its event loop."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from msgspec import Struct

from neartime.core.state import RUNNING, SUSPENDED
from neartime.live.link import CALL_OP
from neartime.live.scheduler.records import Guest
from neartime.model.errors import InputError, suggest
from neartime.model.reasons import Reason
from neartime.model.topology import Node

if TYPE_CHECKING:
    from neartime.live.scheduler.plugin import Steering

# Saying why a task waits takes some work, and the first so many of a job are telling enough.
_MAX_WAITS_EXPLAINED = 1_000


class Load(Struct, frozen=True):
    node: Node
    busy: int  # slots
    paused: int  # tasks
    draining: bool
    short_of_memory: bool


async def loads(steering: Steering, guest: Guest) -> list[Load]:
    return [
        Load(
            w.node,
            w.slots - w.free,
            sum(not task.lends for task in w.paused),
            w.draining,
            w.short_of_memory,
        )
        for w in steering.host.core.cluster.by_name.values()
    ]


class Seated(Struct, frozen=True):
    """A task that is on a slot now."""

    job: int
    stage: str
    index: int
    node: str
    level: int
    seconds: float  # since it started or resumed


async def seated(steering: Steering, guest: Guest) -> list[Seated]:
    now = steering.host.now()
    return [
        Seated(trip.stage.job.id, task.stage, task.index, worker.name, task.level, now - task.since)
        for worker in steering.host.core.cluster.by_name.values()
        for task in worker.running
        if (trip := steering.courier.trip_of(task)) and trip.stage.job.guest is guest
    ]


async def origin(steering: Steering, guest: Guest) -> float:
    """The session's time zero on the clock by which reasons are dated."""
    return guest.origin


async def drain(steering: Steering, guest: Guest, name: str, draining: bool) -> None:
    members = steering.roster.by_name
    if name not in members:
        raise InputError(f"there is no node named {name!r}. {suggest(name, members)}")
    drained = steering.roster.drained
    (drained.add if draining else drained.discard)(members[name].address)
    with steering.host.event():
        steering.roster.update_drains()


async def stories(
    steering: Steering, guest: Guest, job: int
) -> dict[int, tuple[str, list[Reason]]]:
    """The state and reasons of each of the job's attempts that is still under way."""
    told: dict[int, tuple[str, list[Reason]]] = {}
    with steering.host.event():
        for attempt, errand in guest.errands.items():
            if errand.stage.job.id != job:
                continue
            task = errand.trip.seat if errand.trip else errand.task
            reasons = list(task.story or ())
            state = {RUNNING: "running", SUSPENDED: "paused"}.get(task.state, "waiting")
            if state == "waiting" and len(told) < _MAX_WAITS_EXPLAINED:
                reasons.append(steering.host.core.why_waiting(task))
            told[attempt] = (state, reasons)
    return told


async def relay(steering: Steering, guest: Guest, name: str, call: bytes) -> bytes:
    """Pass a call on to a node, which the session itself may have no route to."""
    member = steering.roster.by_name.get(name)
    if member is not None:
        remote = getattr(steering.scheduler.rpc(member.address), CALL_OP)
        calling: asyncio.Future[bytes] = asyncio.ensure_future(remote(call=call))
        member.calls.add(calling)
        await asyncio.wait([calling])
        member.calls.remove(calling)
        if not calling.cancelled() and calling.exception() is None:
            return calling.result()
    raise ConnectionError(f"{name} has left the cluster")
