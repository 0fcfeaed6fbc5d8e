"""The highest load at which each policy holds the targets of three very different classes."""

import tomllib
from bisect import bisect_left
from functools import cache
from itertools import product
from pathlib import Path

from benchmarks.pages import publish, table
from neartime.simulation.loading import load_source

SCENARIO = Path(__file__).parent.parent / "examples" / "scenarios" / "three-classes.toml"
TASKS = 150_000
LOADS = [step / 20 for step in range(1, 20)] + [0.98]
SHORT = ("interactive", "interactive+standard")
RESERVED = ("2", "10%", "20%", "35%", "50%")
WEIGHTS = (20, 1000)


def settings(name, reserved, weights):
    return [
        f"{name}:short={short},reserved={count},weight={weight}"
        for short, count, weight in product(SHORT, reserved, weights)
    ]


CONTENDERS = {
    "`neartime`": ["neartime"],
    "`pigeon` as published": settings("pigeon", ["2"], [20]),
    "`pigeon` at its best": settings("pigeon", RESERVED, WEIGHTS),
    "`mslo` as published": settings("mslo", ["2"], [20]),
    "`mslo` at its best": settings("mslo", ["2", "0", "10%"], WEIGHTS),
}


@cache
def source(free_reads):
    tables = tomllib.loads(SCENARIO.read_text(encoding="utf-8"))
    tables["simulation"] = {"tasks": TASKS}
    if free_reads:
        tables["speed"] = {"rack": 1.0, "remote": 1.0}
    return load_source(tables)


@cache
def classes(free_reads, policy, load):
    return source(free_reads).run(policy, load).summary.classes


def highest_load(free_reads, policies):
    """How many of the loads the best setting holds, and that setting."""
    held, best = 0, policies[0]
    for policy in policies:

        def misses(load, policy=policy):
            results = classes(free_reads, policy, load).values()
            return not all(target.met for result in results for target in result.targets)

        if held < len(LOADS) and not misses(LOADS[held]):
            held, best = bisect_left(LOADS, True, held + 1, key=misses), policy
    return held, best


def section(free_reads):
    rows = []
    for name, policies in CONTENDERS.items():
        held, policy = highest_load(free_reads, policies)
        results = classes(free_reads, policy, LOADS[max(held - 1, 0)])
        tails = [f"{results[each].p99:.3g} s" for each in ("interactive", "standard", "batch")]
        load = f"{LOADS[held - 1]:.2f}" if held else f"none (p99s at {LOADS[0]})"
        options = policy.partition(":")[2]
        rows.append([name, load, *tails, f"`{options}`" if options else ""])
    title = "With free remote reads" if free_reads else "With a cost for remote reads"
    header = ["Policy", "Highest load", "Interactive p99", "Standard p99", "Batch p99", "Options"]
    return f"## {title}\n\n{table(header, rows)}"


def main():
    method = f"""
The scenario is [three-classes.toml](../../examples/scenarios/three-classes.toml): 96 workers, Zipf
reads, and jobs of ten lognormal tasks of 0.2 s, 2 s or 20 s, which bring 10%, 30% and 60% of the
work. Each class's target is three times its p99 on an idle cluster with local reads: 2.31 s, 23.1 s
and 231 s. That rule was set before any policy ran. A task runs at 0.8 of local speed in its data's
rack and 0.4 elsewhere, or with free reads at full speed everywhere. Pausing costs nothing.

Load is the fraction of the capacity program's rate. The highest is found by bisection in steps of
0.05, up to 0.98, with one run of {TASKS:,} tasks for each step, so a figure can be a step off.

Pigeon has two queues for three classes, so even "as published" takes the better choice of which
are short. "At its best" also searches the reserved workers ({", ".join(RESERVED)}; for `mslo` 0,
2, 10%) and the weight ({WEIGHTS[0]}, {WEIGHTS[1]}) in hindsight. The default has no settings.
"""
    publish(__file__, "Three classes of targets", method, section(False), section(True))


if __name__ == "__main__":
    main()
