"""`neartime.attach` and `neartime.target`: steer a Dask program as it is."""

import asyncio
import csv
import io
import threading
import warnings
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Final, Self, TypeVar, cast

from distributed import Client

from neartime.formats.config.load import load_config
from neartime.formats.runs_table import runs_text, write_runs
from neartime.live import dask_private
from neartime.live.session import Session
from neartime.live.steering import attachment, blocks
from neartime.live.steering.labels import Label
from neartime.live.steering.news import MAX_JOBS_EXPLAINED, Journal
from neartime.model.errors import InputError
from neartime.model.targets import WrittenTargets, parse_targets
from neartime.model.topology import Node
from neartime.report.explain import JobStory
from neartime.report.summary import summarize
from neartime.report.values import Summary

_T = TypeVar("_T")

_NUMBERS: Final = {"task": int, "arrived": float, "start": float, "end": float}

_handles: Final[dict[Client, "Steering"]] = {}
_attaching: Final = threading.Lock()


class Steering:
    """What `attach` returns. It tells of that client's jobs, also after detaching."""

    def __init__(self, client: Client, cluster: str | Path | None, policy: str | None, lend: bool):
        config = load_config([cluster])
        self._client = client
        self._session = session = Session(config.topology, policy, client, reserves=config.reserves)
        self._journal = Journal(session.log)
        session.on_news = self._journal.hear
        session.start()
        session.on_lost = self._lose
        try:
            session.wait(session.ask(attachment.attach, client.id, config.classes, lend))
        except BaseException:
            session.close()
            raise
        for warning in (*config.notes, *session.warnings):
            warnings.warn(warning, stacklevel=5)

    @property
    def attached(self) -> bool:
        return not self._session.lost

    @property
    def nodes(self) -> dict[str, Node]:
        """The workers as they were understood, with their racks and slots."""
        return self._session.nodes

    def summary(self) -> Summary:
        """Each target against its measured value, locality, and bytes fetched, so far."""
        return _call(self._client, self._summary)

    def explain(self, job: str | None = None) -> JobStory:
        """Why each task waits, or ran where it did: of the latest job, or the latest so named."""
        return _call(self._client, lambda: self._explain(job))

    def runs(self, path: str | Path | None = None) -> list[dict[str, Any]]:
        """The rows of the runs table. With a path, it is also saved there."""
        return _call(self._client, lambda: self._runs(path))

    def detach(self) -> None:
        """Unfinished work goes on. Once no client is attached, Dask places it again."""
        return _call(self._client, self._detach)

    def __enter__(self) -> Self:
        if self._client.asynchronous:
            raise TypeError("the Dask client is asynchronous; use `async with`, not `with`")
        return self

    def __exit__(self, *error: object) -> None:
        self.detach()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self._detach)

    def _summary(self) -> Summary:
        self._ask(attachment.flush)
        session = self._session
        return summarize(
            session.log, session.policy, nodes=session.nodes.values(), now=session.now()
        )

    def _explain(self, name: str | None) -> JobStory:
        self._ask(attachment.flush)
        journal = self._journal
        job = journal.latest(name)
        if job is None:
            named = "" if name is None else f" named {name!r} among its last {MAX_JOBS_EXPLAINED:,}"
            raise InputError(f"this client has run no job{named} since it was attached")
        story = self._ask(attachment.explain, job) or journal.stories.get(job)
        if story is None:
            raise InputError("the job was unfinished when its client was detached")
        return journal.on_own_clock(story)

    def _runs(self, path: str | Path | None) -> list[dict[str, Any]]:
        self._ask(attachment.flush)
        if path is not None:
            write_runs(path, self._session.log)
        rows = csv.DictReader(io.StringIO("".join(runs_text(self._session.log))))
        return [{key: _NUMBERS.get(key, str)(cell) for key, cell in row.items()} for row in rows]

    def _detach(self) -> None:
        self._ask(attachment.flush)
        self._close()

    def _lose(self, why: str) -> None:
        if why.startswith(attachment.BROKEN):
            warnings.warn(why, stacklevel=1)
        self._close()

    def _close(self) -> None:
        self._session.close()
        if _handles.get(self._client) is self:
            del _handles[self._client]

    def _ask(self, request: Callable[..., Coroutine[Any, Any, _T]], *args: Any) -> _T | None:
        """None once detached."""
        blocks.await_ends(self._client)
        with suppress(ConnectionError, CancelledError):
            if self.attached:
                return self._session.wait(self._session.ask(request, *args))
        return None


def attach(
    client: Client,
    cluster: str | Path | None = None,
    *,
    policy: str | None = None,
    lend: bool = True,
) -> Steering:
    """Steer the client's Dask cluster, until the last attached client detaches or closes.

    With an asynchronous client, await this, `detach` and the methods of what it returns.

    Args:
        cluster: a cluster file, with the workers' racks, and classes of jobs.
        policy: as `--policy`.
        lend: whether urgent tasks may run in an extra thread beside this client's tasks.
    """
    if not isinstance(client, Client):
        raise InputError(f"attach needs a distributed.Client, not a {type(client).__name__}")
    dask_private.check_version("this client")

    def join() -> Steering:
        with _attaching:
            former = _handles.get(client)
            # The former goes last, so that the steering doesn't lapse and a refusal costs nothing.
            handle = _handles[client] = Steering(client, cluster, policy, lend)
            if former is not None:
                former._detach()
            return handle

    return _call(client, join)


def detach(client: Client) -> None:
    """Undo `attach`. For a client that is not attached it does nothing."""
    handle = _handles.get(client)
    return handle.detach() if handle else _call(client, lambda: None)


def target(
    target: WrittenTargets = None,
    *,
    job_class: str | None = None,
    name: str | None = None,
) -> AbstractContextManager[None]:
    """All that this thread or asyncio task submits to Dask within the block is one job.

    Args:
        target: such as "p99 < 2s", or "30s" for a deadline, or several.
        job_class: a class of the cluster file, whose targets apply if none is given here.
        name: for `explain` and the runs table.
    """
    return blocks.block(Label("", str(name or ""), str(job_class or ""), parse_targets(target)))


def _call(client: Client, action: Callable[[], _T]) -> _T:
    """Like Dask's own methods, it returns an awaitable on the client's event loop."""
    return cast(_T, asyncio.to_thread(action)) if client.asynchronous else action()
