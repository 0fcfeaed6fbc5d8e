"""What a task is on a node: the `Work` of its stage, run on the task's item at a `Site`.

The scheduler never looks inside work, items or values. They travel pickled, so define their
classes in modules that the nodes can import.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Concatenate, ParamSpec, Protocol, TypeVar

from msgspec import Struct

from neartime.live.processes.group import Group
from neartime.live.processes.launcher import Launcher
from neartime.model.runlog import DONE
from neartime.model.topology import Node, Topology

_P = ParamSpec("_P")
_T = TypeVar("_T")

Stream = IO[bytes] | int

# Tasks learn their width from these.
THREAD_VARIABLES = (
    "NEARTIME_SLOTS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "RAYON_NUM_THREADS",
)  # fmt: skip


class Result(Struct, array_like=True, gc=False):
    """How one attempt ended."""

    outcome: int = DONE  # or FAILED; or LOST, which is tried again without using up a retry
    cause: str = ""  # why not done, in a few words: "exit status 3"
    value: Any = None  # for the job's owner; it passes through the scheduler, so keep it small


class Stopped(Exception):
    """The task was cancelled or ran out of time. Let it pass, after cleaning up."""


class Service(Protocol):
    def close(self) -> None: ...


_S = TypeVar("_S", bound=Service)


class Station(Protocol):
    """One node, as its tasks and those who call it see it. Safe to use from any thread."""

    node: Node  # with its slots, memory and data folder filled in
    topology: Topology
    folder: Path  # private to this node, and removed when it leaves
    launcher: Launcher  # for processes that serve several tasks in turn

    def service(self, make: Callable[["Station"], _S]) -> _S:
        """The node's one object of a class, such as its cache: made on first use, closed last."""

    def peers(self) -> Mapping[str, Node]:
        """The nodes that are in the cluster now, this one included."""

    def call(
        self,
        peer: str,
        function: Callable[Concatenate["Station", _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        """Run a module-level function in a thread of another node, and wait for its answer.

        Raises what the function raised, or `ConnectionError` if the node can't be reached.
        """

    def add_copy(self, name: str) -> None:
        """Tell the core that this node now holds the input of this `Input.name`."""

    def drop_copy(self, name: str) -> None: ...


class Site(Protocol):
    """What one running task may use. Its time limit counts only while it is not paused."""

    station: Station
    slots: int

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stream | None = None,
        stdout: Stream | None = None,
        stderr: Stream | None = None,
    ) -> int:
        """Run a program as a process group that is paused and stopped with the task.

        `env` adds to the node's environment. Streams are files, and by default the null device.
        Returns the exit status, or minus the signal that killed it. Raises `OSError` if the
        program can't be started, and `Stopped` if the task was stopped.
        """

    def adopt(self, group: Group) -> None:
        """Pause and stop a process from the station's launcher with this task, until `disown`."""

    def disown(self) -> None:
        """Raises `Stopped` if the task, and so the process, was stopped."""

    def checkpoint(self) -> None:
        """Wait while the task is paused; raise `Stopped` if it was stopped.

        Call it between the steps of anything slow that is not a process, such as a transfer.
        """

    def fetched(self, level: int, size: int, seconds: float) -> None:
        """Count bytes fetched from a holder at that level. Pauses are taken off the seconds."""

    def scratch(self) -> Path:
        """An empty folder that is removed when the attempt ends, made on first use."""


class Work:
    """What all the tasks of a stage do. A node unpickles it once, and shares it between threads."""

    timeout: float = 0.0  # seconds for each attempt; 0: no limit

    def run(self, site: Site, item: Any) -> Result:
        """Run one task, blocking this thread. An exception fails the task, with its text as cause.

        To keep a stopped task's partial output, catch `Stopped` and return a result: its value
        reaches the owner, under the outcome and cause of the stop.
        """
        raise NotImplementedError

    def clear_away(self, station: Station) -> None:
        """Remove what its tasks left on this node. The job has ended, or its submitter is gone."""

    def rush(self, site: Site, items: Iterable[Any], until: float) -> list[tuple[Result, float]]:
        """Run the first few of a bundle's tasks in one go, if that is faster than one by one.

        Returns their results and seconds by `until` on the monotonic clock. The task after them
        may be left under way, because `run` is always called for it next.
        """
        return []
