"""The default policy's reactions: to an arrival, to a level opening, and to a freed slot."""

from typing import Final

from neartime.core.policy import Policy
from neartime.core.scheduler import Core
from neartime.core.state import NEVER, Lane, Place, Task, Worker
from neartime.core.turns import LONGEST_PAUSE_SECONDS, TURN_SHARE
from neartime.model.levels import LEVEL_NAMES, REMOTE
from neartime.model.reasons import Fact, Reason
from neartime.policies.default.choice import PRICE_WORTH, Chooser, queue_key
from neartime.policies.default.fairness import fair_order, note_share
from neartime.policies.default.holds import Holds
from neartime.policies.default.patience import opening_time
from neartime.policies.default.pausing import Eviction, eviction_among, eviction_in, eviction_on
from neartime.policies.default.prices import Shadows
from neartime.policies.default.queues import LaneQueues, Ticket
from neartime.policies.default.urgency import outranks, urgency
from neartime.policies.default.waits import why_waiting

_IDLE_TRIED: Final = 4
_DUTY_WEIGHT: Final = 3.0

_WHY: Final = {
    "idle-holder": "A node with its data had a free slot.",
    "idle": "A slot was free, and no node was nearer to its data than another.",
    "level-opened": "Waiting longer for a nearer slot would have cost more than the distance.",
    "freed": "A slot came free, and it had the best claim by urgency, share and distance.",
    "paused-other": "No slot near its data was free, so less urgent work was paused for it.",
    "borrowed": "No slot near its data was free, so it got a thread beside less urgent work.",
    "held": "The node had been emptied for it.",
    "least-share": "More urgent work had filled the cluster for long, so it was given a turn.",
}


class _SecondLook:
    """A task that passed up the idle workers of some places, for now."""

    def __init__(self, ticket: Ticket, places: list[Place]) -> None:
        self.ticket = ticket
        self.places = places


