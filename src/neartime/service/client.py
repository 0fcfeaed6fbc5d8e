"""The service from Python: `neartime.connect()`."""

import os
import time
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, NamedTuple, Self, TypeVar
from urllib.parse import quote

from neartime.model.limits import MAX_JOBS_LISTED, MAX_REQUEST_BYTES
from neartime.service.destination import Destination
from neartime.service.views import Failure, Job, NodeLoad
from neartime.service.wire import Wire
from neartime.store.folder import StateFolder

_T = TypeVar("_T")
_Name = str | os.PathLike[str]

_POLL_SECONDS: Final = 30.0


class LogPiece(NamedTuple):
    """A piece of what one task printed."""

    stage: str
    task: int
    stream: str  # "stdout" or "stderr"
    data: bytes


def connect(
    url: str | None = None,
    *,
    state: _Name | None = None,
    token: str | None = None,
    ca_file: _Name | None = None,
) -> "Client":
    """Reach the service at a URL, or else the one that holds a state folder on this machine.

    The defaults are NEARTIME_URL, NEARTIME_STATE, NEARTIME_TOKEN and NEARTIME_CA_FILE.
    """
    url = url or (None if state else os.environ.get("NEARTIME_URL"))
    token = token or os.environ.get("NEARTIME_TOKEN")
    ca_file = ca_file or os.environ.get("NEARTIME_CA_FILE")
    return Client(Wire(Destination(url, StateFolder(state), token, ca_file)))


class Client:
    """Safe to share between threads. A refusal raises `InputError`; silence, `ConnectionError`."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    def submit(
        self,
        command: Sequence[_Name] | None = None,
        *,
        folder: _Name = ".",
        key: str | None = None,
        force: bool = False,
        **table: Any,
    ) -> Job:
        """Takes the keys of a `[[job]]` table, with `job_class` for `class`.

        Returns once the job is stored.
        """
        table |= {"command": command, "class": table.pop("job_class", None)}
        table = {name: value for name, value in table.items() if value is not None}
        return self.submit_all(table, None, folder=folder, key=key, force=force)[0]

    def submit_all(
        self,
        table: Mapping[str, Any],
        file: _Name | None,
        *,
        folder: _Name = ".",
        key: str | None = None,
        force: bool = False,
    ) -> list[Job]:
        """A file's jobs and the table's. A table with no command applies to the file's jobs."""
        body = {"folder": Path(folder).absolute(), "job": table, "key": key, "force": force}
        if file is not None:
            from neartime.formats.source import Source

            text = Source(Path(file)).text(MAX_REQUEST_BYTES)
            body["file"] = {"path": Path(file).absolute(), "text": text}
        return [_view(Job, job) for job in self._wire.ask("POST", "/jobs", body)["jobs"]]

    def jobs(self, limit: int | None = 100, unfinished: bool = False) -> list[Job]:
        """Newest first."""
        jobs: list[Job] = []
        page: dict[str, Any] = {"before": None}
        while limit is None or len(jobs) < limit:
            size = MAX_JOBS_LISTED if limit is None else min(MAX_JOBS_LISTED, limit - len(jobs))
            page = self._wire.ask(
                "GET", "/jobs", before=page["before"], limit=size, unfinished=unfinished
            )
            jobs += [_view(Job, job) for job in page["jobs"]]
            if page["before"] is None:
                break
        return jobs

    def job(self, job: Job | int) -> Job:
        return _view(Job, self._wire.ask("GET", _path(job)))

    def wait(self, job: Job | int, timeout: float | None = None) -> Job:
        """Until it has ended, through any restart of the service. Raises `TimeoutError`."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        latest = job if isinstance(job, Job) else self.job(job)
        while latest.ended is None:
            seconds = min(max(deadline - time.monotonic(), 0.0), _POLL_SECONDS)
            latest = _view(Job, self._wire.ask_patiently(_path(job), deadline, wait=seconds))
            if latest.ended is None and time.monotonic() >= deadline:
                raise TimeoutError(f"job {latest.id} is still {latest.state}")
        return latest

    def logs(self, job: Job | int, follow: bool = False) -> Iterator[LogPiece]:
        """What its tasks have printed, in their order; with `follow`, until it has ended."""
        path, wait = _path(job, "/logs"), _POLL_SECONDS if follow else None
        page = self._wire.ask("GET", path, wait=0 if follow else None)
        while True:
            for piece in page["pieces"]:
                data = b64decode(piece["base64"])
                yield LogPiece(piece["stage"], piece["task"], piece["stream"], data)
            if page["cursor"] is None:
                return
            page = self._wire.ask_patiently(path, float("inf"), cursor=page["cursor"], wait=wait)

    def output(self, job: Job | int) -> bytes:
        """All its tasks' standard output, once it has ended."""
        pieces = self.logs(self.wait(job))
        return b"".join(piece.data for piece in pieces if piece.stream == "stdout")

    def failures(self, job: Job | int) -> list[Failure]:
        """The first few tasks that failed."""
        return [_view(Failure, each) for each in self._wire.ask("GET", _path(job, "/failures"))]

    def cancel(self, job: Job | int) -> Job:
        """Returns once the wish is stored. The job ends when its processes are gone."""
        return _view(Job, self._wire.ask("POST", _path(job, "/cancel")))

    def explain(self, job: Job | int, task: str | None = None) -> dict[str, Any]:
        """The recorded reasons, with the same in plain words under `text`."""
        explanation: dict[str, Any] = self._wire.ask("GET", _path(job, "/explanation"), task=task)
        return explanation

    def nodes(self) -> list[NodeLoad]:
        return [_view(NodeLoad, node) for node in self._wire.ask("GET", "/nodes")]

    def drain(self, node: str, undo: bool = False) -> NodeLoad:
        path = f"/nodes/{quote(os.fsencode(node), safe='')}/drain"
        return _view(NodeLoad, self._wire.ask("POST", path, undo=undo))

    def close(self) -> None:
        self._wire.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _path(job: Job | int, rest: str = "") -> str:
    return f"/jobs/{job.id if isinstance(job, Job) else int(job)}{rest}"


def _view(kind: Callable[..., _T], fields: dict[str, Any]) -> _T:
    """A later release's service may tell more."""
    return kind(**{name: fields[name] for name in kind.__annotations__})
