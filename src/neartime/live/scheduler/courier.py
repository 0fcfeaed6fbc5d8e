"""The driver of sessions' own jobs: it turns each start into a Dask task, and reports the ends."""

import secrets
from typing import Final, cast

from neartime.core.driver import Driver
from neartime.core.state import ENDED, RUNNING, Task, Worker
from neartime.live import dask_private, messages
from neartime.live.scheduler import bundles
from neartime.live.scheduler.host import Host
from neartime.live.scheduler.records import Errand, GuestJob, Stage, Trip
from neartime.live.scheduler.roster import Roster
from neartime.live.worker.plugin import carry
from neartime.model.reasons import MAX_STORIES, Reason
from neartime.model.runlog import CANCELLED, DONE, LOST, PAUSED

_BUNDLED: Final = "Its tasks are so short that it took over the slot of the one before it."


class Courier(Driver):
    """Call it within the host's events."""

    def __init__(self, host: Host, roster: Roster, bundles_by_locality: bool) -> None:
        self._host = host
        self._core = host.core
        self._roster = roster
        self._by_locality = bundles_by_locality
        self._errands: dict[int, Errand] = {}  # by the id of the core's task
        self._trips: dict[int, Trip] = {}
        self._token = secrets.token_hex(8)

    # What sessions ask.

    def submit(self, attempts: list[tuple[Stage, messages.Ready]]) -> None:
        tasks = []
        for stage, ready in attempts:
            errand = Errand(stage, ready, self._make_task(stage, ready))
            self._errands[errand.task.id] = stage.job.guest.errands[ready.attempt] = errand
            stage.job.errands += 1
            bundles.line_up(errand, self._by_locality)
            tasks.append(errand.task)
        self._core.submit(self._core.now, tasks)

    def cancel(self, errand: Errand) -> None:
        errand.cancelled = True
        trip = errand.trip
        if trip is not None and len(trip.errands) > 1:
            # Only the node knows how far the bundle has got, and it reports within moments.
            self._roster.send(trip.member, messages.Cut(trip.id))
        else:
            self._core.cancel(self._core.now, errand.task)

    def close_job(self, job: GuestJob) -> None:
        """Now, or when its last errand has ended."""
        job.closing = True
        if job.errands == 0 and job.id in job.guest.jobs:
            del job.guest.jobs[job.id]
            self._host.close_job(job.job)
            for stage in job.stages.values():
                stage.lines.clear()
                for member in stage.known_to:
                    self._roster.send(member, messages.Forget(stage.id))
            job.stages.clear()

    def trip_of(self, task: Task) -> Trip | None:
        return self._trips.get(task.id)

    # What workers report.

    def take_report(self, report: messages.Report) -> None:
        trip = self._trips.get(report.trip)
        if trip is None:
            return
        stage = trip.stage
        if report.peak_memory or any(report.fetched):
            used = messages.Used(stage.job.id, stage.name, report.fetched, report.peak_memory)
            stage.job.guest.send(used)
        seconds = [finished.seconds for finished in report.finished]
        for own in seconds:
            bundles.learn(stage, own)
        if report.running_for is not None:
            seconds.append(report.running_for)
        if len(trip.errands) > 1:
            self._unbundle(trip, report.finished, seconds)
        if report.running_for is None:
            last = report.finished[-1]
            trip.value = last.value
            self._core.finish(self._core.now, trip.seat, last.outcome, last.fetch, last.cause)
        elif trip.errands[0].cancelled:
            self._core.cancel(self._core.now, trip.seat)

    def lose_all(self, cause: str) -> None:
        """Dask has dropped every task."""
        for trip in list(self._trips.values()):
            self._core.finish(self._core.now, trip.seat, LOST, 0.0, cause)

    def forget_all(self) -> None:
        keys = [trip.key for trip in self._trips.values() if trip.key]
        dask_private.forget(self._roster.scheduler, keys)

    # What the core asks.

    def start(self, task: Task) -> None:
        errand = self._errands[task.id]
        member = self._roster.by_name[cast(Worker, task.worker).name]
        errand.trip = self._trips[task.id] = trip = Trip(task.id, member, errand)
        self._host.later(self._dispatch, trip)

    def pause(self, task: Task) -> None:
        self._order(task, messages.Pause(task.id))

    def resume(self, task: Task) -> None:
        self._order(task, messages.Resume(task.id))
        self._announce(self._trips[task.id])

    def stop(self, task: Task) -> None:
        self._order(task, messages.Stop(task.id))

    def record(self, task: Task, outcome: int, start: float, end: float, fetch: float) -> None:
        trip = self._trips[task.id]
        start = max(start, trip.shared_out_to)
        if outcome != PAUSED:
            trip.last_row = (start, end, fetch)
        elif len(trip.errands) > 1:
            trip.paused_rows.append((start, end))
        else:
            self._send_paused(trip, trip.errands[0], [(start, end)])

    def ended(self, task: Task, outcome: int, cause: str) -> None:
        errand = self._errands.pop(task.id)
        trip = self._trips.pop(task.id, None)
        if trip is None:
            self._end(errand, outcome, cause, None, None, task.story)
            return
        if trip.key and trip.value is None:
            self._roster.send(trip.member, messages.Stop(trip.id))  # a silent node may yet hear
            self._host.later(dask_private.forget, self._roster.scheduler, [trip.key])
        start, end, fetch = trip.last_row
        # Several are left only if the node vanished, and then any of them may have run.
        for errand in trip.errands:
            self._send_paused(trip, errand, trip.paused_rows)
            last = self._stretch(trip, errand, outcome, start, end, fetch)
            self._end(errand, outcome, cause, last, trip.value, task.story)
            trip.paused_rows, start = [], end

    def _make_task(self, stage: Stage, ready: messages.Ready) -> Task:
        origin = stage.job.guest.origin
        arrived = min(origin + ready.arrived, self._core.now)
        task = Task(
            next(self._host.ids), stage.job.job, stage.name, ready.index, stage.needs,
            ready.inputs, arrived, origin + ready.due,
        )  # fmt: skip
        task.avoid = ready.avoid
        return task

    def _dispatch(self, trip: Trip) -> None:
        seat, stage, member = trip.seat, trip.stage, trip.member
        if seat.state == ENDED:
            return
        seconds = 0.0
        if seat.state == RUNNING and not seat.stopping:
            seconds = bundles.fill(trip, self._core)
        for errand in trip.errands[1:]:
            del self._errands[errand.task.id]
        if member not in stage.known_to:
            stage.known_to.add(member)
            self._roster.send(member, messages.Learn(stage.id, stage.work))
        self._roster.send(member, messages.Expect(trip.id, stage.id, seat.slots, seconds))
        trip.key = f"neartime-{self._token}{trip.id:016x}"
        load = (trip.id, [errand.ready.item for errand in trip.errands])
        dask_private.run_on(self._roster.scheduler, member.address, trip.key, carry, load)
        self._announce(trip)

    def _announce(self, trip: Trip) -> None:
        if len(trip.errands) == 1:
            guest, seat, node = trip.stage.job.guest, trip.seat, trip.member.node.name
            at = max(seat.since, trip.shared_out_to) - guest.origin
            guest.send(messages.Started(trip.errands[0].ready.attempt, node, seat.level, at))

    def _order(self, task: Task, message: messages.ToWorker) -> None:
        # Deferred like the start, which it must not overtake.
        self._host.later(self._roster.send, self._trips[task.id].member, message)

    def _unbundle(
        self, trip: Trip, finished: list[messages.Finished], seconds: list[float]
    ) -> None:
        """End all but the last errand that began, which keeps the seat. The rest wait again."""
        seat, now = trip.seat, self._core.now
        begun, unbegun = trip.errands[: len(seconds)], trip.errands[len(seconds) :]
        rows = trip.paused_rows + ([(seat.since, now)] if seat.state == RUNNING else [])
        *shares, last_share = bundles.share_out(rows, seconds)
        story = seat.story
        bundled = [Reason(now, "bundled", _BUNDLED, {"worker": trip.member.node.name})]
        for errand, result, pieces in zip(begun, finished, shares, strict=False):
            start, end = pieces.pop()
            own = end - start
            if pieces:
                self._send_paused(trip, errand, pieces)
                own += sum(end - start for start, end in pieces)
            self._core.pass_slot(seat, own, result.outcome == DONE)
            last = self._stretch(trip, errand, result.outcome, start, end, result.fetch)
            self._end(errand, result.outcome, result.cause, last, result.value, story)
            story = bundled

        heir = self._errands[seat.id] = begun[-1]
        heir.task, seat.index, seat.story = seat, heir.ready.index, list(story or ())
        trip.errands, trip.paused_rows = [heir], []
        trip.shared_out_to = last_share[0][0]
        self._send_paused(trip, heir, last_share[:-1] if seat.state == RUNNING else last_share)
        if seat.state == RUNNING and len(finished) < len(seconds):
            self._announce(trip)
        self._give_back(unbegun)

    def _give_back(self, errands: list[Errand]) -> None:
        tasks = []
        for errand in reversed(errands):
            errand.trip = None
            if errand.cancelled:
                self._end(errand, CANCELLED, "", None, None, None)
                continue
            errand.task = self._make_task(errand.stage, errand.ready)
            self._errands[errand.task.id] = errand
            bundles.line_up(errand, self._by_locality, first=True)
            tasks.append(errand.task)
        self._core.submit(self._core.now, tasks[::-1])

    def _stretch(
        self, trip: Trip, errand: Errand, outcome: int, start: float, end: float, fetch: float
    ) -> messages.Stretch:
        origin = errand.stage.job.guest.origin
        return messages.Stretch(
            errand.ready.attempt, trip.member.node.name, trip.seat.level, outcome,
            start - origin, end - origin, fetch,
        )  # fmt: skip

    def _send_paused(self, trip: Trip, errand: Errand, rows: list[tuple[float, float]]) -> None:
        for start, end in rows:
            errand.stage.job.guest.send(self._stretch(trip, errand, PAUSED, start, end, 0.0))

    def _end(
        self,
        errand: Errand,
        outcome: int,
        cause: str,
        last: messages.Stretch | None,
        value: bytes | None,
        story: list[Reason] | None,
    ) -> None:
        job, ready = errand.stage.job, errand.ready
        if outcome == DONE and ready.index >= MAX_STORIES:
            story = None
        del job.guest.errands[ready.attempt]
        job.guest.send(messages.Ended(ready.attempt, outcome, cause, last, value, story))
        # It may linger in a line, and a cycle would keep it until the next full collection.
        errand.trip, ready.item = None, b""
        job.errands -= 1
        if job.closing and job.errands == 0:
            self._host.later(self.close_job, job)
