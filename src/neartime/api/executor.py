"""The cluster as a `concurrent.futures.Executor`."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from functools import partial
from typing import Any, ParamSpec, TypeVar

from neartime.api.jobs import Job

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Executor(futures.Executor):
    """A target applies to each call, so with one, every call is a job of its own."""

    def __init__(
        self, submit: Callable[..., futures.Future[Any]], map_as_job: Callable[..., Job[Any]] | None
    ) -> None:
        self._submit = submit
        self._map_as_job = map_as_job
        self._unfinished: set[futures.Future[Any]] = set()
        self._is_shut = False
        self._lock = threading.RLock()

    def submit(
        self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> futures.Future[_T]:
        function = partial(fn, **kwargs) if kwargs else fn
        (future,) = self._start(lambda: [self._submit(function, *args)])
        return future

    def map(
        self,
        fn: Callable[..., _T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **later_options: Any,
    ) -> Iterator[_T]:
        """Tiny calls are bundled as need be, so `chunksize` is ignored."""
        map_as_job = self._map_as_job
        if map_as_job is None or later_options:
            return super().map(fn, *iterables, timeout=timeout, **later_options)
        deadline = None if timeout is None else time.monotonic() + timeout
        columns = list(zip(*zip(*iterables, strict=False), strict=True))
        calls = self._start(lambda: map_as_job(fn, *columns) if columns else [])
        return _in_order(calls, deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """The cluster stays open."""
        with self._lock:
            self._is_shut = True
            unfinished = self._unfinished.copy()
        for future in unfinished if cancel_futures else ():
            if not future.running():
                future.cancel()
        if wait:
            futures.wait(unfinished)

    def _start(self, start: Callable[[], Iterable[futures.Future[_T]]]) -> list[futures.Future[_T]]:
        with self._lock:
            if self._is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            calls = list(start())
            self._unfinished.update(calls)
        for future in calls:
            future.add_done_callback(self._unfinished.discard)
        return calls


def _in_order(calls: list[futures.Future[_T]], deadline: float | None) -> Iterator[_T]:
    try:
        for future in calls:
            yield future.result(None if deadline is None else deadline - time.monotonic())
    finally:
        for future in reversed(calls):
            future.cancel()
