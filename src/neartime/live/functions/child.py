"""The process in which functions run, one call after another. It imports as little as it can.

It reads a pickled request, and answers with a frame for each call and then a closing frame.
"""

import io
import marshal
import os
import pickle
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import IO, Any

import cloudpickle

FRAME = struct.Struct("<BdQ")  # what it is, the call's seconds, and the length of what follows
RETURNED, RAISED, CLOSING = range(3)

# The pickled function, the submitter's folder, and its module search path.
Recipe = tuple[bytes, str, list[str]]
# Pickled arguments; ahead of those, the results of earlier stages; and where its files lie.
Call = tuple[bytes, tuple[bytes | list[bytes], ...], dict[str, str]]

_paths: dict[str, str] = {}


def path_of(name: str) -> Any:
    """What a `File` turns into when it is unpickled here."""
    from pathlib import Path

    return Path(_paths[name])


class Caller:
    def __init__(self) -> None:
        self._own_path = sys.path.copy()
        self._own_folder = os.getcwd()  # noqa: PTH109 - pathlib takes milliseconds to import
        self._packed = b""
        self._folder = self._own_folder
        self._function: Callable[..., Any] | None = None

    def learn(self, recipe: Recipe) -> None:
        self._packed, folder, search_path = recipe
        self._function = None
        self._folder = folder if os.path.isdir(folder) else self._own_folder  # noqa: PTH112
        sys.path[:] = dict.fromkeys(search_path + self._own_path)

    def call(self, call: Call) -> tuple[int, bytes]:
        packed_args, earlier, paths = call
        try:
            os.chdir(self._folder)
            _paths.clear()
            _paths.update(paths)
            # A function that holds a file must find it anew for each task.
            if self._function is None or paths:
                self._function = pickle.loads(self._packed)
            assert self._function is not None
            value = self._function(*map(_unpack, earlier), *pickle.loads(packed_args))
        except BaseException as error:
            return RAISED, _pack_error(error)
        try:
            return RETURNED, pack(value)
        except Exception as error:
            problem = f"its result, of type {type(value).__name__}, can't be pickled: {error}"
            return RAISED, _pack_error(pickle.PicklingError(problem))


_PLAIN = frozenset({int, float, str, bytes, bool, type(None)})


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        # cloudpickle drops the name of the code's file, which tracebacks need.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def pack(value: object) -> bytes:
    """Pickle with cloudpickle, unless the value is so plain that the faster pickler will do."""
    members = value if type(value) is tuple else (value,)
    if _PLAIN.issuperset(map(type, members)):
        return pickle.dumps(value)
    packed = io.BytesIO()
    _Pickler(packed).dump(value)
    return packed.getvalue()


def _unpack(earlier: bytes | list[bytes]) -> Any:
    return pickle.loads(earlier) if isinstance(earlier, bytes) else list(map(pickle.loads, earlier))


def _pack_error(error: BaseException) -> bytes:
    """Its last line, its traceback, and itself if it can be pickled."""
    import traceback

    frames = error.__traceback__ and error.__traceback__.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    line = traceback.format_exception_only(error)[-1].strip()
    packed = None
    with suppress(Exception):
        packed = cloudpickle.dumps(error)
    return pickle.dumps((line, text, packed))


def serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    caller = Caller()
    own_id = os.getpid()
    while True:
        recipe, until, calls = pickle.load(requests)
        if recipe is not None:
            caller.learn(recipe)
        for call in calls:
            began = time.monotonic()
            kind, packed = caller.call(call)
            _flush_prints()
            if os.getpid() != own_id:
                os._exit(0)  # the function forked, and the fork returned
            answers.write(FRAME.pack(kind, time.monotonic() - began, len(packed)))
            answers.write(packed)
            answers.flush()
            # After the write: the parent relies on no call beginning whose predecessor's result
            # it could not have read by then.
            if time.monotonic() > until:
                break
        answers.write(FRAME.pack(CLOSING, 0.0, 0))
        answers.flush()


def _flush_prints() -> None:
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except Exception:
        # The function closed or replaced them, and the next one should not suffer for it.
        sys.stdout, sys.stderr = (open(fd, "w", closefd=False) for fd in (1, 2))  # noqa: SIM115


def main(print_to: int) -> None:
    """Takes standard input and output for itself, so that functions can't disturb them."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(print_to, 1)
    with suppress(EOFError, BrokenPipeError):
        serve(requests, answers)
    os._exit(0)  # threads that functions left must not keep it alive
