"""How fast the planners are, whether their budgets hold, and budgets at work on a live cluster."""

import json
import tempfile
import time
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.pages import compare, publish, table
from neartime import plan_budget
from neartime.formats.samples import read_samples
from neartime.model.topology import Node, Topology
from neartime.planning.advice import advise
from neartime.planning.mix import TaskType
from neartime.planning.network import Network
from neartime.planning.program import solve
from tests.support.dags import job_times, longest, missed_share, random_dag
from tests.support.places import SHARED
from tests.support.running import run, runs_table, write_files

LATENCY = SHARED / "traces" / "latency"
TRACES = {"masstree_first20000.txt": "1", "moses_0413_lats.txt": "2", "tailbench_lats.txt": "2"}
FAN_OUTS = (1, 10, 100, 1000)
SPLITS = 20
HIGHS = "one call of HiGHS"

# Name -> the share of workers that hold data, the replicas, and the exponent of popularity.
LAYOUTS = {
    "Uniform": (1.0, 3, 0.0),
    "Two replicas": (1.0, 2, 0.0),
    "On half the racks": (0.5, 3, 0.0),
    "Zipf 0.9": (1.0, 3, 0.9),
}


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def layout(name, workers, types):
    share, replicas, zipf = LAYOUTS[name]
    random = Random(0)
    nodes = tuple(Node(f"w{number}", f"r{number // 20}") for number in range(workers))
    hosts = [node.name for node in nodes[: int(share * workers)]]
    holders = (tuple(random.sample(hosts, replicas)) for _ in range(types))
    return Topology(nodes), [TaskType(own, rank**-zipf) for rank, own in enumerate(holders, 1)]


def capacity_section():
    rows = []
    for name in LAYOUTS:
        plan, seconds = timed(advise, *layout(name, 5_000, 100_000))
        lifted = f"{plan.capacity_with_copies:,.0f}" if plan.copies else "-"
        network = Network(*layout(name, 1_000, 20_000))
        in_parts, part_seconds = timed(solve, network)
        whole, whole_seconds = timed(solve, network, types_at_once=20_000)
        below = abs(1 - whole.utilisation / in_parts.utilisation)
        smaller = [f"{part_seconds:.1f}s", f"{whole_seconds:.1f}s", f"{below:.3%}"]
        case = f"capacity, 1,000 workers, {name[0].lower()}{name[1:]}"
        compare("plan", case, HIGHS, whole_seconds / part_seconds)
        rows.append([name, f"{seconds:.1f}s", f"{plan.capacity:,.0f}", lifted, *smaller])
    small = Network(*layout("Uniform", 40, 400))
    ours, theirs = (
        min(timed(solve, small, **options)[1] for _ in range(5))
        for options in ({}, {"types_at_once": 20_000})
    )
    compare("plan", "capacity, 40 workers", HIGHS, theirs / ours)
    header = ["Data", "Whole plan", "Capacity", "With 20 copies"]
    return (
        "## Capacity\n\nThe first three columns are for 5,000 workers in racks of 20 and 100,000"
        " task types, and include the advice and its second solve. The last three compare our"
        " solving in parts with one call of HiGHS on the same pooled program, at a fifth of that"
        " size.\n\n"
        + table([*header, "In parts", "One call", "Difference"], rows)
        + f"\n\nA small program is one call anyway. For 40 workers and 400 types it takes"
        f" {ours * 1e3:.0f} ms, against {theirs * 1e3:.0f} ms."
    )


def sample_sets():
    """Each name with a function that gives samples to fit to, and others to test on."""
    random = np.random.default_rng(0)
    for name, column in TRACES.items() if LATENCY.exists() else ():
        times = np.array(read_samples(LATENCY / name, column))
        yield name.split("_")[0], lambda times=times: np.array_split(random.permutation(times), 2)
    for name, draw in {
        "lognormal, sigma 1.5": lambda count: random.lognormal(0, 1.5, count),
        "Pareto, shape 2.1": lambda count: 1 + random.pareto(2.1, count),
    }.items():
        unseen = draw(2_000_000)
        yield name, lambda draw=draw, unseen=unseen: (draw(100_000), unseen)


