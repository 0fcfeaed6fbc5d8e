"""Running `neartime run` as its users do, on files that a test lays out."""

import csv
import glob
import subprocess
import time

import psutil

from tests.support.cli import NEARTIME

RUN = (*NEARTIME, "run")

REHEARSAL = """
[racks]
rack1 = ["n1", "n2"]
rack2 = ["n3", "n4"]

[nodes]
rehearsal = true
data = "data/{node}"
"""


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def read_files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def run(folder, *arguments, stdin=None):
    stream = {"stdin": subprocess.DEVNULL} if stdin is None else {"input": stdin}
    return subprocess.run([*RUN, *arguments], cwd=folder, capture_output=True, **stream)


def start(folder, *arguments, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*RUN, *arguments], cwd=folder, **streams | options)


def runs_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def find(folder, pattern):
    """Unlike `Path.glob`, it passes over a folder that vanishes meanwhile."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def pid_in(path):
    """The process id that a task writes to this file."""
    return int(until(lambda: path.exists() and path.read_text().strip()))


def is_stopped(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED
