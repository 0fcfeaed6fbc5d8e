"""Every use of a name that Dask doesn't promise to keep, and the check that they are there."""

import asyncio
import pickle
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Final, Protocol

from dask.task_spec import DataNode, Task
from dask.typing import Key
from distributed import Client, Scheduler, Worker
from distributed._version import __version__ as dask_version
from distributed.batched import BatchedSend
from distributed.comm import inproc
from distributed.core import Status
from distributed.scheduler import TaskState, WorkerState, heartbeat_interval
from distributed.threadpoolexecutor import ThreadPoolExecutor
from distributed.worker_state_machine import UnpauseEvent
from packaging.specifiers import SpecifierSet

from neartime.model.errors import InputError

SUPPORTED: Final = SpecifierSet(">=2026.1,<2026.12")

_SCHEDULER_NAMES: Final = (
    "new_task", "transitions", "client_desires_keys", "client_releases_keys", "worker_send",
    "stream_comms", "stream_handlers", "handlers", "worker_plugins", "queued", "valid_workers",
    "add_replica", "remove_replica", "stimulus_queue_slots_maybe_opened", "_add_to_processing",
    "_TRANSITIONS_TABLE", "is_rootish",
)  # fmt: skip
_OWNER: Final = "fire-and-forget"  # Dask forgets this client's tasks as they end
_SPAN: Final = ("neartime",)
_AHEAD_OF_ALL: Final = (-(1 << 60), 0, 0)
_AHEAD_OF_USERS: Final = -(1 << 59)
_STIMULUS: Final = "neartime"


def check(scheduler: Scheduler) -> None:
    if missing := [name for name in _SCHEDULER_NAMES if not hasattr(scheduler, name)]:
        raise InputError(
            f"the Dask scheduler runs distributed {dask_version}, which lacks {', '.join(missing)}"
        )


def check_version(who: str, version: str = dask_version) -> None:
    if not SUPPORTED.contains(version, prereleases=True):
        raise InputError(f"{who} runs distributed {version}; expected a version {SUPPORTED}")


def offer_plugin(scheduler: Scheduler, name: str, plugin: object) -> dict[str, Any]:
    """Give it to workers that join from now on. Returns the order that gives it to any other."""
    packed = scheduler.worker_plugins[name] = pickle.dumps(plugin)
    return {"op": "plugin-add", "plugin": packed, "name": name}


def withdraw_plugin(scheduler: Scheduler, name: str) -> dict[str, Any]:
    """Undo `offer_plugin`. Returns the order that takes it off a worker."""
    scheduler.worker_plugins.pop(name, None)
    return {"op": "run", "function": pickle.dumps(_remove_plugin), "args": pickle.dumps((name,))}


async def _remove_plugin(name: str, dask_worker: Any) -> None:
    """Dask's own removal logs a traceback if the worker closes just before it, or meanwhile."""
    if dask_worker.status != Status.closing and name in dask_worker.plugins:
        await asyncio.shield(dask_worker.plugins.pop(name).teardown(dask_worker))


async def order_worker(scheduler: Scheduler, address: str, order: dict[str, Any]) -> Any:
    """Its answer, or the exception. A broadcast would log errors if the cluster is closing."""
    arguments = dict(order)
    try:
        return await getattr(scheduler.rpc(address), arguments.pop("op"))(**arguments)
    except Exception as error:
        return error


def heartbeat_of(scheduler: Scheduler, address: str) -> tuple[float, float]:
    """When the worker was last heard, and how many seconds its heartbeats should be apart."""
    return scheduler.workers[address].last_seen, heartbeat_interval(len(scheduler.workers))


def has_own_tasks(scheduler: Scheduler, address: str) -> bool:
    """Whether the worker has tasks that `run_on` did not make."""
    return not all(map(is_ours, scheduler.workers[address].processing))


def run_on(
    scheduler: Scheduler, address: str, key: str, function: Callable[..., Any], argument: object
) -> None:
    """Make a Dask task and send it to a worker at once. It is forgotten when it ends."""
    task = scheduler.new_task(key, Task(key, function, DataNode(None, argument)), "released")
    task.priority = _AHEAD_OF_ALL
    task.worker_restrictions = {address}
    if spans := scheduler.extensions.get("spans"):
        # A worker that reports metrics of a task with no span is refused, and shuts down.
        task.group.span_id = spans._ensure_span(_SPAN, _SPAN).id
    scheduler.client_desires_keys([key], _OWNER)
    scheduler.transitions({key: "waiting"}, key)


