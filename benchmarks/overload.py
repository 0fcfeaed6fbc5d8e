"""What admission does to targets when a cluster copes, and when it is offered far too much."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from benchmarks.pages import publish, table
from neartime.model.columns import JOB_ROW, STRETCH_ROW
from neartime.model.runlog import DONE
from neartime.policies.registry import load_policy
from neartime.simulation.engine import Engine
from neartime.simulation.loading import load_source

WORKERS = 96
SECONDS = 4000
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


class Figures(NamedTuple):
    promised: float  # share of jobs with a target
    shed: float
    kept: float  # share of promises, in the worst class
    on_time: float  # share of all its jobs, in the worst class
    useful: float  # share of slot time
    timely: float
    best_effort: float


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


def measure(case, load, overload="best-effort", seeds=(0,)):
    source = load_source(scenario(case, overload))
    counts, slot_time = {}, np.zeros(3)
    for seed in seeds:
        engine = Engine(source.topology, load_policy("neartime"), seed)
        arrivals = source.jobs(source.pace(load).rate, seed)
        verdicts = []
        for spec in takewhile(lambda spec: spec.at < SECONDS, arrivals):
            engine.run_until(spec.at)
            verdicts.append(engine.submit(spec).verdict)
        slot_time += tally(engine.log, verdicts, counts)
    jobs, promised, kept, shed, on_time = np.array(list(counts.values())).T
    return Figures(
        promised.sum() / jobs.sum(),
        shed.sum() / jobs.sum(),
        min(kept[promised > 0] / promised[promised > 0], default=1.0),
        min(on_time / jobs),
        *(slot_time / (WORKERS * SECONDS * len(seeds))),
    )


def tally(log, verdicts, counts):
    """Add to each class's counts, and return the useful, timely and best-effort slot-seconds."""
    jobs = np.frombuffer(log.jobs, JOB_ROW)
    limits = np.array([terms.limit for terms in log.terms])[jobs["terms"]]
    on_time = (jobs["outcome"] == DONE) & (jobs["end"] - jobs["arrived"] <= limits)
    promised = np.array([verdict.promise == "promised" for verdict in verdicts])
    in_lane = np.array([verdict.treatment == "lane" for verdict in verdicts])
    # A job that is still within its target when the run ends is neither late nor on time.
    decided = jobs["arrived"] + limits <= SECONDS
    for index, terms in enumerate(log.terms):
        if terms.targets:
            own = decided & (jobs["terms"] == index)
            flags = (True, promised, promised & on_time, ~in_lane, on_time)
            found = np.array([(own & flag).sum() for flag in flags])
            counts[terms.job_class] = counts.get(terms.job_class, 0) + found

    rows = np.frombuffer(log.stretches, STRETCH_ROW)
    seconds = rows["end"] - rows["start"]
    timely = on_time | (~decided & in_lane) | np.isinf(limits)
    return (
        seconds.sum() - rows["fetch"].sum(dtype=float),
        seconds[timely[rows["job"]]].sum(),
        seconds[np.isinf(limits)[rows["job"]]].sum(),
    )


def row(label, figures):
    precise = ("kept", "on_time", "shed")
    shares = figures._asdict().items()
    return [label, *(f"{share:.{2 if name in precise else 1}%}" for name, share in shares)]


def main():
    header = ["Workload", "Promised", "Shed", "Promises kept", "On time"]
    header += ["Useful", "Timely", "Best effort"]
    overloaded = [row(case, measure(case, 1.5)) for case in CASES]
    lone = "One class of lone tasks"
    overloaded.append(row(f'{lone}, `overload = "keep"`', measure(lone, 1.5, "keep")))
    coping = [row(case, measure(case, 0.9)) for case in CASES]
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
                ["Promises kept", "Promised jobs that met their target, in the worst class"],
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
