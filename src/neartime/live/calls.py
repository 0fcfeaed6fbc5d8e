"""Calling a function on another node. Call and answer travel as bytes that only the ends read."""

import pickle
from collections.abc import Callable
from typing import Any

from neartime.live.work import Station


def pack_call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    return pickle.dumps((function, args, kwargs))


def pack_answer(value: object) -> bytes:
    return pickle.dumps((value, None))


def pack_error(error: Exception) -> bytes:
    return pickle.dumps((None, error))


def answer(station: Station, call: bytes) -> bytes:
    try:
        function, args, kwargs = pickle.loads(call)
        return pack_answer(function(station, *args, **kwargs))
    except Exception as error:
        return pack_error(error)


def unpack_answer(packed: bytes) -> Any:
    value, error = pickle.loads(packed)
    if error is not None:
        raise error
    return value
