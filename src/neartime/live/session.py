"""One submitter's connection to a cluster, embedded or not, with its jobs and their log.

A session has an event loop in a thread of its own. Coroutines here must run on that loop, through
`wait` or `spawn`; the other methods may be called from any thread.
"""

import asyncio
import atexit
import signal
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from itertools import count
from typing import Any, Concatenate, Final, ParamSpec, Self, TypeVar

from distributed import Client

from neartime.jobs.graph import link_stages
from neartime.jobs.records import JobRun, StageRun
from neartime.live import messages
from neartime.live.calls import pack_call, unpack_answer
from neartime.live.clerk import Clerk
from neartime.live.embedded import embedded_cluster, embedded_topology
from neartime.live.joining import knock
from neartime.live.link import Link
from neartime.live.owner import Owner
from neartime.live.policy_text import PolicyText
from neartime.live.processes.family import GRACE_SECONDS
from neartime.live.processes.group import CAN_PAUSE
from neartime.live.processes.launcher import suspend_with_tasks
from neartime.live.scheduler import requests
from neartime.live.submission import Submission
from neartime.live.work import Station
from neartime.model.errors import InputError
from neartime.model.runlog import RunLog
from neartime.model.topology import Node, Topology
from neartime.model.work import Input, JobSpec
from neartime.report.explain import JobStory

_P = ParamSpec("_P")
_T = TypeVar("_T")

# How long closing waits to hear that cancelled tasks are gone: their grace period, and as long
# again on a loaded machine.
_CLOSING_SECONDS: Final = 2 * GRACE_SECONDS + 1
_CLOSED: Final = "the cluster is closed"
_NO_TOPOLOGY: Final = Topology()


