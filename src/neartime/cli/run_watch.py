"""Submitting a run's jobs at their times, and following them to the end."""

import asyncio
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from queue import Empty, SimpleQueue

from neartime.cli.run_output import OrderedOutput
from neartime.cli.run_progress import Progress, Tally
from neartime.cli.signals import on_signals
from neartime.formats.hostlist import fold_hosts
from neartime.jobs.records import JobRun
from neartime.live.commands.job import CommandJob, Listener, TaskEnd, remove_printed
from neartime.live.commands.plan import JobPlan, Positions
from neartime.live.session import Session
from neartime.live.submission import Submission
from neartime.model.reasons import Verdict
from neartime.model.runlog import CANCELLED, DONE
from neartime.model.targets import Terms
from neartime.report.explain import verdict_text
from neartime.report.words import count
from neartime.service.resuming import RecordedRun

_LONGEST_WAIT_SECONDS = 0.5  # so that news of the cluster is told promptly


class Watch:
    def __init__(
        self,
        session: Session,
        plans: Sequence[JobPlan],
        output: OrderedOutput,
        spool: Path,
        force: bool,
        record: RecordedRun | None = None,
    ) -> None:
        self.tally = Tally(sum(plan.size for plan in plans))
        self.progress = Progress(self.tally, output)
        self.output = output
        self.record = record
        self.news: SimpleQueue[str] = SimpleQueue()  # a line to say, or nothing but a wake-up
        self.interrupted = False
        self.promised: set[Terms] = set()
        self._session = session
        firsts = accumulate((plan.size for plan in plans), initial=0)
        done = record.journals if record else {}
        self._jobs = [
            CommandJob(session, plan, spool, _JobListener(self, plan, first), force, done.get(plan))
            for plan, first in zip(plans, firsts, strict=False)
        ]
        if earlier := sum(map(len, done.values())):
            self.news.put(f"resuming a run in which {count(earlier, 'task')} had succeeded")
        self._submitted: dict[CommandJob, Submission] = {}
        self._unended: set[Submission] = set()
        self._warnings_told = 0
        self._nodes = session.nodes

    @property
    def runs(self) -> list[tuple[CommandJob, JobRun]]:
        return [(job, each.job) for job, each in self._submitted.items() if each.job is not None]

    @property
    def errors(self) -> list[BaseException]:
        """What ended a job from outside, such as the loss of the scheduler."""
        errors = (submission.ended.exception() for submission in self._submitted.values())
        return [error for error in errors if error is not None]

    @property
    def succeeded(self) -> bool:
        return sum(run.outcome == DONE for _, run in self.runs) == len(self._jobs)

    def follow(self) -> None:
        """Returns when every job has ended, or been cancelled by a signal, and is written out."""
        submitting = self._session.spawn(self._submit_in_time())
        submitting.add_done_callback(lambda _: self.news.put(""))
        with on_signals(self._interrupt):
            while not self.interrupted and (not submitting.done() or self._unended):
                self._attend()
            if self.interrupted:
                submitting.cancel()
            else:
                submitting.result()
                for job in self._jobs:
                    job.wait_for_cleanup()
            if self.record:
                self.record.keep_lessons()
            self._session.close()
            self.output.write(self.progress.clear, skip_gaps=True)
            while not self.news.empty():
                self._attend()
        self.progress.make_room()

    def _attend(self) -> None:
        session = self._session
        try:
            wait = min(max(0.0, self.progress.due - session.now()), _LONGEST_WAIT_SECONDS)
            if line := self.news.get(timeout=wait):
                self.progress.say(f"neartime: {line}")
        except Empty:
            pass
        for warning in session.warnings[self._warnings_told :]:
            self.progress.say(f"neartime: {warning}")
            self._warnings_told += 1
        self._tell_of_nodes()
        self.output.write(self.progress.clear)
        self.progress.show(session.now(), sum(each.running for each in list(self._unended)))

    def _tell_of_nodes(self) -> None:
        before, self._nodes = self._nodes, self._session.nodes
        if before is not self._nodes and (left := before.keys() - self._nodes.keys()):
            names = ", ".join(fold_hosts(sorted(left)))
            waiting = "" if self._nodes else "; no worker is left, so waiting for one"
            self.progress.say(f"neartime: {names} left the cluster or fell silent{waiting}")

    async def _submit_in_time(self) -> None:
        began = self._session.now()  # or a slow listing of inputs would bunch the first jobs up
        for job in sorted(self._jobs, key=lambda job: job.plan.request.table.at):
            if (wait := began + job.plan.request.table.at - self._session.now()) > 0:
                await asyncio.sleep(wait)
            if not self.interrupted:
                self._track(job, job.submit())

    def _track(self, job: CommandJob, submission: Submission) -> None:
        def ended(_: object) -> None:
            self._unended.discard(submission)
            self.news.put("")

        self._submitted[job] = submission
        self._unended.add(submission)
        submission.ended.add_done_callback(ended)

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True
        # At once, because this thread may be stuck writing to a pipe.
        for submission in list(self._unended):
            self._session.cancel(submission)
        self.news.put("")


class _JobListener(Listener):
    def __init__(self, watch: Watch, plan: JobPlan, first: int) -> None:
        self._watch = watch
        self._plan = plan
        self._positions = Positions(plan.sizes, first)

    def judged(self, verdict: Verdict) -> None:
        terms, promised = self._plan.request.terms, self._watch.promised
        # Good news is told once for each class.
        if verdict.promise == "none" or (verdict.promise == "promised" and terms in promised):
            return
        if verdict.promise == "promised":
            promised.add(terms)
        self._watch.news.put(f"{self._plan.name}: {verdict_text(verdict)}")

    def task_ended(self, end: TaskEnd) -> None:
        watch, position = self._watch, self._positions.of((end.stage, end.index))
        if watch.record:
            watch.record.task_ended(self._plan, end)
        watch.tally.add(position, self._plan, end)
        if end.outcome == CANCELLED:  # what it printed is not whole
            remove_printed(end)
            end.stdout = end.stderr = b""
            if watch.interrupted:  # there may be a million, and gaps are passed over then
                return
        if watch.output.add(position, end.stdout, end.stderr):
            watch.news.put("")
