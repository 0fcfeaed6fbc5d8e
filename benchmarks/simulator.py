"""The simulator's speed and memory, beside plain SimPy models of the same cluster."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import simpy_model
from benchmarks.pages import compare, publish, table
from neartime.simulation.loading import load_source
from neartime.simulation.source import Pace

WORKERS = 500
LOAD = 0.8
TASKS = 150_000
TRACE_JOBS = (4_000, 400_000)
MANY_TASKS = 10_000_000


def racks(workers: int) -> dict[str, str]:
    size = simpy_model.RACK_SIZE
    return {f"rack{n // size}": f"w[{n + 1}-{n + size}]" for n in range(0, workers, size)}


def best_of_two(run: Callable[[], object]) -> float:
    seconds = []
    for _ in range(2):
        start = time.process_time()
        run()
        seconds.append(time.process_time() - start)
    return min(seconds)


def our_rate(policy: str, workers: int = WORKERS, tasks: int = TASKS, fan_out: int = 1) -> float:
    tables = {"simulation": {"tasks": tasks}, "data": {"d": {}}, "workload": [{"tasks": fan_out}]}
    source = load_source({"racks": racks(workers)} | tables)
    return tasks / best_of_two(partial(source.run, policy, Pace(LOAD * workers / fan_out, LOAD)))


def simpy_rate(rule: str) -> float:
    tasks = partial(simpy_model.random_tasks, WORKERS, LOAD, TASKS)
    return TASKS / best_of_two(lambda: simpy_model.simulate(rule, WORKERS, tasks()))


def command(*arguments: object) -> tuple[float, float]:
    """Processor seconds and peak MB of `python -m ...`."""
    child = subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def against_simpy(ours: dict[str, float], theirs: dict[str, float], unit: str) -> str:
    rows = [[f"SimPy, {rule}", f"{rate:,.0f}", "", ""] for rule, rate in theirs.items()]
    rows += [
        [f"Neartime, {name}", f"{rate:,.0f}", *(f"{rate / peer:.1f}×" for peer in theirs.values())]
        for name, rate in ours.items()
    ]
    return table(["Model", unit, *(f"Against {rule}" for rule in theirs)], rows)


def generated() -> str:
    theirs = {rule: simpy_rate(rule) for rule in simpy_model.RULES}
    ours = {
        f"`{name}`": our_rate(name) for name in ("neartime", "balanced-pandas", "locality-only")
    }
    ours["`neartime`, jobs of 20 tasks"] = our_rate("neartime", fan_out=20)
    for rule, rate in theirs.items():
        compare("simulate", f"{TASKS:,} tasks", f"SimPy, {rule}", ours["`neartime`"] / rate)
    return against_simpy(ours, theirs, "Tasks/s")


def by_size() -> str:
    costs = {size: 1e6 / our_rate("neartime", size, 2 * TASKS) for size in (100, 1_000, 10_000)}
    rows = [
        [f"{size:,}", f"{cost:.1f}", f"{cost / costs[100]:.1f}×"] for size, cost in costs.items()
    ]
    return table(["Workers", "µs per task", "Against 100"], rows)


def replayed(folder: Path, cluster: Path, jobs: int) -> str:
    trace = folder / "trace.jsonl"
    with trace.open("w", encoding="utf-8") as file:
        for n, (at, work, holders) in enumerate(simpy_model.random_tasks(WORKERS, LOAD, jobs)):
            task = {"work": round(work, 6), "on": [f"w{holder + 1}" for holder in holders]}
            print(json.dumps({"job": f"j{n}", "at": round(at, 6), "tasks": [task]}), file=file)

    def rate(*arguments: object) -> float:
        return jobs / min(command(*arguments)[0] for _ in range(2))

    theirs = {
        rule: rate("benchmarks.simpy_model", rule, WORKERS, trace) for rule in simpy_model.RULES
    }
    ours = rate("neartime", "simulate", "--cluster", cluster, "--trace", trace, "--json")
    for rule, peer in theirs.items():
        compare("simulate", f"a trace of {jobs:,} jobs", f"SimPy, {rule}", ours / peer)
    return against_simpy({"`neartime`": ours}, theirs, f"Jobs/s, of {jobs:,}")


def long_run(folder: Path, cluster: Path) -> str:
    scenario = folder / "long.toml"
    scenario.write_text(f"[simulation]\ntasks = {MANY_TASKS}\n", encoding="utf-8")
    seconds, peak = command("neartime", "simulate", scenario, "--cluster", cluster, "--json")
    return (
        f"`neartime simulate` ran {MANY_TASKS:,} one-task jobs and summarised them in"
        f" {seconds:.0f} s, with a peak resident memory of {peak:.0f} MB."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cluster = folder / "cluster.toml"
        lines = [f'{rack} = "{nodes}"' for rack, nodes in racks(WORKERS).items()]
        cluster.write_text("\n".join(["[racks]", *lines]), encoding="utf-8")
        publish(
            __file__,
            "Simulator speed",
            f"The cluster has {WORKERS} one-slot workers in racks of {simpy_model.RACK_SIZE}, with"
            " speeds 1 / 0.9 / 0.5. Exponential tasks read blocks of three replicas, at load"
            f" {LOAD}. Times are processor seconds.",
            "The SimPy models are in `benchmarks/simpy_model.py`. `balanced-pandas` simulates the"
            " same system, with all three levels. `shortest-holder` never runs a task away from its"
            " data, and is about the least that a SimPy model can do for a task. Neither keeps a"
            " runs table or knows of jobs, targets or pausing.",
            "## Generated tasks",
            f"The better of two runs of {TASKS:,} tasks. Drawing and summarising them are included."
            " The capacity program, which `simulate` solves once for all its runs, is not.",
            generated(),
            "## Cluster size",
            f"The default policy on {2 * TASKS:,} tasks. The growth is spread over every step that"
            " touches a worker or a running task, probably because they no longer fit in the"
            " processor's cache.",
            by_size(),
            "## A trace, end to end",
            "One-task jobs, from starting Python to the printed summary; the better of two runs.",
            *(replayed(folder, cluster, jobs) for jobs in TRACE_JOBS),
            "## Memory",
            long_run(folder, cluster),
        )


if __name__ == "__main__":
    main()
