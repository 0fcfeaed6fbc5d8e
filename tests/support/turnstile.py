"""Tasks for a Dask cluster inside the test's process, which end when the test says so."""

import threading
from collections import defaultdict

from distributed import get_worker

started = []  # (name, worker), in order
_opened = defaultdict(threading.Event)
_all_open = threading.Event()


def step(name, *inputs):
    started.append((name, get_worker().name))
    return name


def hold(name, *inputs):
    step(name)
    while not (_opened[name].wait(0.01) or _all_open.is_set()):
        pass
    return name


def release(*names):
    for name in names:
        _opened[name].set()


def release_all():
    _all_open.set()


def names():
    return [name for name, _ in started]


def reset():
    started.clear()
    _opened.clear()
    _all_open.clear()