class Neartime(Policy):
    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.lanes: list[LaneQueues] = []  # the most urgent first
        self.tickets: dict[Task, Ticket] = {}
        self.holds = Holds(core)
        self.chooser = Chooser(core, self.holds)

    def takes(self, task: Task) -> bool:
        return True

    def honours_targets(self) -> bool:
        return True

    def in_turn(self, waiting: list[Task]) -> list[Task]:
        return fair_order(waiting)

    def arrived(self, task: Task) -> None:
        queues = self._queues(task.job.lane)
        queues.arrived_at = self.core.now
        shadows = queues.shadows
        shadows.observe(task)
        shadows.drain(self.core.now)
        if not task.homes:
            self._open_levels(self._enqueue(task, queues, 1.0, 0.0))
            return
        worker = self._freest(task, task.homes, queues, len(task.homes), None)
        backlog = shadows.lowest_backlog(task.homes)
        price = shadows.charge(task)
        if worker is not None:
            self._start(task, worker, "idle-holder", None)
            return
        if task.job.limit < NEVER and self._evict(
            task, eviction_among(self.core, task, task.homes)
        ):
            return
        ticket = self._enqueue(task, queues, price, backlog)
        # Even a level that is open at once waits for the rest of this batch of arrivals, so that
        # idle workers get their own tasks first.
        self._await_next_level(ticket)

    def freed(self, worker: Worker) -> None:
        core = self.core
        while worker.free > 0:
            held = self.holds.held.get(worker.index) if self.holds.held else None
            if held is not None and held.task.fits(worker):
                self._start(held.task, worker, "held", held)
                continue
            ticket = self._most_urgent(worker)
            paused = _next_to_resume(worker, core.now) if worker.paused else None
            if paused is not None and (
                ticket is None or not outranks(ticket.task, paused, core.now)
            ):
                if paused.slots > worker.free:
                    return
                core.resume(paused)
            elif ticket is None:
                return
            elif not ticket.task.fits(worker):
                if not self._evict(ticket.task, eviction_on(core, ticket.task, worker)):
                    return
            elif ticket.task.job.limit == NEVER or not self._serve_starved(ticket.task, worker):
                self._start(ticket.task, worker, "freed", ticket)

    def woken(self, token: object) -> None:
        if isinstance(token, Ticket):
            if token.waiting:
                self._open_levels(token)
        elif isinstance(token, _SecondLook):
            if token.ticket.waiting:
                self._take_idle(token.ticket, token.places)
        elif isinstance(token, Worker):
            self.core.refill(token)

    def finished(self, task: Task) -> None:
        self._queues(task.job.lane).shadows.observe(task)
        note_share(task.job, self.core.now, task.slots)

    def withdrawn(self, task: Task) -> None:
        self._dequeue(self.tickets[task])

    def moved(self, task: Task, worker: Worker) -> None:
        ticket = self.tickets[task]
        ticket.group.queues.workers[worker.index].join(ticket)
        if self.chooser.may_start(task, worker):
            self.core.wake_at(self.core.now, worker)

    def why_waiting(self, task: Task) -> Reason:
        return why_waiting(self.tickets[task], self.chooser)

    def _queues(self, lane: Lane) -> LaneQueues:
        position = 0
        for queues in self.lanes:
            if queues.lane is lane:
                return queues
            if queues.lane.rank < lane.rank:
                position += 1
        self.lanes.insert(position, LaneQueues(lane, self.core.cluster, self.core.now))
        return self.lanes[position]

    def _enqueue(self, task: Task, queues: LaneQueues, price: float, backlog: float) -> Ticket:
        ticket = self.tickets[task] = Ticket(task, queues.group_of(task), price, backlog)
        ticket.stamp = queue_key(task, price, queues.shadows.unit)
        ticket.key = ticket.stamp if task.order < 0 else -task.priority
        if queues.waiting == 0:
            queues.served_at = self.core.now
            queues.credit = 0.0
        queues.enter(ticket)
        self.holds.entered(ticket)
        return ticket

    def _dequeue(self, ticket: Ticket) -> None:
        del self.tickets[ticket.task]
        ticket.group.queues.leave(ticket)
        self.holds.left(ticket)

    def _await_next_level(self, ticket: Ticket) -> None:
        # A nearer level opens no later than a farther one.
        ticket.opens_at = NEVER
        for place in ticket.homes[0].places:
            if ticket.opened < place.level <= ticket.task.reach and ticket.opens_at > self.core.now:
                opens_at = opening_time(self.core, ticket, place.level, 0.0)
                ticket.opens_at = min(ticket.opens_at, max(opens_at, self.core.now))
        if ticket.opens_at < NEVER:
            self.core.wake_at(ticket.opens_at, ticket)

    def _open_levels(self, ticket: Ticket) -> None:
        """Open the next level: take an idle slot there, or make one, or else join its lines."""
        task = ticket.task
        places = self._next_places(ticket)
        if self._take_idle(ticket, places):
            return
        for place in places:
            if task.job.limit < NEVER and self._evict(task, eviction_in(self.core, task, place)):
                return
        for place in places:
            ticket.group.queues.places[place.index].join(ticket)
        if ticket.homes:
            self._await_next_level(ticket)

    def _take_idle(self, ticket: Ticket, places: list[Place]) -> bool:
        task = ticket.task
        queues = ticket.group.queues
        queues.shadows.drain(self.core.now)
        worker: Worker | None = None
        for place in places:
            worker = self._freest(task, place.idle, queues, _IDLE_TRIED, worker)
        if worker is None:
            return False
        opens = self.chooser.worth_it_at(ticket, worker, places[0].level)
        if opens > self.core.now:
            self.core.wake_at(opens, _SecondLook(ticket, places))
            return False
        self._start(task, worker, "level-opened" if task.holders else "idle", ticket)
        return True

    def _next_places(self, ticket: Ticket) -> list[Place]:
        places: list[Place] = []
        if not ticket.homes:
            ticket.opened = REMOTE
            places.append(self.core.cluster.everywhere)
        while not places and ticket.opened < ticket.task.reach:
            ticket.opened += 1
            for home in ticket.homes:
                for place in home.places:
                    if place.level == ticket.opened and place not in places:
                        places.append(place)
        return places

    def _freest(
        self, task: Task, workers: list[Worker], queues: LaneQueues, tries: int, best: Worker | None
    ) -> Worker | None:
        """Of the first few that have room, the one that other tasks are least likely to need."""
        best_load = NEVER if best is None else _load(task, best, queues.shadows)
        position = len(workers) - 1
        while position >= 0 and tries > 0:
            worker = workers[position]
            position -= 1
            if worker.free > 0 and self.chooser.may_start(task, worker):
                tries -= 1
                load = _load(task, worker, queues.shadows)
                if load <= best_load:
                    best, best_load = worker, load
        return best

    def _most_urgent(self, worker: Worker) -> Ticket | None:
        now = self.core.now
        best_effort = self.core.shares.best_effort
        best: Ticket | None = None
        for queues in self.lanes:
            if queues.waiting == 0 or (best is not None and queues.lane is best_effort):
                continue
            ticket = self.chooser.choose(queues, worker)
            if ticket is not None and (
                best is None or urgency(ticket.task, now) < urgency(best.task, now)
            ):
                best = ticket
        return best

    def _serve_starved(self, urgent: Task, worker: Worker) -> bool:
        """Credit the lanes that `urgent` is about to pass, and start a task of one that is due."""
        now = self.core.now
        for queues in self.lanes:
            if queues.waiting == 0 or queues.lane.rank <= urgent.job.lane.rank:
                continue
            if now - queues.served_at < LONGEST_PAUSE_SECONDS or worker.paused:
                continue
            if len(queues.lane.pausable) > TURN_SHARE * self.core.cluster.slots:
                continue
            ticket = self.chooser.choose(queues, worker)
            if ticket is None or not ticket.task.fits(worker):
                continue
            task = ticket.task
            turn = max(urgent.estimate(), LONGEST_PAUSE_SECONDS) * TURN_SHARE
            cost = task.slots * (min(turn, task.estimate()) if task.pausable else task.estimate())
            if queues.credit < cost:
                queues.credit += TURN_SHARE * urgent.estimate() * urgent.slots
                continue
            queues.credit -= cost
            self._start(task, worker, "least-share", ticket)
            self.core.turns.protect(task, turn)
            return True
        return False

    def _evict(self, task: Task, eviction: Eviction | None) -> bool:
        if eviction is None or self.holds.bars(task, eviction.worker):
            return False
        code = "borrowed"
        for victim in eviction.victims:
            self.core.pause(victim, task)
            code = code if victim.lends else "paused-other"
        self._start(task, eviction.worker, code, self.tickets.get(task))
        if eviction.worker.free > 0:
            self.core.wake_at(self.core.now, eviction.worker)
        return True

    def _start(self, task: Task, worker: Worker, code: str, ticket: Ticket | None) -> None:
        queues = self._queues(task.job.lane)
        queues.workers[worker.index].started_at = self.core.now
        if code != "least-share":
            queues.served_at = self.core.now
        if ticket is not None:
            self._dequeue(ticket)
        if self.core.explains:
            self.core.start(task, worker, code, _WHY[code], _facts(ticket))
        else:
            self.core.start(task, worker)
        task.job.served_at = self.core.now
        note_share(task.job, self.core.now, 0)
        self.holds.started(task)


def _load(task: Task, worker: Worker, shadows: Shadows) -> float:
    load = (
        shadows.backlog(worker) + _DUTY_WEIGHT * shadows.duty(worker) - worker.free / worker.slots
    )
    if task.parts is None and task.only is None:
        return load
    # With several inputs, workers at one level differ in how much they would fetch.
    return load + PRICE_WORTH * task.slowdown_at(worker)


def _next_to_resume(worker: Worker, now: float) -> Task | None:
    best: Task | None = None
    for task in worker.paused:
        if not task.stopping and (best is None or urgency(task, now) < urgency(best, now)):
            best = task
    return best


def _facts(ticket: Ticket | None) -> dict[str, Fact] | None:
    if ticket is None or not ticket.homes:
        return None
    return {
        "price": ticket.price,
        "waiting_at_holder": ticket.ahead,
        "open_level": LEVEL_NAMES[ticket.opened],
    }
