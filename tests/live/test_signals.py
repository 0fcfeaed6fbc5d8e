"""Nothing survives Neartime, however it ends; and Ctrl-Z stops the tasks with it."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.places import ROOT
from tests.support.running import is_gone, is_stopped, pid_in, until

PROGRAM = """
import pathlib, sys, time, neartime
from tests.support.functions import hold_with_strays
folder = pathlib.Path(sys.argv[1])
with neartime.Cluster(slots=1) as cluster:
    bulk = cluster.submit(hold_with_strays, folder, "bulk")
    while not (folder / "urgent.wanted").exists():
        time.sleep(0.01)
    cluster.submit(hold_with_strays, folder, "urgent", target="1h").result()
"""


@pytest.fixture
def scene(tmp_path):
    """A program with one task running and one paused, and their processes by name."""
    (tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    argv = [sys.executable, "-c", PROGRAM, tmp_path]
    with subprocess.Popen(argv, cwd=ROOT, env=env, process_group=0) as program:
        try:
            pids = {name: pid_in(tmp_path / name) for name in ("bulk", "bulk.stray")}
            (tmp_path / "urgent.wanted").touch()
            pids |= {name: pid_in(tmp_path / name) for name in ("urgent", "urgent.stray")}
            until(lambda: is_stopped(pids["bulk"]) and is_stopped(pids["bulk.stray"]))
            yield program, pids
        finally:
            program.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_every_process_and_folder_goes(scene, tmp_path, number):
    program, pids = scene
    began = time.monotonic()
    os.killpg(program.pid, number)
    until(lambda: all(map(is_gone, pids.values())))
    print(f"gone after {time.monotonic() - began:.2f} s")
    program.wait()
    until(lambda: not any((tmp_path / "tmp").iterdir()))


def test_ctrl_z_stops_the_tasks_and_fg_resumes_only_those_that_ran(scene, tmp_path):
    program, pids = scene
    os.killpg(program.pid, signal.SIGTSTP)
    until(lambda: all(map(is_stopped, [program.pid, *pids.values()])))
    os.killpg(program.pid, signal.SIGCONT)
    until(lambda: not is_stopped(pids["urgent"]) and not is_stopped(pids["urgent.stray"]))
    until(lambda: is_stopped(pids["bulk"]))
    (tmp_path / "go").touch()
    assert program.wait() == 0
    assert all(map(is_gone, pids.values()))