def samples_section():
    rows = []
    for name, halves in sample_sets():
        splits = [halves() for _ in range(SPLITS)]
        for tasks in FAN_OUTS:
            misses = []
            for seen, unseen in splits:
                budget = plan_budget("p99 < 1s", tasks, samples=seen)
                closed = plan_budget("p99 < 1s", tasks, cv=seen.std() / seen.mean())
                misses.append([missed_share(each, 1, tasks, unseen) for each in (budget, closed)])
            ours, by_cv = np.array(misses).T
            enough = "yes" if budget.enough_samples else "no"
            figures = [f"{ours.mean():.2%}", f"{(ours <= 0.01).sum()}", f"{by_cv.mean():.2%}"]
            rows.append([name, tasks, enough, *figures])
    header = ["Task times", "Tasks", "Enough samples", "Jobs late", f"Safe fits of {SPLITS}"]
    return (
        "## Budgets from samples\n\nThe target is p99, so 1% of jobs may be late. The first three"
        " sets are service times from [TailBench](https://github.com/kimonides/tailbench), about"
        " 20,000 each, split in half at random: the budget is fitted to one half and tested on"
        " the other, scaled to the budget's mean. The last two are fitted to 100,000 draws and"
        " tested on two million. Where the samples are too few, the planner says so.\n\n"
        + table([*header, "Jobs late by the closed form"], rows)
    )


def dag_section():
    late, overspent = [], 0
    for seed in range(30):
        stages = random_dag(2 + 2 * seed, seed, most_tasks=10)
        budget = plan_budget("p99 < 60s", stages=stages)
        path = longest(stages, {stage.name: stage.stage_mean for stage in budget.stages})
        overspent += path > budget.path_mean * (1 + 1e-9)
        late.append(np.mean(job_times(stages, budget, 50_000, seed) > 60))
    rows = []
    for count in (100, 10_000, 100_000):
        stages = random_dag(count, 0, cvs=np.linspace(0, 2, 100))
        rows.append([f"{count:,}", f"{timed(plan_budget, 'p99 < 1h', stages=stages)[1]:.2f}s"])
    return (
        "## Jobs of stages\n\nOn 30 random DAGs of 2 to 60 stages with a p99 target,"
        f" {overspent} had a path whose budgets add up to more than the job's. With every task"
        f" exponential at exactly its budget, {min(late):.2%} to {max(late):.2%} of 50,000"
        " simulated jobs were late.\n\n" + table(["Stages", "Time to split"], rows)
    )


BULK = '[[job]]\nname = "bulk"\ncount = 16\ncommand = ["sleep", "2"]\n'
THREE_STAGES = """
[[job]]
name = "report-{number}"
class = "report"
at = {at}
[[job.stage]]
name = "scan"
count = 4
command = ["sleep", "0.1"]
[[job.stage]]
name = "sort"
count = 2
after = "scan"
command = ["sleep", "0.1"]
[[job.stage]]
name = "sum"
after = "sort"
command = ["sleep", "0.1"]
"""
DEADLINE = '[[job]]\nname = "{0}s"\ntarget = {0}\nestimate = 2\ncommand = ["sleep", "2"]\n'


def live_section():
    reports = "".join(THREE_STAGES.format(number=n, at=0.5 + 0.7 * n) for n in range(10))
    files = {
        "stages.toml": '[class.report]\ntarget = "p99 < 1s"\n' + BULK + reports,
        "deadlines.toml": "".join(map(DEADLINE.format, (30, 7, 5, 1))),
    }
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, files)
        for policy in ("neartime", "fifo"):
            ran = run(folder, "stages.toml", "--slots", "4", "--policy", policy, "--json")
            report = json.loads(ran.stdout)["results"][0]["classes"]["report"]
            rows.append([policy, f"{report['p50']:.2f}s", f"{report['p99']:.2f}s"])
        run(folder, "deadlines.toml", "--slots", "1", "--runs", "runs.csv")
        ends = ", ".join(
            f"the {row['job']} one after {float(row['end']) - float(row['arrived']):.2f}s"
            for row in runs_table(folder / "runs.csv")
            if row["outcome"] == "done"
        )
    return (
        "## Live\n\nTen jobs of three stages (4, 2 and 1 tasks that sleep 0.1s) with the target"
        " p99 < 1s, behind bulk tasks of 2s that fill all 4 slots:\n\n"
        + table(["Policy", "p50", "p99"], rows)
        + f"\n\nFour tasks of 2s on one slot, with deadlines of 30, 7, 5 and 1s, ended: {ends}."
        " The 1s one is flagged as impossible, and runs as best effort."
    )


if __name__ == "__main__":
    sections = (capacity_section, samples_section, dag_section, live_section)
    publish(__file__, "Planning and budgets", *(section() for section in sections))
