"""The claims made for the published locality policies, each put to the simulator."""

import math
import tomllib
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.pages import publish, table
from neartime.model.columns import Columns
from neartime.simulation.loading import load_source

SCENARIOS = Path(__file__).parent.parent / "examples" / "scenarios"
TASKS = 300_000
HEAVY = (0.7, 0.9, 0.97, 0.99)
# Two policies are taken to be alike if the means at the highest load are within this factor.
ALIKE = 1.25


def erlang_c_wait(servers, load):
    """The mean wait in an M/M/c queue, in mean service times."""
    offered = servers * load
    all_busy = offered**servers / math.factorial(servers) / (1 - load)
    some_idle = sum(offered**busy / math.factorial(busy) for busy in range(servers))
    return all_busy / (all_busy + some_idle) / (servers - offered)


@cache
def source(name, tasks=TASKS):
    tables = tomllib.loads((SCENARIOS / f"{name}.toml").read_text(encoding="utf-8"))
    workers = None if "racks" in tables else 24
    return load_source(tables | {"simulation": {"tasks": tasks}}, workers=workers)


def mean_of(run):
    (result,) = run.summary.classes.values()
    return result.mean if run.summary.stable else math.inf


@cache
def mean(name, policy, load):
    return mean_of(source(name).run(policy, load))


def shown(seconds):
    return f"{seconds:.2f}" if math.isfinite(seconds) else "unstable"


def means(name, policies, loads):
    rows = [[f"`{p}`", *(shown(mean(name, p, load)) for load in loads)] for p in policies]
    return table(["Policy", *(f"Load {load}" for load in loads)], rows)


def verdict(claim, holds, figures=""):
    return f"- **{'Reproduces' if holds else 'Does not reproduce'}:** {claim}. {figures}".rstrip()


def section(title, name, figures, *verdicts):
    link = f"[{name}.toml](../../examples/scenarios/{name}.toml)"
    return "\n\n".join([f"## {title}", f"Scenario: {link}.", figures, "\n".join(verdicts)])


def erlang():
    rows = []
    for servers, load in ((1, 0.5), (4, 0.7), (16, 0.9)):
        plain = load_source({"simulation": {"tasks": 3 * TASKS}, "workload": [{}]}, workers=servers)
        wait = mean_of(plain.run("fifo", load)) - 1
        rows.append([servers, load, f"{erlang_c_wait(servers, load):.3f}", f"{wait:.3f}"])
    figures = table(["Workers", "Load", "Erlang C wait", "`fifo`'s mean less one"], rows)
    return f"## A check on the simulator\n\nWith no locality `fifo` is an M/M/c queue.\n\n{figures}"


def dilemma():
    name, optimal = "four-servers", ["jsq-maxweight", "balanced-pandas", "fluid", "c-mu"]
    pandas = {load: mean(name, "pandas", load) for load in (0.5, 0.92, 0.95)}
    return section(
        "Performance against throughput",
        name,
        means(name, ["pandas", *optimal, "neartime"], (0.5, 0.92, 0.95, 0.97)),
        verdict(
            "capacity is 3.9 tasks a second",
            math.isclose(source(name).capacity, 3.9, rel_tol=1e-4),
        ),
        verdict(
            "Pandas is stable only below 0.9355 of it",
            pandas[0.92] < math.inf == pandas[0.95],
        ),
        verdict(
            "JSQ-MaxWeight, Balanced-Pandas, fluid planning and the cμ rule are stable beyond that",
            all(mean(name, policy, 0.97) < math.inf for policy in optimal),
        ),
        verdict(
            "at medium load Pandas is quicker than JSQ-MaxWeight and Balanced-Pandas",
            all(pandas[0.5] < mean(name, policy, 0.5) for policy in optimal[:2]),
        ),
    )


def heavy_traffic(title, name, optimal, claim, alike):
    ratio = mean(name, "jsq-maxweight", HEAVY[-1]) / mean(name, optimal, HEAVY[-1])
    figures = f"At {HEAVY[-1]} its mean is {ratio:.2f}× that of `{optimal}`."
    return section(
        title,
        name,
        means(name, ["jsq-maxweight", optimal, "neartime"], HEAVY),
        verdict(claim, (ratio <= ALIKE) == alike, figures),
    )


def strategies():
    name, loads = "three-strategies", (0.3, 0.5, 0.7)
    speed, spread, rows = {}, {}, []
    for policy in ("locality-aware", "locality-only", "load-balancing"):
        for load in loads:
            run = source(name, TASKS // 3).run(policy, load)
            stretches = np.concatenate(list(Columns(run.log).stretches()))
            workers = len(source(name).topology.nodes)
            busy = np.bincount(stretches["worker"], stretches["end"] - stretches["start"], workers)
            speed[policy, load], spread[policy, load] = mean_of(run), busy.std() / busy.mean()
            local = f"{run.summary.locality['local']:.0%}"
            cells = [shown(speed[policy, load]), local, f"{spread[policy, load]:.2f}"]
            rows.append([f"`{policy}`", load, *cells])
    header = ["Policy", "Load", "Mean", "Local", "Unevenness (cv of workers' busy time)"]

    def beats(figures, rival):
        return all(figures["locality-aware", load] < figures[rival, load] for load in loads)

    return section(
        "Three strategies",
        name,
        table(header, rows),
        verdict("`locality-aware` is faster than `load-balancing`", beats(speed, "load-balancing")),
        verdict("it is more even than `locality-only`", beats(spread, "locality-only")),
    )


def main():
    method = f"""
Figures are mean completion times in seconds, for exponential tasks of one second at local speed.
Load is the fraction of the capacity program's rate. Each comes from one run of {TASKS:,} tasks (a
third of that for the three strategies, and three times for Erlang C), the same tasks for every
policy. At 0.99 a run's mean is itself rough, so compare policies within a column.

Heavy-traffic optimality is a claim about the limit at load 1, which no simulation reaches. Here a
policy counts as optimal if at {HEAVY[-1]} it is within {ALIKE}× of the policy proved to be.
"""
    publish(
        __file__,
        "The published claims",
        method,
        erlang(),
        dilemma(),
        heavy_traffic(
            "Helpers with no local tasks",
            "jsq-optimal",
            "balanced-pandas",
            "JSQ-MaxWeight is heavy-traffic optimal here",
            alike=True,
        ),
        heavy_traffic(
            "Helpers with local tasks",
            "jsq-not-optimal",
            "balanced-pandas",
            "JSQ-MaxWeight is not heavy-traffic optimal here",
            alike=False,
        ),
        heavy_traffic(
            "Two levels",
            "two-levels",
            "pandas",
            "with no racks, JSQ-MaxWeight falls behind Pandas in heavy traffic",
            alike=False,
        ),
        strategies(),
    )


if __name__ == "__main__":
    main()
