"""The slots of tasks that Dask placed itself, as stand-ins that urgent work can borrow from."""

from collections import Counter, defaultdict

from distributed.scheduler import TaskState

from neartime.core.driver import Driver
from neartime.core.state import ENDED, NEVER, Job, Task
from neartime.live.scheduler.host import Host
from neartime.live.scheduler.roster import Roster
from neartime.model.runlog import CANCELLED
from neartime.model.targets import Terms
from neartime.model.work import Needs

_Demand = tuple[tuple[str, float], ...]  # of Dask's resources


class Seats:
    def __init__(self, host: Host, roster: Roster, driver: Driver) -> None:
        self._host = host
        self._roster = roster
        self._job = Job(next(host.ids), "dask", Terms(owner="dask"), 0, host.now())
        self._driver = driver
        self._demands: defaultdict[str, Counter[_Demand]] = defaultdict(Counter)  # by address
        self._firm: Counter[str] = Counter()  # tasks that must have no thread beside them
        self._seats: defaultdict[str, list[Task]] = defaultdict(list)
        self._changed: set[str] = set()
        self._is_open = False

    def count(self, address: str, ts: TaskState, lends: bool, change: int) -> None:
        """Dask has given the worker a task, or with -1, is done with it there."""
        demand = tuple(sorted((ts.resource_restrictions or {}).items()))
        self._demands[address][demand] += change
        self._firm[address] += 0 if lends else change
        self._changed.add(address)

    def update(self) -> None:
        """Call it within an event."""
        core = self._host.core
        for address in self._changed:
            seats = [seat for seat in self._seats.pop(address, ()) if seat.state != ENDED]
            wanted = self._slots_taken(address)
            while len(seats) < wanted:
                seats.append(self._take_seat(address))
            while len(seats) > wanted:
                core.finish(core.now, seats.pop(), CANCELLED)
            if seats:
                self._seats[address] = seats
            elif not self._demands[address].total():
                del self._demands[address], self._firm[address]
        self._changed.clear()
        if self._is_open and not self._seats:
            self._is_open = False
            self._host.close_job(self._job)

    def _slots_taken(self, address: str) -> int:
        member = self._roster.by_address.get(address)
        worker = self._roster.scheduler.workers.get(address)
        if member is None or worker is None:
            return 0
        taken = 0
        for demand, tasks in self._demands[address].items():
            # The rest wait on the worker for a resource, and hold no thread.
            fits = [worker.resources.get(name, 0) // amount for name, amount in demand if amount]
            taken += int(min([tasks, *fits]))
        return min(taken, member.node.slots or 1)

    def _take_seat(self, address: str) -> Task:
        if not self._is_open:
            self._is_open = True
            self._host.open_job(self._job, self._driver)
        core, needs = self._host.core, Needs("dask", pausable=not self._firm[address])
        seat = Task(next(self._host.ids), self._job, "own", 0, needs, (), core.now, NEVER)
        seat.lends = True
        core.occupy(core.now, self._roster.by_address[address].node.name, seat)
        return seat
