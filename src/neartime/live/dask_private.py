"""Every use of a name that Dask doesn't promise to keep, and the check that they are there."""

from collections.abc import Callable
from typing import Any, Final

from dask.task_spec import DataNode, Task
from distributed import Scheduler, Worker
from distributed._version import __version__ as dask_version
from distributed.batched import BatchedSend
from distributed.comm import inproc
from distributed.core import Status
from packaging.specifiers import SpecifierSet

from neartime.model.errors import InputError

SUPPORTED: Final = SpecifierSet(">=2026.1,<2026.12")

_SCHEDULER_NAMES: Final = (
    "new_task", "transitions", "client_desires_keys", "client_releases_keys", "worker_send",
    "stream_comms", "stream_handlers", "handlers", "worker_plugins",
)  # fmt: skip
_OWNER: Final = "fire-and-forget"  # Dask forgets this client's tasks as they end
_SPAN: Final = ("neartime",)
_AHEAD_OF_ALL: Final = (-(1 << 60), 0, 0)


def check(scheduler: Scheduler) -> None:
    missing = [name for name in _SCHEDULER_NAMES if not hasattr(scheduler, name)]
    if missing or not SUPPORTED.contains(dask_version, prereleases=True):
        lacks = f", which lacks {', '.join(missing)}" if missing else ""
        raise InputError(
            f"the Dask scheduler runs distributed {dask_version}{lacks};"
            f" expected a version {SUPPORTED}"
        )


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


def close_handler(server: Scheduler | Worker, op: str) -> None:
    # A message still on its way to a missing handler would break the whole stream.
    server.stream_handlers[op] = _ignore


def _ignore(**message: object) -> None:
    pass


def keep_inproc_offline() -> None:
    """Dask would open a socket towards a public address, only to name in-process servers."""
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"


class PortlessScheduler(Scheduler):
    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass


class PortlessWorker(Worker):
    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass
