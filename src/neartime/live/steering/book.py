"""Which job each Dask task belongs to, and when jobs open and close."""

from collections.abc import Iterable
from itertools import count

from distributed.scheduler import TaskState
from msgspec.structs import replace

from neartime.core.driver import Driver
from neartime.core.state import Job
from neartime.formats.config.load import declared_class
from neartime.jobs.budgets import time_steps
from neartime.live.scheduler.host import Host
from neartime.live.steering.graphs import UNFINISHED_STATES, Entry, GraphJob, upstream
from neartime.live.steering.labels import Label
from neartime.live.steering.metrics import Metrics
from neartime.live.steering.news import Closed, Opened, Subscriber
from neartime.model.errors import InputError
from neartime.model.runlog import CANCELLED, OUTCOME_NAMES, REFUSED
from neartime.model.targets import BEST_EFFORT, Terms


class _Block:
    """Dask takes graphs in concurrently, so the block's end may overtake them."""

    def __init__(self) -> None:
        self.job: GraphJob | None = None
        self.graphs_seen = 0
        self.graphs: int | None = None  # known once it has ended


class Book:
    """Call it within the host's events."""

    def __init__(self, host: Host, driver: Driver, metrics: Metrics) -> None:
        self.classes: dict[str, Terms] = {}  # for clients that bring none of that name
        self.subscribers: dict[str, Subscriber] = {}  # by client
        self.entries: dict[TaskState, Entry] = {}
        self.jobs: dict[int, GraphJob] = {}
        self._host = host
        self._driver = driver
        self._metrics = metrics
        self._blocks: dict[tuple[str, str], _Block] = {}  # by client and id
        self._maybe_over: set[GraphJob] = set()
        self._numbers = count(1)
        self._positions = count()

    def add_graph(self, client: str, label: Label, outputs: list[TaskState]) -> list[TaskState]:
        """Returns the tasks that it took over from less urgent jobs."""
        block = self._block(client, label.block) if label.block else _Block()
        job = block.job or self._make_job(client, label)
        limit = job.job.terms.limit

        def wanted(ts: TaskState) -> bool:
            entry = self.entries.get(ts)
            if entry is None:
                return ts.state in UNFINISHED_STATES
            return limit < entry.job.job.terms.limit and ts.state != "processing"

        tasks = upstream(outputs, wanted)
        taken = [ts for ts in tasks if ts in self.entries]
        if tasks:
            block.job, job.in_block = job, bool(label.block)
            self._add(job, tasks)
        return taken

    def add_strays(self, strays: Iterable[TaskState]) -> None:
        """Tasks from before the steering, and those whose lost results are being made again."""

        def wanted(ts: TaskState) -> bool:
            return ts not in self.entries and ts.state in UNFINISHED_STATES

        strays = list(filter(wanted, strays))
        for ts in strays:
            jobs = [self.entries[waiter].job for waiter in self.entries.keys() & (ts.waiters or ())]
            if jobs and wanted(ts):
                self._add(min(jobs, key=lambda job: job.job.limit), upstream([ts], wanted))
        if rest := upstream(strays, wanted):
            self._add(self._make_job("", Label()), rest)

    def count_graph(self, client: str, label: Label) -> None:
        """Dask has taken in a graph of a block, or failed to."""
        self._block(client, label.block).graphs_seen += 1
        self._end_if_whole(client, label.block)

    def end_block(self, client: str, id: str, graphs: int) -> None:
        self._block(client, id).graphs = graphs
        self._end_if_whole(client, id)

    def end_blocks_of(self, client: str) -> None:
        for key in [key for key in self._blocks if key[0] == client]:
            self.end_block(*key, 0)

    def abandon(self) -> None:
        for ts in list(self.entries):
            self.settle(ts, CANCELLED)
        for key in list(self._blocks):
            self.end_block(*key, 0)

    def settle(self, ts: TaskState, outcome: int, cause: str = "") -> None:
        """This alone may be called outside an event."""
        entry = self.entries.pop(ts, None)
        if entry is not None:
            entry.job.settle(ts, outcome, cause, self._host.now())
            if not entry.job.entries:
                self._maybe_over.add(entry.job)

    def close_finished(self) -> None:
        """Call it when the core has heard of every attempt that has ended."""
        for job in self._maybe_over:
            if not job.entries and not job.in_block:
                self._close(job)
        self._maybe_over.clear()

    def _block(self, client: str, id: str) -> _Block:
        return self._blocks.setdefault((client, id), _Block())

    def _end_if_whole(self, client: str, id: str) -> None:
        block = self._blocks[client, id]
        if block.graphs is not None and block.graphs_seen >= block.graphs:
            del self._blocks[client, id]
            if block.job is not None:
                block.job.in_block = False
                self._maybe_over.add(block.job)

    def _make_job(self, client: str, label: Label) -> GraphJob:
        subscriber = self.subscribers.get(client)
        classes = self.classes | subscriber.classes if subscriber else self.classes
        terms, refusal = BEST_EFFORT, None
        try:
            terms = declared_class(label.job_class, classes) if label.job_class else terms
        except InputError as error:
            refusal = error
        terms = replace(terms, targets=label.targets or terms.targets, owner=client)
        core_job = Job(next(self._host.ids), label.name, terms, 0, self._host.core.now)
        # Tasks with no known client may be anyone's.
        owners = [subscriber] if client else list(self.subscribers.values())
        job = GraphJob(core_job, subscriber, all(owner.lends for owner in owners if owner))
        job.refusal = refusal
        return job

    def _add(self, job: GraphJob, tasks: list[TaskState]) -> None:
        for ts in sorted(tasks, key=lambda ts: ts.priority or ()):
            if former := self.entries.get(ts):
                del former.job.entries[ts]
                self._maybe_over.add(former.job)
            self.entries[ts] = job.enter(ts, next(self._positions))
        core, core_job = self._host.core, job.job
        core_job.size += len(tasks)
        steps, step_of = job.outline(tasks) if core_job.terms.targets else ((), [])
        if core_job.id not in self.jobs:
            core_job.outline = steps
            self._open(job)
        elif core_job.claim is not None:
            core.admission.extend(core_job.claim, steps)
        if len(steps) > 1:
            seconds, after = time_steps(core_job, steps, core.admission.history, core.cluster.slots)
            for ts, step in zip(tasks, step_of, strict=True):
                entry = self.entries[ts]
                entry.seconds, entry.seconds_after = seconds[step], after[step]

    def _open(self, job: GraphJob) -> None:
        core_job = job.job
        core_job.name = core_job.name or f"j{next(self._numbers)}"
        self.jobs[core_job.id] = job
        job.verdict = self._host.open_job(core_job, self._driver)
        if core_job.refused:
            job.refusal = RuntimeError(f"the job {core_job.name} was refused. {job.verdict.why}")
        if job.subscriber is not None:
            terms = replace(core_job.terms, owner="")
            job.subscriber.tell(Opened(core_job.id, core_job.name, terms, core_job.arrived))

    def _close(self, job: GraphJob) -> None:
        core_job = job.job
        del self.jobs[core_job.id]
        # Admission counts a job's time up to now, but a block may have idled since its last task.
        arrived = core_job.arrived
        core_job.arrived += self._host.core.now - job.end
        self._host.close_job(core_job)
        outcome = REFUSED if core_job.refused else job.outcome()
        self._metrics.count_job(core_job.terms, outcome, job.end - arrived)
        if job.subscriber is not None:
            story = job.story(OUTCOME_NAMES[outcome])
            job.subscriber.tell(Closed(core_job.id, job.verdict, outcome, job.end, story))