def is_ours(task: TaskState) -> bool:
    """Whether `run_on` made it."""
    return task.priority is _AHEAD_OF_ALL


def valid_addresses(scheduler: Scheduler, task: TaskState) -> list[str]:
    """Of the running workers that a task's restrictions allow."""
    return [worker.address for worker in scheduler.valid_workers(task) or ()]


def forget(scheduler: Scheduler, keys: list[str]) -> None:
    if keys:
        scheduler.client_releases_keys(keys, _OWNER)


def takes_tasks(scheduler: Scheduler, address: str) -> bool:
    """False while Dask has paused the worker for its memory, or is retiring it."""
    worker = scheduler.workers.get(address)
    return worker is not None and worker.status in (Status.init, Status.running)


def hurry(stream: BatchedSend) -> Callable[[], None]:
    """Stop a stream from holding messages for milliseconds. Returns the undoing."""
    interval, stream.interval = stream.interval, 0
    return lambda: setattr(stream, "interval", interval)


def add_threads(worker: Worker, count: int) -> None:
    """Let the worker have more tasks under way. The core, not Dask, counts our slots."""
    worker.state.nthreads += count


class ThreadLender:
    """Starts the tasks that were sent `first` as soon as they are ready, busy threads or not.

    The worker's limit is raised only for that instant, so nothing else gets the extra thread.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._pool = worker.executors["default"]
        self._pool_size: int = getattr(self._pool, "_max_workers", 0)

    def notice(self, key: Key) -> None:
        """The task has become ready. The worker is still in the middle of that."""
        if _goes_first(self._worker.state.tasks[key].priority):
            self._worker.loop.add_callback(self._lend)

    def close(self) -> None:
        if isinstance(self._pool, ThreadPoolExecutor):
            self._pool._max_workers = self._pool_size

    def _lend(self) -> None:
        state = self._worker.state
        if state.running and state.ready and _goes_first(state.ready.peek().priority):
            threads, state.nthreads = state.nthreads, len(state.executing) + 1
            self._grow_pool(state.nthreads)
            self._worker.handle_stimulus(UnpauseEvent(stimulus_id=_STIMULUS))
            state.nthreads = threads

    def _grow_pool(self, threads: int) -> None:
        if isinstance(self._pool, ThreadPoolExecutor):
            self._pool._max_workers = max(self._pool._max_workers, threads)


def _goes_first(priority: tuple[float, ...] | None) -> bool:
    return priority is not None and priority[0] <= _AHEAD_OF_USERS


def stamp_graphs(stimulus_of: Callable[[Client], str | None]) -> None:
    """Have every client of this process ask, as it submits a graph, for its stimulus id."""
    send: Callable[[Client, dict[str, Any]], None] = Client._send_to_scheduler

    def stamp_and_send(self: Client, msg: dict[str, Any]) -> None:
        if msg["op"] == "update-graph" and (stimulus_id := stimulus_of(self)):
            msg["stimulus_id"] = stimulus_id
        send(self, msg)

    Client._send_to_scheduler = stamp_and_send  # type: ignore[method-assign]


def close_handler(server: Scheduler | Worker, op: str) -> None:
    # A message still on its way to a missing handler would break the whole stream.
    server.stream_handlers[op] = _ignore


def _ignore(**message: object) -> None:
    pass


def keep_inproc_offline() -> None:
    """Dask would open a socket towards a public address, only to name in-process servers."""
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"


class Keeper(Protocol):
    def holds(self, ts: TaskState) -> bool:
        """Whether a ready task should wait in the state `queued`, or be left to Dask."""

    def seceded(self, ts: TaskState) -> None: ...

    def copied(self, ts: TaskState, worker: WorkerState, held: bool) -> None: ...


class Gate:
    """Keeps a scheduler's ready tasks queued until they are sent, and keeps them from being stolen.

    It replaces two transitions, so it works whatever `worker-saturation` is.
    """

    def __init__(self, scheduler: Scheduler, keeper: Keeper) -> None:
        self._scheduler = scheduler
        self._keeper = keeper
        self._sending: tuple[WorkerState, dict[Key, tuple[str, ...]], bool] | None = None
        self._undoing = ExitStack()
        table = scheduler._TRANSITIONS_TABLE
        self._place = table["waiting", "processing"]
        ours: dict[Any, Any] = {
            ("waiting", "processing"): self._hold,
            ("queued", "processing"): self._let_through,
        }
        self._shadow(scheduler, "_TRANSITIONS_TABLE", {**table, **ours})
        self._shadow(scheduler, "stimulus_queue_slots_maybe_opened", _ignore)
        self._follow_replicas("add_replica", True)
        self._follow_replicas("remove_replica", False)
        self._follow_seceding()
        if stealing := scheduler.extensions.get("stealing"):
            self._shadow(stealing, "put_key_in_stealable", lambda ts: None)
            for ts in list(stealing.key_stealable):
                stealing.remove_key_from_stealable(ts)

    def send(
        self, ts: TaskState, worker: WorkerState, holders: dict[Key, tuple[str, ...]], first: bool
    ) -> None:
        """The worker fetches from `holders`, and with `first`, runs it at once."""
        self._sending = (worker, holders, first)
        self._scheduler.transitions({ts.key: "processing"}, _STIMULUS)

    def is_root(self, ts: TaskState) -> bool:
        return self._scheduler.is_rootish(ts)

    def start_over(self, ts: TaskState) -> None:
        self._scheduler.transitions({ts.key: "released"}, _STIMULUS)

    def fail(self, ts: TaskState, error: Exception) -> None:
        facts = {"cause": ts.key, "exception": pickle.dumps(error), "exception_text": repr(error)}
        next_steps = self._scheduler.transition(ts.key, "erred", _STIMULUS, **facts)
        self._scheduler.transitions(next_steps, _STIMULUS)

    def remove(self) -> None:
        """Dask places the queued tasks afresh, as its own queue would ignore their restrictions."""
        self._undoing.close()
        queued = list(self._scheduler.queued.sorted())
        self._scheduler.queued.clear()
        for ts in queued:
            ts.state = "waiting"
        # Dask works from the end.
        self._scheduler.transitions({ts.key: "processing" for ts in reversed(queued)}, _STIMULUS)

    def _hold(self, scheduler: Scheduler, key: Key, stimulus_id: str) -> Any:
        ts = scheduler.tasks[key]
        # Dask's validation mode rejects a queued task with restrictions.
        barred = scheduler.validate and (ts.worker_restrictions or ts.host_restrictions)
        if is_ours(ts) or barred or not self._keeper.holds(ts):
            return self._place(scheduler, key, stimulus_id)
        ts.state = "queued"
        scheduler.queued.add(ts)
        return {}, {}, {}

    def _let_through(self, scheduler: Scheduler, key: Key, stimulus_id: str) -> Any:
        if self._sending is None:
            return {}, {}, {}
        (worker, holders, first), self._sending = self._sending, None
        ts = scheduler.tasks[key]
        scheduler.queued.discard(ts)
        effects = scheduler._add_to_processing(ts, worker, stimulus_id=stimulus_id)
        for message in effects[2].get(worker.address, ()):
            if message["op"] == "compute-task":
                message["who_has"].update(holders)
                if first:
                    message["priority"] = (_AHEAD_OF_USERS, *message["priority"])
        return effects

    def _shadow(self, owner: object, name: str, value: object) -> None:
        setattr(owner, name, value)
        self._undoing.callback(delattr, owner, name)

    def _follow_replicas(self, name: str, held: bool) -> None:
        change = getattr(self._scheduler, name)

        def change_and_tell(ts: TaskState, ws: WorkerState) -> None:
            change(ts, ws)
            self._keeper.copied(ts, ws, held)

        self._shadow(self._scheduler, name, change_and_tell)

    def _follow_seceding(self) -> None:
        handlers = self._scheduler.stream_handlers
        handle = handlers["long-running"]

        def handle_and_tell(key: Key, **message: Any) -> None:
            handle(key=key, **message)
            ts = self._scheduler.tasks.get(key)
            if ts and ts.processing_on and ts in ts.processing_on.long_running:
                self._keeper.seceded(ts)

        handlers["long-running"] = handle_and_tell
        self._undoing.callback(handlers.update, {"long-running": handle})


class PortlessScheduler(Scheduler):
    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass


class PortlessWorker(Worker):
    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass
