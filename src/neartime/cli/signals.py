"""The signals that ask a command to stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Handle Ctrl-C, `kill` and a closed terminal alike, but let `nohup` have its way."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


@contextmanager
def first_signal_deferred() -> Iterator[list[int]]:
    """The first signal only goes into the list. A second raises `KeyboardInterrupt`."""
    deferred: list[int] = []

    def defer(number: int, _: object) -> None:
        if deferred:
            raise KeyboardInterrupt
        deferred.append(number)

    with on_signals(defer):
        yield deferred
