"""Tasks for the live benchmarks, in a module that task processes can import quickly."""

import time

_STEP_SECONDS = 0.01


def doze(seconds):
    """Sleep in short steps, so that a pause delays the task as it would delay real work."""
    while seconds > 0:
        began = time.monotonic()
        time.sleep(min(seconds, _STEP_SECONDS))
        seconds -= min(time.monotonic() - began, 2 * _STEP_SECONDS)


def spin(seconds):
    """Use so much processor time."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(1000))


def increment(number):
    return number + 1
