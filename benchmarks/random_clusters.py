"""The default policy beside the best rival, on random scenarios. It takes several minutes."""

import math
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from random import Random
from statistics import geometric_mean

import neartime
from benchmarks.pages import publish, table
from benchmarks.rivals import DELAYS, cluster_tables, mean_times

SEEDS = range(7000, 7050)
LOADS = [0.3, 0.5, 0.7, 0.85, 0.95, 0.98]
STABLE_AT = 0.97
RIVALS = [
    *DELAYS, "pandas", "balanced-pandas", "jsq-maxweight", "c-mu", "fluid", "locality-aware",
    "locality-only",
]  # fmt: skip


def random_scenario(seed):
    random = Random(seed)
    racks = random.randint(2, 10)
    per_rack = round(math.exp(random.uniform(math.log(2), math.log(19))))
    workers = racks * per_rack
    slots = random.choice([1, 1, 1, 2, 4]) if workers < 60 else 1
    remote = random.uniform(0.02, 0.6)
    scenario = cluster_tables(
        racks, per_rack, slots, random.uniform(max(remote, 0.3), 0.95), remote
    )
    replicas = random.randint(1, min(3, per_rack))
    nodes = [f"n{rack}-{n}" for rack in range(racks) for n in range(per_rack)]
    hot_nodes = random.sample(nodes, max(replicas, round(workers * random.uniform(0.03, 0.15))))
    skew = random.choice(
        [
            {},
            {"on": [f"rack{rack}" for rack in range(racks // 2)]},
            {"hot": {"blocks": 8, "reads": random.uniform(0.15, 0.5), "on": hot_nodes}},
            {"zipf": random.uniform(0.6, 1.2)},
        ]
    )
    work = random.choice(
        [{}, {}, {}, {"distribution": "lognormal", "cv": 1.5}, {"distribution": "constant"}]
    )
    blocks = {"blocks": 10 * workers, "replicas": replicas, "seed": seed, **skew}
    return scenario | {"data": {"blocks": blocks}, "workload": [{"work": 1.0, **work}]}


def ratio_to_best(scenario, load):
    scenario = scenario | {"simulation": {"tasks": 10_000 if load <= 0.7 else 40_000}}
    times = mean_times(scenario, ["neartime", *RIVALS], load)
    ours = times.pop("neartime")
    # Where no policy settles in so short a run, there is nothing to compare.
    return None if ours == min(times.values()) == math.inf else ours / min(times.values())


def is_stable(scenario, guess_factor):
    speeds = scenario["speed"].items()
    guess = {level: min(1.0, speed * guess_factor) for level, speed in speeds}
    return neartime.simulate(scenario | {"simulation": {"guess": guess}}, load=STABLE_AT)[0].stable


def figures(name, ratios):
    compared = [ratio for ratio in ratios if ratio is not None]
    finite = [ratio for ratio in compared if 0 < ratio < math.inf]
    near = sum(ratio <= 1.05 for ratio in compared) / len(compared)
    return [
        name,
        len(compared),
        f"{near:.0%}",
        f"{geometric_mean(finite):.3f}",
        f"{max(compared):.2f}",
    ]


def main():
    scenarios = [random_scenario(seed) for seed in SEEDS]
    guesses = {"Right": 1.0, "Twice too fast": 2.0, "Twice too slow": 0.5}
    with ProcessPoolExecutor() as pool:
        ratios = {load: list(pool.map(ratio_to_best, scenarios, repeat(load))) for load in LOADS}
        stable = [
            [name, f"{sum(pool.map(is_stable, scenarios, repeat(factor)))} of {len(scenarios)}"]
            for name, factor in guesses.items()
        ]
    rows = [figures(load, ratios[load]) for load in LOADS]
    rows.append(figures("**All**", [ratio for load in LOADS for ratio in ratios[load]]))
    publish(
        __file__,
        "Random clusters",
        f"{len(scenarios)} simulated scenarios, none of them used to choose the default's"
        " constants: 4 to 190 workers of 1 to 4 slots, one to three replicas, remote speeds from"
        " 0.02 to 0.6, uniform, confined, hot or Zipf data, and exponential, lognormal or constant"
        " work. The figure is the default's mean completion time over the best rival's, so lower"
        f" is better. The best rival is picked afterwards for each case, from {len(DELAYS)}"
        " settings of `delay` and the other published locality policies. A run has 10,000 tasks up"
        " to load 0.7 and 40,000 above. Cases in which every policy was unstable are left out, and"
        " the geometric mean also leaves out those in which only one side was.",
        table(["Load", "Cases", "Within 5% or better", "Geometric mean", "Worst"], rows),
        f"Scenarios in which the default is stable at {STABLE_AT} of capacity, in runs of at least"
        " 200,000 tasks:",
        table(["First guess of the speeds", "Stable"], stable),
    )


if __name__ == "__main__":
    main()
