"""Many runs at once: on this machine's cores, or on a Dask cluster."""

import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from msgspec.structs import replace

from neartime.model.errors import InputError
from neartime.policies.registry import anchor_policy
from neartime.report.values import Summary
from neartime.simulation.source import Pace, Progress, Source

if TYPE_CHECKING:
    from distributed import Client

# An idle process leaves after this long, so none outlives a parent that was killed.
_IDLE_SECONDS: Final = 10


class Trial(NamedTuple):
    policy: str
    pace: Pace
    seed: int


# Returns a summary for each trial, in their order, wherever they ran.
Runner = Callable[[Source, Sequence[Trial], Progress], list[Summary]]


@contextmanager
def open_runner(dask: "Client | str | None", most_trials: int) -> Iterator[Runner]:
    with ExitStack() as stack:
        if dask is not None:
            yield partial(
                _on_dask, stack.enter_context(_connect(dask)) if isinstance(dask, str) else dask
            )
            return
        import loky  # unlike multiprocessing, it is safe in a script with no __main__ guard

        processes = min(loky.cpu_count(), most_trials)
        if processes == 1:
            yield _here
            return
        # Ctrl-C reaches the whole process group, and is this process's to handle.
        deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        pool = loky.ProcessPoolExecutor(processes, timeout=_IDLE_SECONDS, **deaf)
        stack.callback(pool.shutdown, kill_workers=True)
        yield partial(_in_processes, pool.submit)


def _here(source: Source, trials: Sequence[Trial], progress: Progress) -> list[Summary]:
    def tell(done: int, share: float) -> None:
        progress((done + share) / len(trials))

    return [source.run(*trial, partial(tell, done)).summary for done, trial in enumerate(trials)]


def _in_processes(
    submit: Callable[..., Future[Summary]],
    source: Source,
    trials: Sequence[Trial],
    progress: Progress,
) -> list[Summary]:
    packed = pickle.dumps(source)
    futures = [submit(_run, packed, trial, anchor_policy(trial.policy)) for trial in trials]
    return _gather(futures, as_completed(futures), progress)


def _on_dask(
    client: "Client", source: Source, trials: Sequence[Trial], progress: Progress
) -> list[Summary]:
    import distributed

    try:
        packed = client.scatter(pickle.dumps(source), hash=False)
    except TimeoutError:
        raise InputError("--dask: the cluster has no workers") from None
    futures = [
        client.submit(_run, packed, trial, anchor_policy(trial.policy), pure=False)
        for trial in trials
    ]
    return _gather(futures, distributed.as_completed(futures, loop=client.loop), progress)


def _gather(futures: list[Any], completed: Iterator[Any], progress: Progress) -> list[Summary]:
    for done, future in enumerate(completed, 1):
        future.result()  # a failure ends the sweep at once
        progress(done / len(futures))
    return [future.result() for future in futures]


def _run(packed: bytes, trial: Trial, policy: str) -> Summary:
    source: Source = pickle.loads(packed)
    return replace(source.run(policy, trial.pace, trial.seed).summary, policy=trial.policy)


def _connect(address: str) -> "Client":
    from distributed import Client

    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask: no Dask scheduler answers at {address!r}: {error}") from None
