"""Jobs past each limit, as files, standard input, flags and calls from Python."""

import resource
import subprocess
import sys
import time

from neartime.model import limits
from tests.support.oversized import MEMORY_CAP
from tests.support.running import RUN

_TASKS = limits.MAX_TASKS_PER_JOB
_STAGES = limits.MAX_STAGES_PER_JOB
_SLOTS = limits.MAX_SLOTS_PER_NODE
_JOB = '[[job]]\ncommand = ["touch", "started"]\n'
_STAGE = '[[job.stage]]\nname = "{}"\nshell = "touch started"\n'
_TOUCH = ("--", "touch", "started")
# It prints how long the call took, since starting a cluster is no part of refusing a job.
_PROGRAM = """
import functools, itertools, sys, time, neartime
from neartime import Cluster, Command
with Cluster(slots=1) as cluster:
    began = time.monotonic()
    try:
        {}
    except neartime.InputError as error:
        print(time.monotonic() - began)
        print(error, file=sys.stderr)
        sys.exit(2)
"""


def _file(make):
    return lambda folder: (folder / "j.toml").write_text(make()) and [*RUN, "j.toml"]


def _flags(*flags):
    return lambda folder: [*RUN, *map(str, flags), *_TOUCH]


def _piped(source, *flags):
    return lambda folder: ["sh", "-c", f'{source} | "$@"', "sh", *RUN, *flags, *_TOUCH]


def _python(call):
    return lambda folder: [sys.executable, "-c", _PROGRAM.format(call)]


# What is too large -> a function that readies it in a folder, and returns the command.
OVERSIZED_JOBS = {
    "jobs file: count": _file(lambda: f"{_JOB}count = {_TASKS + 1}"),
    "jobs file: tasks of all stages": _file(
        lambda: "[[job]]\n" + "".join(f"{_STAGE.format(n)}count = {_TASKS}\n" for n in "ab")
    ),
    "jobs file: stages": _file(
        lambda: "[[job]]\n" + "".join(map(_STAGE.format, range(_STAGES + 1)))
    ),
    "jobs file: slots of a task": _file(lambda: f"{_JOB}slots = {_SLOTS + 1}"),
    "jobs file: retries": _file(lambda: f"{_JOB}retries = {limits.MAX_RETRIES + 1}"),
    "jobs file: size": _file(lambda: _JOB.ljust(limits.MAX_CONFIG_BYTES + 1, "#")),
    "jobs file: rehearsal nodes": _file(
        lambda: (
            f'[racks]\nr = "n[1-{limits.MAX_REHEARSAL_NODES + 1}]"\n'
            f"[nodes]\nrehearsal = true\n{_JOB}"
        )
    ),
    "standard input: endless lines": _piped("yes", "--each", "-"),
    "standard input: endless names": _piped("cat /dev/zero", "-0"),
    "standard input: endless long lines": _piped(f"yes {'x' * 1000}", "--each", "-"),
    "--count": _flags("--count", 10**30),
    "--slots": _flags("--slots", _SLOTS + 1),
    "--task-slots": _flags("--task-slots", _SLOTS + 1),
    "Python: map over a range": _python("cluster.map(abs, range(10**12))"),
    "Python: map over a range beyond 64 bits": _python("cluster.map(abs, range(10**30))"),
    "Python: map over endless numbers": _python("cluster.map(abs, itertools.count())"),
    "Python: tasks of all stages": _python(
        f"cluster.run(cluster.stage(abs, range({_TASKS})).then(abs))"
    ),
    "Python: stages": _python(
        f"cluster.run(functools.reduce(lambda s, _: s.then(abs), range({_STAGES}),"
        " cluster.stage(abs, [1])))"
    ),
    "Python: endless items": _python(
        "cluster.commands(Command(['true'], items=itertools.repeat('x')))"
    ),
    "Python: slots of a node": _python(f"Cluster(slots={_SLOTS + 1})"),
    "Python: slots of a task": _python(f"cluster.submit(abs, 1, slots={_SLOTS + 1})"),
}


def refusal(name, folder):
    """The exit code, message and seconds of a fresh process under the memory cap."""
    command = OVERSIZED_JOBS[name](folder)
    began = time.monotonic()
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60,
        # Not the address space, of which each thread reserves much that it never uses.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )  # fmt: skip
    return done.returncode, done.stderr, float(done.stdout or time.monotonic() - began)
