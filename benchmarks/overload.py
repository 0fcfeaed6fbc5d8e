"""What admission does to targets when a cluster copes, and when it is offered far too much."""

from concurrent.futures import ProcessPoolExecutor
from itertools import repeat, takewhile

import numpy as np

from benchmarks.pages import publish, table
from neartime.model.columns import JOB_ROW, STRETCH_ROW
from neartime.model.runlog import DONE
from neartime.policies.registry import load_policy
from neartime.simulation.engine import Engine
from neartime.simulation.loading import load_source

WORKERS = 96
SECONDS = 2000
THREE_CLASSES = {"quick": (0.6, 6), "middling": (3, 30), "slow": (15, 150)}
FAN_OUT = {"tasks": [1, 4, 10]}


def stages(work):
    return {
        "stage": [
            {"name": "map", "tasks": 6, "work": work / 2},
            {"name": "sort", "tasks": 3, "work": work / 2, "after": ["map"]},
            {"name": "merge", "work": work / 4, "after": ["sort"]},
        ]
    }


# Name -> each class's mean task time and p99 target, and the table of its tasks.
CASES = {
    "Three classes": (THREE_CLASSES, lambda work: {"work": work, **FAN_OUT}),
    "Constant times": (
        {name: (work, limit / 2) for name, (work, limit) in THREE_CLASSES.items()},
        lambda work: {"work": work, "distribution": "constant", **FAN_OUT},
    ),
    "Heavy tails": (
        {name: (work, limit * 4) for name, (work, limit) in THREE_CLASSES.items()},
        lambda work: {"work": work, "distribution": "lognormal", "cv": 2, **FAN_OUT},
    ),
    "Three stages": (THREE_CLASSES, stages),
    "Bursts": (
        THREE_CLASSES,
        lambda work: {"work": work, "bursts": {"peak": 3, "length": 10}, **FAN_OUT},
    ),
    "One class of lone tasks": ({"only": (1.5, 12)}, lambda work: {"work": work}),
    "One class, 5 to 200 tasks": (
        {"only": (1, 20)},
        lambda work: {"work": work, "tasks": [5, 40, 200]},
    ),
}


def scenario(case, overload):
    classes, tasks_of = CASES[case]
    workloads = [{"class": name, **tasks_of(work)} for name, (work, _) in classes.items()]
    return {
        "racks": {f"r{rack}": [f"r{rack}n[1-{WORKERS // 6}]"] for rack in range(6)},
        "speed": {"rack": 0.8, "remote": 0.5},
        "class": {
            name: {"target": f"p99 < {limit}s", "overload": overload}
            for name, (_, limit) in classes.items()
        },
        "data": {"blocks": {"blocks": 2000, "zipf": 0.8}},
        "workload": [*workloads, {"name": "bulk", "work": 5, "share": len(classes) / 9}],
    }


def measure(case, load, overload="best-effort"):
    source = load_source(scenario(case, overload))
    engine = Engine(source.topology, load_policy("neartime"))
    verdicts = []
    for spec in takewhile(lambda spec: spec.at < SECONDS, source.jobs(source.pace(load).rate, 0)):
        engine.run_until(spec.at)
        verdicts.append(engine.submit(spec).verdict)
    counts, slot_time = tally(engine.log, verdicts)
    jobs, promised, kept, shed, on_time = counts.T
    worst = np.argmin(np.where(promised > 0, kept / np.maximum(promised, 1), np.inf))
    return [
        f"{promised.sum() / jobs.sum():.1%}",
        f"{shed.sum() / jobs.sum():.2%}",
        f"{kept.sum() / promised.sum():.2%}" if promised.any() else "-",
        f"{kept[worst]:,} of {promised[worst]:,}",
        f"{min(on_time / jobs):.1%}",
        *(f"{seconds / (WORKERS * SECONDS):.1%}" for seconds in slot_time),
    ]


def tally(log, verdicts):
    """Each class's counts of jobs, and the useful, timely and best-effort slot-seconds."""
    jobs = np.frombuffer(log.jobs, JOB_ROW)
    limits = np.array([terms.limit for terms in log.terms])[jobs["terms"]]
    on_time = (jobs["outcome"] == DONE) & (jobs["end"] - jobs["arrived"] <= limits)
    promised = np.array([verdict.promise == "promised" for verdict in verdicts])
    in_lane = np.array([verdict.treatment == "lane" for verdict in verdicts])
    # A job that is still within its target when the run ends is neither late nor on time.
    decided = jobs["arrived"] + limits <= SECONDS
    counts = []
    for index, terms in enumerate(log.terms):
        if terms.targets:
            own = decided & (jobs["terms"] == index)
            flags = (True, promised, promised & on_time, ~in_lane, on_time)
            counts.append([(own & flag).sum() for flag in flags])

    rows = np.frombuffer(log.stretches, STRETCH_ROW)
    seconds = rows["end"] - rows["start"]
    timely = on_time | (~decided & in_lane) | np.isinf(limits)
    return np.array(counts), (
        seconds.sum() - rows["fetch"].sum(dtype=float),
        seconds[timely[rows["job"]]].sum(),
        seconds[np.isinf(limits)[rows["job"]]].sum(),
    )


def main():
    header = ["Workload", "Promised", "Shed", "Promises kept", "In the worst class", "On time"]
    header += ["Useful", "Timely", "Best effort"]
    lone = "One class of lone tasks"
    with ProcessPoolExecutor(4) as pool:
        too_much = pool.map(measure, CASES, repeat(1.5))
        enough = pool.map(measure, CASES, repeat(0.9))
        kept = pool.submit(measure, lone, 1.5, "keep")
    overloaded = [[case, *figures] for case, figures in zip(CASES, too_much, strict=True)]
    overloaded.append([f'{lone}, `overload = "keep"`', *kept.result()])
    coping = [[case, *figures] for case, figures in zip(CASES, enough, strict=True)]
    classes = ", ".join(f"{work}s with p99 < {limit}s" for work, limit in THREE_CLASSES.values())
    publish(
        __file__,
        "Admission under overload",
        f"Each row is {SECONDS:,} simulated seconds from a cold start on {WORKERS} one-slot workers"
        " in 6 racks, with speeds 1 / 0.8 / 0.5 and Zipf reads. No task comes with an estimate. A"
        " tenth of the work is best effort, and the classes bring equal parts of the rest. Unless"
        " a row says otherwise, a job has 1, 4 or 10 exponential tasks, and the classes' mean task"
        f" times and targets are {classes}. Constant times halve the targets, and heavy tails"
        " (lognormal, cv 2) quadruple them. Bursts of three times the rate last 10s.",
        table(
            ["Column", "Meaning"],
            [
                [
                    "Promised, Shed",
                    "Shares of the jobs with a target; shed ones run as best effort",
                ],
                ["Promises kept", "Promised jobs that met their target"],
                ["On time", "All jobs that met their target, in the worst class"],
                ["Useful", "Slot time spent working: not idle, and not fetching"],
                ["Timely", "Slot time spent on jobs that met their target or had none"],
                ["Best effort", "Slot time spent on jobs that had no target"],
            ],
        ),
        "## Offered 1.5 times the capacity",
        table(header, overloaded),
        "## Offered 0.9 times the capacity",
        table(header, coping),
    )


if __name__ == "__main__":
    main()
