"""Faults injected into real processes, and jobs past each limit. Any violation ends it.

Run as root, or the full disks and the cut links are left out.
"""

import os
import signal
import statistics
import tempfile
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path
from random import Random

from benchmarks.pages import publish, table
from neartime.live.scheduler.pulse import SILENCE_SECONDS
from tests.support import injections
from tests.support.dask_cluster import DaskCluster
from tests.support.oversized_jobs import OVERSIZED_JOBS, refusal
from tests.support.rounds import NODES, SLOTS
from tests.support.testbed import Bed, obstacle

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]


def rounds(folders, random):
    yield injections.kill_tasks(next(folders), random, 60)
    yield injections.spoil_inputs(next(folders), random, changes=24, deletions=0)
    yield injections.spoil_inputs(next(folders), random, changes=6, deletions=20)
    yield injections.signal_runs(next(folders), random, SIGNALS * 2)
    with DaskCluster(next(folders)) as dask:
        dask.add_workers(*NODES, threads=SLOTS)
        for _ in range(15):
            yield injections.kill_workers(next(folders), random, dask)
        for _ in range(3):
            yield injections.poison_workers(next(folders), random, dask)
        yield injections.lose_the_holder(next(folders), random, dask)
        yield injections.freeze_workers(next(folders), random, dask, 3)
        yield injections.signal_runs(next(folders), random, SIGNALS, dask)
        for _ in range(3):
            yield injections.kill_scheduler(next(folders), random, dask)
    if not obstacle():
        yield injections.fill_disk(next(folders), random, 20)
        with Bed(next(folders), injections.RACKS, threads=SLOTS) as bed:
            yield injections.cut_links(next(folders), random, bed, 3)


def fresh_folders(root):
    for number in count():
        (root / str(number)).mkdir()
        yield root / str(number)


def timed_refusal(name, folder):
    code, message, seconds = refusal(name, folder)
    assert code == 2, message
    return name, f"{seconds:.2f} s"


def main(root):
    folders = fresh_folders(root)
    injected, times, loads = Counter(), defaultdict(list), []
    for round in rounds(folders, Random(0)):
        injected += round.injected
        loads.append(os.getloadavg()[0])
        for what, seconds in round.seconds.items():
            times[what] += seconds
    publish(
        __file__,
        "Faults",
        f"{injected.total()} faults were injected into {len(loads)} jobs on real processes, with no"
        " task lost, no wrong output, and no process or temporary folder left.",
        f"A job copies each input, hashes each copy and gathers the hashes, on {len(NODES)} nodes"
        f" of {SLOTS} slots. Its tasks wait halfway, so each fault meets running work. Workers and"
        " the scheduler are `dask` processes, on loopback or, for cut links, in network namespaces."
        " The other faults hit a rehearsal cluster. One checker, `tests/support/verdict.py`,"
        " compares the exit code, the failures, the runs table and every output with what the"
        " faults allow.",
        table(("Fault", "Injected"), injected.items()),
        "## Times",
        "From the fault. At each signal some tasks are running and some paused; all ignore SIGTERM"
        " and SIGHUP, and those of the job have a child in another session that does too. Silence"
        f" is set to its default of {SILENCE_SECONDS:g} s. The machine's load average was"
        f" {min(loads):.1f} to {max(loads):.1f}.",
        table(
            ("Until", "Times", "Median", "Longest"),
            [
                (what, len(each), f"{statistics.median(each):.2f} s", f"{max(each):.2f} s")
                for what, each in times.items()
            ],
        ),
        "## Past a limit",
        "Wall time to refuse the job, with data capped at 1 GiB: of the whole command, or of the"
        " call from Python. [Reading files](readers.md) has cluster files and traces.",
        table(
            ("Too large", "Refused in"),
            [timed_refusal(name, next(folders)) for name in OVERSIZED_JOBS],
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
