"""Urgent jobs behind bulk work, beside three ways of setting up Dask.

Name `sleeping`, `computing` or `commands` on the command line to run only that part.
"""

import logging
import multiprocessing
import random
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from csv import DictReader
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import numpy as np
from distributed import Client, LocalCluster

import neartime
from benchmarks.busywork import doze, spin
from benchmarks.pages import compare, publish, table
from neartime.live.dask_private import PortlessWorker, keep_inproc_offline
from neartime.model.units import format_duration

URGENT_JOBS = 500
URGENT_TASKS = 4
SEED = 1


@dataclass(frozen=True)
class Scenario:
    task: object
    slots: int
    urgent_seconds: float
    urgent_per_second: float
    bulk_seconds: tuple[float, float]
    bulk_load: float

    def arrivals(self):
        """(time, is it urgent, seconds of each task) in time order, the same for every set-up."""
        draw = random.Random(SEED)
        span = URGENT_JOBS / self.urgent_per_second
        events = [(draw.uniform(0, span), True, self.urgent_seconds) for _ in range(URGENT_JOBS)]
        bulk_work = self.bulk_load * self.slots * span
        while bulk_work > 0:
            events.append((draw.uniform(0, span), False, draw.uniform(*self.bulk_seconds)))
            bulk_work -= events[-1][2]
        return sorted(events)


SLEEPING = Scenario(doze, 8, 0.05, 2.0, (2.0, 4.0), bulk_load=0.8)
COMPUTING = Scenario(spin, 2, 0.01, 10.0, (0.4, 0.8), bulk_load=0.6)


@contextmanager
def on_neartime(scenario):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.toml")
        path.write_text(f'[racks]\nr = ["n[1-{scenario.slots}]"]\n[nodes]\nrehearsal = true\n')
        with neartime.Cluster(path) as cluster:

            def submit(urgent, seconds):
                target = "p99 < 500ms" if urgent else None
                return list(cluster.map(scenario.task, seconds, target=target))

            yield submit