class Session:
    """Without `dask`, it starts a cluster in this process, of `slots` for each node.

    With no `policy` or `topology`, it accepts those by which a cluster is being steered already.
    """

    def __init__(
        self,
        topology: Topology = _NO_TOPOLOGY,
        policy: str | None = None,
        dask: str | Client | None = None,
        slots: int | None = None,
        reserves: dict[str, int] | None = None,
    ) -> None:
        if dask is not None and slots is not None:
            raise InputError(
                "slots can't be set for an existing Dask cluster: each node has as many as the"
                " cluster file gives it, or else as its worker has threads"
            )
        self.topology = embedded_topology(topology, slots) if dask is None else topology
        self.embedded = dask is None
        self.policy = policy or ""
        self.nodes: dict[str, Node] = {}
        self.warnings: list[str] = []
        self.log = RunLog()
        # Both are called on the loop.
        self.on_news: Callable[[bytes], None] = lambda packed: None
        self.on_lost: Callable[[str], None] = lambda why: None
        self._dask = dask
        text = PolicyText.read(policy) if policy else None
        self._join = messages.Join(text, self.topology, reserves or {})
        self._thread = threading.Thread(target=self._run, name="neartime", daemon=True)
        self._ready: Future[None] = Future()
        self._closing: Future[None] = Future()
        self._gate = threading.RLock()  # orders submissions against closing
        self._gone = ""
        self._zero = time.monotonic()
        self._answers: dict[int, asyncio.Future[bytes]] = {}
        self._ask_ids = count()

    def start(self) -> Self:
        """Returns when the cluster is ready."""
        atexit.register(self.close)
        self._thread.start()
        try:
            self._ready.result()
        except BaseException:
            self.close()
            raise
        in_main = threading.current_thread() is threading.main_thread()
        if CAN_PAUSE and self.embedded and in_main:  # noqa: SIM102
            if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
                signal.signal(signal.SIGTSTP, suspend_with_tasks)
        return self

    def close(self) -> None:
        """Cancel whatever is unfinished, and return when its processes are gone."""
        atexit.unregister(self.close)
        with self._gate:
            if not self._closing.done():
                self._closing.set_result(None)
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def lost(self) -> bool:
        """Whether it has left the scheduler, or the scheduler has gone."""
        return bool(self._gone)

    def now(self) -> float:
        """Seconds on the scheduler's clock since the cluster was ready."""
        return time.monotonic() - self._zero

    def submit(
        self,
        spec: JobSpec,
        owner: Owner,
        done: dict[tuple[str, int], tuple[Input, ...]] | None = None,
    ) -> Submission:
        """`done` maps tasks that need not run again to their outputs. `spec.at` is not read."""
        if len(spec.stages) != 1 or spec.stages[0].parents:
            trial = JobRun(0, spec, 0, 0.0)
            trial.stages = [StageRun(trial, stage) for stage in spec.stages]
            link_stages(trial)
        submission = Submission(spec, owner)
        if not self._post(self._clerk.take_in, submission, self.now(), done or {}):
            raise RuntimeError(_CLOSED)
        return submission

    def cancel(self, submission: Submission) -> None:
        self._post(self._clerk.cancel_job, submission)

    def cancel_task(self, submission: Submission, stage: str, index: int) -> None:
        self._post(self._clerk.cancel_task, submission, stage, index)

    def spawn(self, coroutine: Coroutine[Any, Any, _T]) -> Future[_T]:
        if not self._thread.is_alive():
            coroutine.close()
            raise ConnectionError(_CLOSED)
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def wait(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        return self.spawn(coroutine).result()

    async def call(
        self,
        node: str,
        function: Callable[Concatenate[Station, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        """As `Station.call`."""
        call = pack_call(function, args, kwargs)
        answer: _T = unpack_answer(await self.ask(requests.relay, node, call))
        return answer

    async def drain(self, node: str, draining: bool = True) -> None:
        await self.ask(requests.drain, node, draining)

    async def loads(self) -> list[requests.Load]:
        return await self.ask(requests.loads)

    async def explain(self, submission: Submission) -> JobStory:
        """A job that has ended needs no session for this: call `submission.story({})`."""
        assert submission.job is not None
        over = submission.ended.done()
        return submission.story({} if over else await self.ask(requests.stories, submission.job.id))

    async def ask(self, request: Callable[..., Coroutine[Any, Any, _T]], *args: Any) -> _T:
        """Run one of `scheduler.requests`."""
        if self._gone:
            raise ConnectionError(self._gone)
        id = next(self._ask_ids)
        self._answers[id] = self.loop.create_future()
        self._clerk.flush()
        self._link.send(messages.Ask(id, pack_call(request, args, {})))
        try:
            answer: _T = unpack_answer(await self._answers[id])
        finally:
            del self._answers[id]
        return answer

    def _post(self, action: Callable[..., None], *args: Any) -> bool:
        with self._gate:
            if not self._closing.done():
                self.loop.call_soon_threadsafe(action, *args)
            return not self._closing.done()

    def _run(self) -> None:
        try:
            asyncio.run(self._live())
        except BaseException as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)

    async def _live(self) -> None:
        self.loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            closing = asyncio.wrap_future(self._closing)
            listening = asyncio.create_task(self._connect_and_listen(stack))
            await asyncio.wait([closing, listening], return_when=asyncio.FIRST_COMPLETED)
            if not self._ready.done():
                listening.cancel()
                await listening
                raise InputError(self._gone)
            await closing
            await self._wind_up()
            self._link.send(messages.Leave())
            await asyncio.wait([listening], timeout=_CLOSING_SECONDS)

    async def _connect_and_listen(self, stack: AsyncExitStack) -> None:
        security = None
        if self._dask is None:
            address = await stack.enter_async_context(embedded_cluster(self.topology))
        elif isinstance(self._dask, str):
            address = self._dask
        elif self._dask.scheduler is None:
            raise InputError("the Dask client is not connected to a scheduler")
        else:
            address, security = str(self._dask.scheduler.address), self._dask.security
        self._link = Link(await knock(address, security, self._join), messages.ToSession, self.now)
        stack.push_async_callback(self._link.close)
        self._clerk = Clerk(self.log, self._link.send, self.now)
        await self._listen()

    async def _wind_up(self) -> None:
        for submission in list(self._clerk.submissions.values()):
            self._clerk.cancel_job(submission)
        deadline = self.now() + _CLOSING_SECONDS
        while self._clerk.submissions and self.now() < deadline:
            await asyncio.sleep(0.005)
        self._lose_scheduler(_CLOSED, None)

    async def _listen(self) -> None:
        why = "the connection to the Dask scheduler was lost"
        try:
            async for scheduler_time, batch in self._link.batches():
                if not self._ready.done():
                    self._zero = time.monotonic()
                # Nothing may seem to end before the scheduler saw it end.
                self._zero = min(self._zero, time.monotonic() - scheduler_time)
                for message in batch:
                    self._hear(message)
                self._clerk.flush()
        except Exception as error:
            why = f"the session failed: {error!r}"
            raise
        finally:
            self._lose_scheduler(why, ConnectionError(why))
            await self._link.close()

    def _hear(self, message: messages.ToSession) -> None:
        if self._gone:
            return
        if isinstance(message, messages.Answer):
            with suppress(KeyError, asyncio.InvalidStateError):  # its caller gave up
                self._answers[message.id].set_result(message.packed)
        elif isinstance(message, messages.Members):
            self.policy, self.topology = message.policy, message.topology
            self.nodes = {node.name: node for node in message.nodes}
            self._clerk.change_nodes(self.nodes)
            self.warnings += [new for new in message.warnings if new not in self.warnings]
            if not self._ready.done():
                self._ready.set_result(None)
        elif isinstance(message, messages.News):
            self.on_news(message.packed)
        elif isinstance(message, messages.Dismissed):
            self._lose_scheduler(message.why, ConnectionError(message.why))
            self._link.send(messages.Leave())
        else:
            self._clerk.hear(message)

    def _lose_scheduler(self, why: str, error: ConnectionError | None) -> None:
        if self._gone:
            return
        self._gone = why
        self._clerk.abandon(why, error)
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(ConnectionError(why))
        self.on_lost(why)
