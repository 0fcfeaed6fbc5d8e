"""Short commands and tiny functions, beside other ways of running them."""

import logging
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import hyperqueue_peer
from benchmarks.busywork import increment
from benchmarks.pages import compare, publish, table
from neartime.model.units import format_duration, format_size

SLOTS = os.cpu_count()
ROUNDS = 3
COMMANDS = (500, 10_000)
CALLS = (500, 5_000)
RUN = [sys.executable, "-m", "neartime", "run"]

HYPERQUEUE = """
job = Job()
tasks = [job.program(["true", line.strip()], stdout=None, stderr=None) for line in sys.stdin]
job.program(["echo"], stdout=ends, stderr=None, deps=tasks)
client.submit(job)
reader.read(1)
"""


def command_runners():
    runners = {
        "`neartime run`": [*RUN, "--each", "-", "--", "true"],
        "`xargs -P`": ["xargs", "-n1", f"-P{SLOTS}", "true"],
    }
    if shutil.which("parallel"):
        runners["GNU parallel"] = ["parallel", "--will-cite", f"-j{SLOTS}", "/bin/true"]
    if hyperqueue_peer.can_run():
        runners["HyperQueue"] = hyperqueue_peer.command(HYPERQUEUE)
    return runners


def time_command(argv, count):
    lines = "".join(f"{number}\n" for number in range(count)).encode()
    began = time.perf_counter()
    subprocess.run(argv, input=lines, check=True, capture_output=True)
    return time.perf_counter() - began


def time_map(run_map, count):
    began = time.perf_counter()
    results = run_map(range(count))
    seconds = time.perf_counter() - began
    assert results == list(range(1, count + 1))
    return seconds


def best_times(run_map, counts, rounds):
    time_map(run_map, 100)
    return [min(time_map(run_map, count) for _ in range(rounds)) for count in counts]


def on_neartime(counts=CALLS, rounds=ROUNDS):
    import neartime

    with neartime.Cluster() as cluster:
        return best_times(lambda items: cluster.map(increment, items).results(), counts, rounds)


def on_dask(processes):
    from distributed import Client, LocalCluster

    from neartime.live.dask_private import PortlessWorker, keep_inproc_offline

    keep_inproc_offline()
    apart = {"n_workers": SLOTS, "host": "127.0.0.1", "worker_dashboard_address": "127.0.0.1:0"}
    within = {"n_workers": 1, "threads_per_worker": SLOTS, "worker_class": PortlessWorker}
    with (
        LocalCluster(
            processes=processes, dashboard_address="127.0.0.1:0", silence_logs=logging.ERROR,
            **(apart if processes else within),
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        run_map = partial(client.map, increment, pure=False)
        return best_times(lambda items: client.gather(run_map(items)), CALLS, ROUNDS)


def on_pool(chunksize):
    with ProcessPoolExecutor(SLOTS) as pool:
        run_map = partial(pool.map, increment, chunksize=chunksize)
        return best_times(lambda items: list(run_map(items)), CALLS, ROUNDS)


def one_huge_job(count):
    (seconds,) = on_neartime([count], rounds=1)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def in_a_fresh_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def rates(interface, unit, counts, seconds):
    """The first entry is Neartime's."""
    ours = next(iter(seconds.values()))
    header = ["Runner"]
    for count in counts:
        header += [f"{count:,} {unit}, per second", "Neartime ÷ this"]
    rows = [[name] for name in seconds]
    for row, times in zip(rows, seconds.values(), strict=True):
        for count, taken, own in zip(counts, times, ours, strict=True):
            row += [f"{count / taken:,.0f}", f"{taken / own:.2f}×"]
            if times is not ours:
                compare(interface, f"{count:,} {unit}", row[0], taken / own)
    return table(header, rows)


def commands():
    runners = command_runners()
    seconds = {name: [float("inf")] * len(COMMANDS) for name in runners}
    for column, count in enumerate(COMMANDS):
        for _ in range(2):
            for name, argv in runners.items():
                seconds[name][column] = min(seconds[name][column], time_command(argv, count))
    one = sorted(time_command([*RUN, "--", "true"], 0) for _ in range(7))[3]
    helping = sorted(time_command([*RUN[:-1], "--help"], 0) for _ in range(7))[3]
    return f"""
## Short commands

Each runner reads lines from standard input and runs `true` on each, {SLOTS} at a time. Start-up is
included, and the better of two runs counts. Neartime and GNU parallel keep each command's output
apart; `xargs` does not, and HyperQueue, run through its Python package, is told to discard it.

{rates("run", "commands", COMMANDS, seconds)}

`neartime run -- true` takes {format_duration(one)} from start to exit, and `neartime --help`
{format_duration(helping)}, each the median of seven runs.
About half of the first is importing Dask.
"""


def functions():
    runners = {
        "`Cluster.map`": (on_neartime,),
        "Dask `client.map`, worker processes": (on_dask, True),
        "Dask `client.map`, threads in the process": (on_dask, False),
        "`ProcessPoolExecutor.map`": (on_pool, 1),
        "`ProcessPoolExecutor.map`, `chunksize=250`": (on_pool, 250),
    }
    seconds = {name: in_a_fresh_process(*runner) for name, runner in runners.items()}
    return f"""
## Tiny functions

Each runner maps a function that adds one over a range, on workers that have already started, and
collects the results. The best of {ROUNDS} runs counts.

{rates("Python", "calls", CALLS, seconds)}
"""


def huge():
    runs = {count: in_a_fresh_process(one_huge_job, count) for count in (100_000, 1_000_000)}
    rows = [
        [
            f"{count:,}",
            format_duration(seconds),
            f"{seconds / count * 1e6:.1f} µs",
            format_size(peak),
        ]
        for count, (seconds, peak) in runs.items()
    ]
    return f"""
## A million tasks

One `Cluster.map` of the same function. The process holds the submitter, the scheduler, the worker
and all results.

{table(["Tasks", "Time", "Time per task", "Peak memory of the process"], rows)}
"""


def main():
    parts = {"commands": commands, "functions": functions, "huge": huge}
    chosen = [name for name in parts if name in sys.argv] or parts
    publish(__file__, "Tiny tasks", *(parts[name]() for name in chosen))


if __name__ == "__main__":
    main()
