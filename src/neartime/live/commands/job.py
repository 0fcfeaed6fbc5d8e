"""A job of commands while it runs: its tasks go out, and their outputs come back.

plans = plan_jobs(requests, Nodes(session), session.nodes.values())
job = CommandJob(session, plans[0], spool, listener)
job.submit().ended.result()
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from neartime.jobs.records import JobRun, StageRun
from neartime.live.commands import capture, transfer
from neartime.live.commands.freshness import Freshness, left_folder
from neartime.live.commands.plan import JobPlan, Product, Source, StagePlan, TaskKey
from neartime.live.commands.task import Assignment, CommandWork, Yield
from neartime.live.files.node import ask
from neartime.live.files.refs import FileError, FileRef, UnreachableError
from neartime.live.files.whole import sweep
from neartime.live.owner import Owner, Receipt
from neartime.live.session import Session
from neartime.live.submission import Submission
from neartime.live.work import Result
from neartime.model.errors import InputError
from neartime.model.reasons import Verdict
from neartime.model.runlog import CANCELLED, DONE, FAILED, LOST
from neartime.model.work import Input

_T = TypeVar("_T")

# What a task printed: a little as bytes, and more as a file in the spool folder.
Printed = bytes | Path

_TRANSFERS_AT_ONCE = 4
_CLOSED_CHECK_SECONDS = 0.5
_NOTHING = Yield()


class Nodes:
    """A session's nodes, for code that runs off its event loop and may block."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def call(self, node: str, function: Callable[..., _T], /, *args: Any) -> _T:
        calling = self._session.spawn(self._session.call(node, function, *args))
        # A call that was made just as the loop stopped is neither answered nor cancelled.
        while not calling.done() and not self._session.loop.is_closed():
            wait([calling], _CLOSED_CHECK_SECONDS)
        if not calling.done() or calling.cancelled():
            raise ConnectionError("the cluster is closed")
        return calling.result()


class TaskEnd(Struct, gc=False):
    """A task's final state, and what its last attempt printed. Any file is now the listener's."""

    stage: str
    index: int
    outcome: int
    cause: str = ""
    node: str = ""
    stdout: Printed = b""
    stderr: Printed = b""
    ran: bool = True  # False if it was up to date, or finished before
    attempt: int = 0  # as in `CommandJob.printed_so_far`


class Listener:
    """Called on the session's event loop, so no method may block."""

    def judged(self, verdict: Verdict) -> None:
        """The answer to the job's target."""

    def task_started(self, task: TaskKey, node: str) -> None:
        """An attempt has a slot. A very short one may end without this call."""

    def task_ended(self, end: TaskEnd) -> None:
        """Called once for each task. If it is done, its named outputs are in place."""


