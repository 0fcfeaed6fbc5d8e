"""Keeping Python's garbage collector from slowing a command's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Modules and traces are many objects that last, which the collector would visit in vain."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
