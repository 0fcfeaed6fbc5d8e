"""The cluster as a `concurrent.futures.Executor`."""

import threading
from collections.abc import Callable
from concurrent import futures
from functools import partial
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Executor(futures.Executor):
    """Each call is a job of its own, so a target applies to each call."""

    def __init__(self, submit: Callable[..., futures.Future[Any]]) -> None:
        self._submit = submit
        self._unfinished: set[futures.Future[Any]] = set()
        self._is_shut = False
        self._lock = threading.RLock()

    def submit(
        self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> futures.Future[_T]:
        with self._lock:
            if self._is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            future = self._submit(partial(fn, **kwargs) if kwargs else fn, *args)
            self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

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
