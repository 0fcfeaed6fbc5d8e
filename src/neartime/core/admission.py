"""Whether a job's target can be promised, and what becomes of the job if not.

A job is promised its target if its own tail, and the wait for the work that goes before it, fit
with a margin. Short of that it is at risk, but keeps its lane for as long as the cluster copes.
A lane starts to shed such jobs once one would be late even with typical luck, and stops when
none has had to be shed for a while. Work of unknown length counts as nothing, so a guess never
sheds a job.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from neartime.core.accounts import USABLE_SHARE, Account
from neartime.core.backlog import Backlog, Claim
from neartime.core.durations import History, task_share, unit
from neartime.core.forecast import Forecast
from neartime.core.shares import lane_rank
from neartime.core.state import Job, Task
from neartime.model.outline import Step
from neartime.model.reasons import NO_TARGET, Promise, Verdict
from neartime.model.units import format_duration

if TYPE_CHECKING:
    from neartime.core.scheduler import Core

# Jobs of one lane share its slots, so later ones can stretch a wait to about twice the backlog
# that the job found. A lone task is not stretched.
_MARGIN: Final = 2.0
_LONE_TASK_MARGIN: Final = 1.4
_URGENT_MARGIN: Final = 1.1  # on the load that more urgent lanes have lately brought
_TAIL_MARGIN: Final = 1.3  # on a learned tail, when ranking a promised task
_FINISHED_PER_STARTED: Final = 3
# A job that would wait less than this share of its target is never shed for its own wait.
_SHORT_WAIT: Final = 0.1

_UNJUDGED: Final = Verdict(why="The policy makes no promises.")
_PROMISED: Final = Verdict("promised", "lane", "It fits beside the work that goes before it.")
_NO_WORKERS: Final = Verdict("at risk", "lane", "No node takes work yet.")
_UNKNOWN: Final = Verdict(
    "at risk", "lane", "Too few tasks of its kind have finished to tell how long they take."
)
_BLOCKED: Final = Verdict("at risk", "lane", "Every slot runs a task that can't be paused.")


class Admission:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.history = History()
        self.accounts: list[Account] = []  # the most urgent first
        self._impossible = Backlog()  # read by nothing; its jobs' tasks still teach their times

    def judge(self, job: Job) -> Verdict:
        if not job.has_targets:
            return NO_TARGET
        if not self.core.policy.honours_targets():
            return _UNJUDGED
        slots = self.core.cluster.slots
        limit = job.terms.limit
        own = self._account(lane_rank(limit))
        for account in self.accounts:
            account.age(self.core.now, slots)
        forecast = Forecast(job, self.history, max(slots, 1))
        verdict = self._verdict(job, limit, forecast, own) if slots else _NO_WORKERS
        self._book(job, verdict, forecast, own)
        return verdict

    def extend(self, claim: Claim, steps: tuple[Step, ...]) -> None:
        """Count more work of a job that has been judged."""
        for step in steps:
            claim.add(self.history.of(step.needs), step.tasks * step.needs.slots, unit(step.needs))

    def longest(self, task: Task, claim: Claim) -> float:
        """How long the task may take without its job being among those allowed to miss."""
        durations = self.history.of(task.needs)
        tail = durations.quantile(task_share(claim.target, task.job.size)) - durations.mean
        return unit(task.needs) * (durations.mean + _TAIL_MARGIN * tail)

    def ended(self, task: Task, claim: Claim, succeeded: bool) -> None:
        """A task that had started has left its worker."""
        claim.backlog.ended(task.slots, task.ran)
        if not succeeded:
            return
        durations = self.history.of(task.needs)
        claim.add(durations, -task.slots, unit(task.needs))
        before = durations.mean
        self.history.learn(task.needs, task.ran)
        if durations.mean != before:
            for account in self.accounts:
                account.promised.reprice(durations, durations.mean - before)
                account.at_risk.reprice(durations, durations.mean - before)

    def close(self, job: Job, claim: Claim) -> None:
        claim.release()
        missed = self.core.now - job.arrived > claim.target.seconds
        for account in self.accounts:
            # A job that was on time without a promise shows that the margin may be too wide.
            if claim.backlog is account.promised or (
                claim.backlog is account.at_risk and not missed
            ):
                account.learn(missed, claim.target.tail)

    def _verdict(self, job: Job, limit: float, forecast: Forecast, own: Account) -> Verdict:
        promise: Promise = "at risk"
        reason = ""
        if forecast.typical > limit:
            promise = "impossible"
            reason = (
                f"Even on an idle cluster it takes about {format_duration(forecast.typical)},"
                f" and its target is {format_duration(limit)}."
            )
            # Learned times may be out of date, and only tasks that run can correct them.
            if forecast.declared or forecast.work > limit * self.core.cluster.slots:
                return _turned_down(job, promise, reason)

        wait = self._wait(forecast, own)
        margin = own.caution * (_MARGIN if job.size > 1 else _LONE_TASK_MARGIN)
        # Sharing also stretches a job that could fill the cluster by itself.
        stretch = min(wait, forecast.work / self.core.cluster.slots) if job.size > 1 else 0.0
        fits = wait * margin + stretch <= forecast.spare
        if not fits and wait > _SHORT_WAIT * limit:
            reason = reason or (
                f"It would wait about {format_duration(wait)} for work that is as urgent or more,"
                f" and its target leaves {format_duration(max(forecast.spare, 0.0))} for waiting."
            )
            if wait + forecast.typical > limit or self.core.now < own.sheds_until:
                own.sheds_until = self.core.now + limit
                return _turned_down(job, promise, reason)
        if self._breaks_a_promise(forecast, own):
            reason = reason or "It would take slots that earlier promises need."
            return _turned_down(job, promise, reason)
        if reason:
            return Verdict(promise, "lane", reason)
        return self._doubt(job, forecast, own, fits) or _PROMISED

    def _doubt(self, job: Job, forecast: Forecast, own: Account, fits: bool) -> Verdict | None:
        """What stands in the way of a promise, though the cluster has room for the job."""
        if not forecast.known or not self._seen_enough(job, own):
            return _UNKNOWN
        if not fits:
            reason = (
                f"Its slowest task can make it take {format_duration(forecast.safe)} on an idle"
                f" cluster, which leaves too little time for waiting within {forecast.target}."
            )
            return Verdict("at risk", "lane", reason)
        return _BLOCKED if self._is_blocked(own) else None

    def _wait(self, forecast: Forecast, own: Account) -> float:
        """Seconds by which other work should delay the job."""
        slots = self.core.cluster.slots
        work, width = forecast.work, forecast.width
        for account in self.accounts:
            if account.rank <= own.rank:
                work += account.promised.left(self.core.now) + account.at_risk.left(self.core.now)
                width += account.promised.slots + account.at_risk.slots
        left_to_lane = max(
            slots - _URGENT_MARGIN * own.urgent_slots(), slots * (1.0 - USABLE_SHARE)
        )
        lane_width = forecast.width + own.promised.slots + own.at_risk.slots
        if width <= slots and lane_width <= left_to_lane:
            return 0.0
        return work / left_to_lane - forecast.work / slots

    def _breaks_a_promise(self, forecast: Forecast, own: Account) -> bool:
        cluster = self.core.cluster
        if forecast.work == 0.0 or forecast.width <= cluster.free:
            return False
        width = forecast.width
        for account in self.accounts:
            width += account.promised.slots + account.at_risk.slots
            if (
                account.rank > own.rank
                and width > cluster.slots
                and not account.can_yield(self.core.now, cluster.slots, forecast.work)
            ):
                return True
        return False

    def _seen_enough(self, job: Job, own: Account) -> bool:
        """The first tasks to finish are the short ones, so wait until they are the most."""
        started = own.promised.started + own.at_risk.started
        for step in job.outline:
            durations = self.history.of(step.needs)
            unfinished = own.at_risk.units.get(durations, 0.0)
            if step.needs.estimate == 0.0 and durations.count < _FINISHED_PER_STARTED * min(
                unfinished, started
            ):
                return False
        return True

    def _is_blocked(self, own: Account) -> bool:
        if self.core.cluster.free > 0:
            return False
        for lane in self.core.shares.lanes:
            if lane.held if lane.rank <= own.rank else self.core.pauses and lane.pausable:
                return False
        return True

    def _book(self, job: Job, verdict: Verdict, forecast: Forecast, own: Account) -> None:
        # Jobs shed for load teach nothing: of their tasks, only the short ones get to finish.
        if verdict.treatment == "lane" or verdict.promise == "impossible":
            self._claim(job, verdict, forecast, own)
        if verdict.promise == "impossible" and verdict.treatment != "lane":
            return
        # Shed jobs count as load too, or looser lanes would never give back the room they took.
        own.offered += forecast.work
        for account in self.accounts:
            if account.rank > own.rank:
                account.urgent_work += forecast.work
                account.urgent_jobs += 1
                if verdict.treatment == "lane":
                    account.pushed_back += forecast.work

    def _claim(self, job: Job, verdict: Verdict, forecast: Forecast, own: Account) -> None:
        backlog = own.at_risk if verdict.treatment == "lane" else self._impossible
        if verdict.promise == "promised":
            backlog = own.promised
            job.promised = True
            tail = max(0.0, forecast.safe - forecast.typical)
            own.promise(self.core.now + forecast.target.seconds, tail)
        job.claim = Claim(backlog, forecast.target)
        self.extend(job.claim, job.outline)

    def _account(self, rank: int) -> Account:
        position = 0
        for account in self.accounts:
            if account.rank == rank:
                return account
            position += account.rank < rank
        new = Account(rank, self.core.now)
        for urgent in self.accounts[:position]:
            age = self.core.now - urgent.opened
            new.urgent_work += urgent.offered * new.memory / max(age, new.memory)
            new.unseen = min(new.unseen, max(0.0, 1.0 - age / new.memory))
        self.accounts.insert(position, new)
        return new


def _turned_down(job: Job, promise: Promise, reason: str) -> Verdict:
    overload = job.terms.overload
    if overload == "keep":
        return Verdict(promise, "lane", reason)
    return Verdict(promise, "refused" if overload == "refuse" else "best-effort", reason)