@contextmanager
def on_dask(scenario, priorities=False, reserve=False):
    if scenario.task is doze:
        # Sleeping tasks need no processes of their own, and Dask answers soonest without them.
        keep_inproc_offline()
        workers = {"processes": False, "worker_class": PortlessWorker}
    else:
        workers = {"host": "127.0.0.1", "worker_dashboard_address": "127.0.0.1:0"}
    saturation = {"distributed.scheduler.worker-saturation": 1.0} if priorities else {}
    with (
        dask.config.set(saturation),
        LocalCluster(
            n_workers=scenario.slots, threads_per_worker=1, memory_limit=0,
            dashboard_address="127.0.0.1:0", silence_logs=logging.ERROR, **workers,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        reserved, *others = client.nthreads()

        def submit(urgent, seconds):
            return client.map(
                scenario.task,
                seconds,
                key=[f"{'urgent' if urgent else 'bulk'}-{uuid.uuid4().hex}" for _ in seconds],
                priority=10 if urgent and priorities else 0,
                workers=([reserved] if urgent else others) if reserve else None,
            )

        yield submit


SET_UPS = {
    "Dask as shipped": on_dask,
    "Dask with priorities and `worker-saturation` 1.0": partial(on_dask, priorities=True),
    "Dask with one worker reserved": partial(on_dask, reserve=True),
    "Neartime": on_neartime,
}


def measure(scenario, name):
    """Urgent p50 and p99, and the bulk mean, from submission to the submitter's hearing of it."""
    with SET_UPS[name](scenario) as submit:
        # Futures are kept, because Dask queues tasks only once their group is large.
        kept = []
        for urgent in (False, True) * 3 * scenario.slots:
            kept += submit(urgent, [0.01] * (URGENT_TASKS if urgent else 1))
            kept[-1].result()
        time.sleep(2)
        arrivals = scenario.arrivals()
        latencies = np.zeros(len(arrivals))
        finished = threading.Semaphore(0)

        def note(job, submitted, future):
            latencies[job] = time.monotonic() - submitted
            finished.release()

        warmed, zero = len(kept), time.monotonic()
        for job, (at, urgent, seconds) in enumerate(arrivals):
            time.sleep(max(0.0, zero + at - time.monotonic()))
            submitted = time.monotonic()
            for future in submit(urgent, [seconds] * (URGENT_TASKS if urgent else 1)):
                future.add_done_callback(partial(note, job, submitted))
                kept.append(future)
        for future in kept[warmed:]:
            finished.acquire()
            future.result()
    is_urgent = np.array([urgent for _, urgent, _ in arrivals])
    p50, p99 = np.percentile(latencies[is_urgent], [50, 99], method="inverted_cdf")
    return p50, p99, latencies[~is_urgent].mean()


def side_by_side(case, scenario, at_once):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(at_once, context, max_tasks_per_child=1) as pool:
        results = dict(zip(SET_UPS, pool.map(partial(measure, scenario), SET_UPS), strict=True))
    ours, shipped = results["Neartime"], results["Dask as shipped"]
    for name in list(SET_UPS)[1:-1]:
        compare("Python", f"urgent p99, {case} tasks", name, results[name][1] / ours[1])
    compare("Python", f"bulk mean, {case} tasks", "Dask as shipped", shipped[2] / ours[2])
    return table(
        ["Scheduler", "Urgent p50", "Urgent p99", "p99 ÷ Neartime's", "Bulk mean", "÷ as shipped"],
        [
            [
                name, format_duration(p50), format_duration(p99), f"{p99 / ours[1]:.1f}×",
                format_duration(bulk), f"{bulk / shipped[2]:.3f}",
            ]
            for name, (p50, p99, bulk) in results.items()
        ],
    )  # fmt: skip


def four_commands(rounds=20):
    jobs = f'[[job]]\nname = "bulk"\ncount = 4\ncommand = ["sleep", "{rounds / 2 + 2}"]\n'
    for number in range(rounds):
        jobs += f'[[job]]\nname = "urgent-{number}"\nat = {1 + number / 2}\ntarget = "1s"\n'
        jobs += 'count = 4\ncommand = ["sleep", "0.1"]\n'
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobs.toml").write_text(jobs)
        run = [sys.executable, "-m", "neartime", "run", "jobs.toml", "--slots=4", "--runs=runs.csv"]
        subprocess.run(run, cwd=folder, check=True, capture_output=True)
        rows = list(DictReader(Path(folder, "runs.csv").read_text().splitlines()))
    ends = {}
    for row in rows:
        if row["job"] != "bulk":
            seconds = float(row["end"]) - float(row["arrived"])
            ends[row["job"]] = max(ends.get(row["job"], 0.0), seconds)
    median, worst = map(format_duration, np.percentile(list(ends.values()), [50, 100]))
    return f"""
## Four urgent commands at four busy slots

`neartime run --slots 4`, with a long command on every slot, gets {rounds} jobs of four
`sleep 0.1` commands. All four had ended {median} after their arrival in the median job, and
{worst} after it in the worst.
"""


def sleeping():
    return f"""
## Sleeping tasks on eight slots

Bulk tasks of 2–4 s keep the slots 80% busy. Two urgent jobs arrive each second, each of four 50 ms
tasks. Tasks wait in 10 ms sleeps, so that eight slots fit on two cores and a pause really delays
them. Each set-up has a process of its own, with its workers in it. To save time the three of Dask
run together, which can add a few milliseconds to their latencies, and Neartime runs after them.

{side_by_side("sleeping", SLEEPING, at_once=len(SET_UPS) - 1)}
"""


def computing():
    return f"""
## CPU-bound tasks on two slots

Tasks are a fifth as long, so that the set-ups can run one after another: bulk tasks use 0.4–0.8 s
of processor time, and ten urgent jobs arrive each second, each of four 10 ms tasks. Together they
keep the slots 80% busy. Dask's workers are processes. Schedulers and submitters compete with the
tasks for the cores. A reserved worker leaves bulk work too little, so that backlog grows for as
long as the run lasts.

{side_by_side("CPU-bound", COMPUTING, at_once=1)}
"""


def main():
    parts = {"sleeping": sleeping, "computing": computing, "commands": four_commands}
    chosen = [name for name in parts if name in sys.argv] or parts
    method = f"""
One-slot workers get bulk tasks and {URGENT_JOBS} urgent jobs, which arrive
at random times that are the same for every scheduler. Latency runs from the call that submits a
job to the submitter's hearing of its last task. Neartime's urgent jobs have the target
`p99 < 500ms`.
"""
    publish(__file__, "Urgent jobs behind bulk work", method, *(parts[name]() for name in chosen))


if __name__ == "__main__":
    main()
