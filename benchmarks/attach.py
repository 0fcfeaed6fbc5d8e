"""Dask programs, plain and attached: what steering costs, and what a target gains."""

import logging
import random
import statistics
import time
from contextlib import contextmanager, nullcontext

import dask
from distributed import Client, LocalCluster, SchedulerPlugin

import neartime
from benchmarks import dask_programs
from benchmarks.busywork import increment, spin
from benchmarks.pages import compare, publish, table

TASK_SECONDS = 0.05
REPEATS = 5
BULK_SECONDS = 3.0
SMALL_JOBS = 5
TINY_TASKS = 3_000


class Peak(SchedulerPlugin):
    name = "peak"

    def start(self, scheduler):
        self.workers, self.bytes = scheduler.workers, 0

    def transition(self, *args, **kwargs):
        self.bytes = max(self.bytes, sum(worker.nbytes for worker in self.workers.values()))


@contextmanager
def local_client(workers):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    options |= {"n_workers": workers, "threads_per_worker": 1, "silence_logs": logging.ERROR}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        for program in dask_programs.PROGRAMS:
            program(client, 0)  # so that the workers' imports are not timed
        yield client


def settle(client):
    while any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()):
        time.sleep(0.02)


def measure(client, program, attached):
    """Its result, seconds, and the most bytes that the workers held."""
    settle(client)
    client.cluster.scheduler.plugins["peak"].bytes = 0
    with neartime.attach(client) if attached else nullcontext():
        began = time.perf_counter()
        result = program(client, TASK_SECONDS)
        seconds = time.perf_counter() - began
    return result, seconds, client.cluster.scheduler.plugins["peak"].bytes


def tiny_tasks(client, seconds):
    return client.gather(client.map(increment, range(TINY_TASKS)))


OVERVIEWED = (dask_programs.array_overlap, dask_programs.frame_shuffle, tiny_tasks)


def cost_row(client, program):
    runs = [[measure(client, program, each) for each in (False, True)] for _ in range(REPEATS)]
    assert all(plain[0] == attached[0] for plain, attached in runs), program.__name__
    row = [program.__name__.replace("_", " ")]
    for column, unit in ((1, 1), (2, 1e6)):
        plain, ours = (statistics.median(run[side][column] for run in runs) for side in (0, 1))
        if column == 1 and program in OVERVIEWED:
            compare("attach", f"{row[0]}, no target", "plain Dask", plain / ours)
        row += [f"{plain / unit:.3g}", f"{ours / unit:.3g}", f"{ours / plain:.2f}×"]
    print(*row, flush=True)
    return row


def one_long_call(seconds):
    """The GIL is not released within `sum`."""
    began = time.thread_time()
    sum(range(10**6))
    sum(range(int(10**6 * seconds / (time.thread_time() - began))))


def mapped(function):
    return lambda client: client.map(function, [BULK_SECONDS] * 200, pure=False)


def shuffle(client):
    frame = dask_programs.frame(0.001, partitions=200).shuffle("key")
    return client.persist(dask_programs.slow_partitions(frame, 0.5))


BULK = {
    "Tasks of 3 s that release the GIL": mapped(time.sleep),
    "A shuffle, then 0.5 s for each partition": shuffle,
    "Tasks of 3 s of Python code": mapped(spin),
    "Tasks of 3 s in one call that holds the GIL": mapped(one_long_call),
}


def small_job_seconds(client, start_bulk, attached):
    """Of each of several small computations, at random moments of another client's work."""
    dice, times = random.Random(0), []
    # Dask's best for this: with 1.0, no bulk task waits on a worker.
    client.cluster.scheduler.WORKER_SATURATION = 1.0
    with (
        neartime.attach(client) if attached else nullcontext(),
        Client(client.cluster, set_as_default=False) as other,
    ):
        bulk = start_bulk(other)
        for _ in range(SMALL_JOBS):
            time.sleep(dice.uniform(0.3, 1.5))
            parts = [dask.delayed(dask_programs.slowly)(number, 0.01) for number in range(4)]
            began = time.perf_counter()
            with neartime.target("p99 < 2s") if attached else nullcontext():
                total = client.compute(dask.delayed(sum)(parts), priority=0 if attached else 100)
                assert total.result() == 6
            times.append(time.perf_counter() - began)
        del bulk, total
    settle(client)
    return times


def gain_row(client, name, start_bulk):
    plain, ours = (small_job_seconds(client, start_bulk, each) for each in (False, True))
    row = [name, *(f"{of(times):.3f}" for times in (plain, ours) for of in (statistics.mean, max))]
    print(*row, flush=True)
    gain = statistics.mean(plain) / statistics.mean(ours)
    compare("attach", f"behind {name[0].lower()}{name[1:]}", "Dask's priorities", gain)
    return [*row, f"{gain:.1f}×"]


def main():
    with local_client(4) as client:
        client.register_plugin(Peak())
        costs = [cost_row(client, program) for program in (*dask_programs.PROGRAMS, tiny_tasks)]
    with local_client(2) as client:
        gains = [gain_row(client, name, start_bulk) for name, start_bulk in BULK.items()]
    publish(
        __file__,
        "Dask programs, plain and attached",
        f"""## What steering costs

One client, no target, and four worker processes of one thread. The programs are in
`benchmarks/dask_programs.py`. Their main tasks sleep for {TASK_SECONDS * 1e3:.0f} ms on top of
their real work; the tasks that Dask adds, such as a reduction's, are much shorter. The last row is
{TINY_TASKS:,} tasks that do nothing. Memory is the most that all workers held at once in task
results, which leaves out a shuffle's own buffers. Each figure is the median of {REPEATS}
alternating runs, and every attached run gave the same result as the plain one.""",
        table(
            ["Program", "Dask, s", "Attached, s", "Ratio", "Dask, MB", "Attached, MB", "Ratio"],
            costs,
        ),
        f"""## What a target gains

Another client keeps two workers of one thread busy. The small computation is four tasks of 10 ms
and their sum, timed at the client, {SMALL_JOBS} times. Plain Dask gives it `priority=100`, with
`worker-saturation` 1.0. Attached, it runs under `target("p99 < 2s")`.""",
        table(["Behind", "Dask mean, s", "Worst", "Attached mean, s", "Worst", "Sooner by"], gains),
        """A borrowed thread needs the GIL. Python code hands it over every 5 ms, but one long
call that holds it stops the whole worker, so urgent work then waits for a slot, as it does in plain
Dask. Run such work through `Cluster.map`, whose tasks are processes and can be paused.""",
    )


if __name__ == "__main__":
    main()
