"""Whatever a function does, it ends cleanly and the next task is unharmed."""

import ctypes
import os
import pickle
import resource
import sys
import threading
import time

import pytest

import neartime
from tests.support.running import is_gone


class PickyError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raising(make):
    def fail():
        raise make()

    return fail


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def exit_behind_a_fork():
    if os.fork() == 0:
        time.sleep(600)
    os._exit(4)


@pytest.fixture(scope="module")
def cluster():
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with neartime.Cluster(slots=1) as cluster:
        yield cluster


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda: threading.Lock(), pickle.PicklingError, "of type lock, can't be pickled"),
        (raising(lambda: ValueError(threading.Lock())), neartime.TaskError, "ValueError"),
        (raising(lambda: PickyError(1, 2)), neartime.TaskError, "1 and 2"),
        (lambda: os._exit(3), neartime.TaskError, "exit status 3"),
        (lambda: os._exit(0), neartime.TaskError, "exit status 0"),
        (lambda: sys.exit("enough"), SystemExit, "enough"),
        (segfault, neartime.TaskError, "killed by SIGSEGV"),
        (exit_behind_a_fork, neartime.TaskError, "exit status 4"),
        (input, EOFError, "EOF"),
    ],
)
def test_it_fails_cleanly(cluster, function, kind, message):
    error = cluster.submit(function).exception()
    assert isinstance(error, kind)
    assert message in str(error)
    assert cluster.submit(abs, -1).result() == 1


def test_a_crash_among_tiny_tasks_fails_only_that_task(cluster):
    job = cluster.map(lambda n: os._exit(1) if n % 400 == 399 else n, range(1500))
    results = job.results(return_exceptions=True)
    assert [n for n, result in enumerate(results) if result != n] == [399, 799, 1199]


def test_printing_a_lot_and_closing_the_streams(cluster):
    def flood():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        print("x" * 50_000_000)
        sys.stdout.close()
        return "flooded"

    assert cluster.submit(flood).result() == "flooded"
    assert cluster.submit(print, "still fine").exception() is None


def test_a_changed_folder_is_put_back(cluster, tmp_path):
    cluster.submit(os.chdir, tmp_path).result()
    assert cluster.submit(os.getcwd).result() == os.getcwd()  # noqa: PTH109


def test_a_process_that_leaks_is_replaced_and_its_memory_is_reported(cluster):
    def leak(size):
        sys.leaked = b"x" * size
        time.sleep(0.5 if size else 0)
        return os.getpid()

    first = cluster.submit(leak, 0).result()
    assert cluster.submit(leak, 300 << 20).result() == first
    assert is_gone(first)
    assert cluster.submit(leak, 0).result() != first
    assert cluster.summary().peak_memory


def test_large_arguments_and_results(cluster):
    data = os.urandom(30 << 20)
    assert cluster.submit(lambda data: data[::-1], data).result() == data[::-1]
