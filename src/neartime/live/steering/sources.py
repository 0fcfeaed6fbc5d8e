"""Where a Dask task may run, and where its dependencies lie."""

from collections.abc import Callable
from typing import Final

from dask.typing import Key
from distributed.scheduler import TaskState, WorkerState

from neartime.core.state import Task
from neartime.live import dask_private
from neartime.live.scheduler.host import Host
from neartime.live.scheduler.roster import Roster
from neartime.model.levels import LOCAL, REMOTE
from neartime.model.work import Input

# With more dependencies than this, they are added up by where they lie, and copies aren't followed.
_MAX_FOLLOWED: Final = 8
# A graph mixes tasks of very different lengths, so patience in mean task times can be far too
# long. It is capped at so many times what the fetch should take.
_FETCHES_WAITED: Final = 4.0
_ROUND_TRIP_SECONDS: Final = 0.001


class Route:
    """How a task's dependencies reach one worker."""

    def __init__(self) -> None:
        self.level = LOCAL  # of the farthest
        self.fetched = [0, 0, 0, 0]  # bytes by level
        self.nearest: dict[Key, tuple[str, ...]] = {}  # the addresses to fetch each from


class Sources:
    def __init__(self, host: Host, roster: Roster, later: Callable[..., None]) -> None:
        """`later` must make a call within one of the host's events."""
        self._core = host.core
        self._roster = roster
        self._scheduler = roster.scheduler
        self._later = later
        self._ids = host.ids
        # Results with several readers: their names in the core, and the copies that it knows.
        self._followed: dict[TaskState, tuple[str, set[str]]] = {}

    def allowed(self, ts: TaskState) -> frozenset[str] | None:
        """The working nodes that its restrictions name; none if it has no restrictions."""
        if not ts.worker_restrictions and not ts.host_restrictions:
            return None
        members = map(
            self._roster.by_address.get, dask_private.valid_addresses(self._scheduler, ts)
        )
        return frozenset(m.node.name for m in members if m is not None and m.node.in_service)

    def allows_more(self, ts: TaskState, task: Task) -> bool:
        """Whether its restrictions name a working node that they didn't when it was located."""
        return task.only is not None and not task.only.issuperset(self.allowed(ts) or ())

    def locate(self, ts: TaskState, task: Task) -> None:
        """Give the core's task its inputs and its bounds."""
        inputs: list[Input] = []
        sums: dict[tuple[str, ...], int] = {}
        for dependency in ts.dependencies:
            holders, size = self._holders(dependency), dependency.get_nbytes()
            if len(ts.dependencies) <= _MAX_FOLLOWED and len(dependency.waiters or ()) > 1:
                inputs.append(Input(holders, size, self._follow(dependency)))
            else:
                sums[holders] = sums.get(holders, 0) + size
        inputs += [Input(holders, size) for holders, size in sums.items()]
        total = sum(item.size for item in inputs)
        allowed = self.allowed(ts)
        if allowed and ts.loose_restrictions:
            # Most often the user knows of data there that Dask doesn't.
            inputs.append(Input(tuple(allowed), 2 * total + 1))
        else:
            task.only = allowed or None
            guess = total / self._scheduler.bandwidth + _ROUND_TRIP_SECONDS
            learned = self._core.estimates.kind(task.needs.kind).fetching
            task.patience = _FETCHES_WAITED * max(guess, *learned)
        task.inputs = tuple(inputs)

    def route(self, ts: TaskState, worker: WorkerState) -> Route:
        route = Route()
        for dependency in ts.dependencies:
            if not dependency.who_has or worker in dependency.who_has:
                continue
            levels = {held.address: self._level(worker, held) for held in dependency.who_has}
            level = min(levels.values())
            route.level = max(route.level, level)
            route.nearest[dependency.key] = tuple(at for at in levels if levels[at] == level)
            # Another task there may be fetching it already.
            if worker.needs_what.get(dependency, 0) <= (ts.processing_on is worker):
                route.fetched[level] += dependency.get_nbytes()
        return route

    def copied(self, ts: TaskState, worker: WorkerState, held: bool) -> None:
        member = self._roster.by_address.get(worker.address)
        if ts in self._followed and member is not None:
            self._note_copy(ts, member.node.name, held)

    def forget(self, ts: TaskState) -> None:
        """Its result is no longer anywhere."""
        if ts in self._followed:
            for node in list(self._followed[ts][1]):
                self._note_copy(ts, node, False)
            del self._followed[ts]

    def forget_all(self) -> None:
        for ts in list(self._followed):
            self.forget(ts)

    def _note_copy(self, ts: TaskState, node: str, held: bool) -> None:
        name, copies = self._followed[ts]
        (copies.add if held else copies.discard)(node)
        tell = self._core.add_copy if held else self._core.drop_copy
        self._later(lambda: tell(self._core.now, name, node))

    def _follow(self, ts: TaskState) -> str:
        if ts not in self._followed:
            self._followed[ts] = (f"{ts.key}#{next(self._ids)}", set())
        return self._followed[ts][0]

    def _holders(self, ts: TaskState) -> tuple[str, ...]:
        members = (self._roster.by_address.get(worker.address) for worker in ts.who_has or ())
        return tuple(sorted(member.node.name for member in members if member is not None))

    def _level(self, worker: WorkerState, holder: WorkerState) -> int:
        here, there = (self._roster.by_address.get(ws.address) for ws in (worker, holder))
        return REMOTE if here is None or there is None else here.node.level_to(there.node)