class CommandJob(Owner):
    def __init__(
        self,
        session: Session,
        plan: JobPlan,
        spool: Path,
        listener: Listener,
        force: bool = False,
        finished: Mapping[TaskKey, Printed] | None = None,
    ) -> None:
        """Blocks while it finds out which tasks need not run, and readies their outputs.

        Args:
            spool: a folder for what tasks print, if it is too much for memory.
            force: run even the tasks whose outputs are up to date.
            finished: tasks that an interrupted run of this plan saw done, with their standard
                output. That is read only where a later stage needs it.
        """
        self.plan = plan
        self.output_sizes: dict[TaskKey, int] = {}  # of what stays on a node for later stages
        self._session = session
        self._nodes = Nodes(session)
        self._spool = spool
        self._listener = listener
        self._home = secrets.token_hex(6)
        self._stage_homes = {s.name: f"{self._home}/{n}" for n, s in enumerate(plan.stages)}
        self._transfers = ThreadPoolExecutor(_TRANSFERS_AT_ONCE, "neartime-transfer")
        self._made: dict[Product, FileRef] = {}
        self._latest: dict[TaskKey, TaskEnd] = {}  # of tasks that are not settled yet
        self._supplied: set[str] = set()  # nodes that were given outputs, and may run no task
        self._freshness = Freshness(plan)
        if not force or finished:
            self._freshness.survey(self._nodes, among=finished if force else None)
        self._done = self._restore(finished or {})

    def submit(self) -> Submission:
        return self._session.submit(self.plan.spec(), self, self._done)

    def wait_for_cleanup(self) -> None:
        """Call it between the job's end and closing the session."""
        self._transfers.shutdown()

    async def printed_so_far(
        self, task: TaskKey, node: str, attempt: int, offsets: tuple[int, int], size: int
    ) -> tuple[int, bytes, bytes]:
        """As `capture.printed_so_far`, of a task that runs on that node."""
        known_as = (self._stage_homes[task[0]], task[1])
        return await self._session.call(
            node, capture.printed_so_far, known_as, attempt, offsets, size
        )

    # What the session asks.

    def work(self, stage: StageRun) -> CommandWork:
        plan = self.plan.by_dependency[stage.name]
        table = plan.table
        leave_in = str(self.plan.folder / table.leave_in) if table.leave_in else ""
        return CommandWork(
            plan.command, str(self.plan.folder), table.env, self._stage_homes[stage.name],
            stage.name, plan.is_read, leave_in, table.timeout,
        )  # fmt: skip

    def item(self, stage: StageRun, index: int) -> Assignment:
        plan = self.plan.by_dependency[stage.name]
        files = plan.files(index).items()
        return Assignment(
            index,
            {key: [self._resolved(source) for source in group] for key, group in files},
            plan.wildcards(index),
            plan.outputs(index),
        )

    def judged(self, job: JobRun) -> None:
        self._listener.judged(job.verdict)

    def started(self, stage: StageRun, index: int, node: str) -> None:
        self._listener.task_started((stage.name, index), node)

    def take(
        self, stage: StageRun, index: int, node: str, result: Result
    ) -> Receipt | Awaitable[Receipt]:
        left: Yield = result.value or _NOTHING
        end = TaskEnd(stage.name, index, result.outcome, result.cause, node, attempt=left.attempt)
        if isinstance(left.stdout, bytes) and isinstance(left.stderr, bytes):
            end.stdout, end.stderr = left.stdout, left.stderr
            if not left.made or not self.plan.by_dependency[stage.name].table.outputs:
                return self._accept(end, left)
        return self._take_slowly(end, left)

    def settled(self, stage: StageRun, index: int, outcome: int, cause: str) -> None:
        key = (stage.name, index)
        end = self._latest.pop(key, None) or TaskEnd(stage.name, index, outcome)
        end.outcome, end.cause, end.ran = outcome, cause, key not in self._done
        if not end.ran and (receipt := self._freshness.receipts.get(key)):
            end.node = receipt.node
        self._listener.task_ended(end)

    def ended(self, job: JobRun) -> None:
        for remade in self._latest.values():  # run again for a lost output, and told of before
            remove_printed(remade)
        for node in self._supplied:
            self._transfers.submit(transfer.discard, self._nodes, node, self._home)
        self._transfers.shutdown(wait=False)

    def _stays_on_node(self, stage: StagePlan) -> bool:
        """Whether later stages read its outputs from a node, and not from the job's folder."""
        is_delivered = stage.table.outputs and not stage.table.leave_in
        return stage.is_read and not (is_delivered and self.plan.is_shared)

    def _resolved(self, source: Source) -> str | FileRef:
        return self._made.get(source, source.name) if isinstance(source, Product) else source

    async def _take_slowly(self, end: TaskEnd, left: Yield) -> Receipt:
        try:
            await asyncio.wrap_future(self._transfers.submit(self._collect, end, left))
        except FileError as error:
            if end.outcome == DONE:
                end.outcome = LOST if isinstance(error, UnreachableError) else FAILED
                end.cause = str(error)
        return self._accept(end, left)

    def _collect(self, end: TaskEnd, left: Yield) -> None:
        stage = self.plan.by_dependency[end.stage]
        try:
            if end.outcome != CANCELLED:
                end.stdout = self._pull(left.stdout)
                end.stderr = self._pull(left.stderr)
            if end.outcome == DONE and stage.table.outputs:
                if not stage.table.leave_in:
                    transfer.deliver(self._nodes, left.made, self.plan.folder)
                with suppress(OSError):  # without its receipt it only runs again next time
                    self._freshness.record(stage, end.index, end.node, self._nodes)
        finally:
            spent = [left.stdout, left.stderr, *([] if self._stays_on_node(stage) else left.made)]
            for home in {item.home for item in spent if isinstance(item, FileRef)}:
                transfer.discard(self._nodes, end.node, home)

    def _pull(self, printed: bytes | FileRef) -> Printed:
        if isinstance(printed, bytes):
            return printed
        return transfer.download(self._nodes, printed, self._spool / secrets.token_hex(8))

    def _accept(self, end: TaskEnd, left: Yield) -> Receipt:
        key = (end.stage, end.index)
        if earlier := self._latest.get(key):
            remove_printed(earlier)
        self._latest[key] = end
        if end.outcome != DONE or not self._stays_on_node(self.plan.by_dependency[end.stage]):
            return Receipt(end.outcome, end.cause)
        self._made |= {Product(*key, ref.name): ref for ref in left.made}
        self.output_sizes[key] = sum(ref.size for ref in left.made)
        return Receipt(DONE, "", tuple(ref.as_input() for ref in left.made))

    def _restore(self, finished: Mapping[TaskKey, Printed]) -> dict[TaskKey, tuple[Input, ...]]:
        """The tasks that need not run. What they made goes to a node if others will read it."""
        stages = self.plan.by_dependency
        if any(stage.table.outputs for stage in stages.values()):
            sweep(self.plan.folder)
        kept = [key for key in finished if self._still_has_outputs(*key)]
        done: dict[TaskKey, tuple[Input, ...]] = dict.fromkeys(
            [*self._freshness.receipts, *kept], ()
        )
        for product in dict.fromkeys(self._awaited_products(done) if done else ()):
            key = (product.stage, product.task)
            try:
                ref = self._made[product] = self._put_back(product, finished.get(key, b""))
            except (FileError, OSError) as error:
                raise InputError(f"can't give {product.name!r} to a node: {error}") from None
            done[key] += (ref.as_input(),)
        return done

    def _still_has_outputs(self, name: str, index: int) -> bool:
        """Of those left on a node, only a receipt can tell."""
        stage = self.plan.by_dependency[name]
        paths = [self.plan.folder / output for output in stage.outputs(index).values()]
        return not paths or (not stage.table.leave_in and all(map(Path.is_file, paths)))

    def _awaited_products(self, done: Mapping[TaskKey, object]) -> Iterator[Product]:
        stages = self.plan.by_dependency
        for stage in (stage for stage in stages.values() if stage.table.parents):
            pending = [index for index in range(stage.size) if (stage.name, index) not in done]
            groups = [group for index in pending for group in stage.own_files(index).values()]
            groups += [stage.gathered] if pending and stage.gathers else []
            for made in (item for group in groups for item in group if isinstance(item, Product)):
                if (made.stage, made.task) in done and self._stays_on_node(stages[made.stage]):
                    yield made

    def _put_back(self, product: Product, stdout: Printed) -> FileRef:
        stage = self.plan.by_dependency[product.stage]
        home = f"{self._stage_homes[stage.name]}/{product.task}"
        receipt = self._freshness.receipts.get((stage.name, product.task))
        nodes = list(self._session.nodes)
        if not nodes:
            raise FileError("there is none")
        node = (
            receipt.node if receipt and receipt.node in nodes else nodes[product.task % len(nodes)]
        )
        self._supplied.add(node)
        if receipt and stage.table.leave_in:
            left = left_folder(self.plan, stage, node) / product.name
            return ask(self._nodes, node, transfer.take_back, home, product.name, left)
        source = self.plan.folder / product.name if stage.table.outputs else stdout
        return transfer.upload(self._nodes, node, home, product.name, source)


def remove_printed(end: TaskEnd) -> None:
    for printed in (end.stdout, end.stderr):
        if isinstance(printed, Path):
            printed.unlink(missing_ok=True)
