"""The default policy beside the published ones, on three named workloads."""

import math
from concurrent.futures import ProcessPoolExecutor

from benchmarks.pages import publish, table
from benchmarks.rivals import DELAYS, cluster_tables, mean_times

LOAD = 0.95
RIVALS = ["balanced-pandas", "jsq-maxweight", "pandas"]
DATA = {
    "Uniform": lambda racks: {},
    "On half the racks": lambda racks: {"on": [f"rack{n}" for n in range(racks // 2)]},
    "A quarter of reads on 4 workers": lambda racks: {
        "hot": {"blocks": 20, "reads": 0.25, "on": ["n0-0", "n0-1", "n1-0", "n2-0"]}
    },
}
SIZES = [(8, 15, 100_000), (20, 25, 200_000)]  # racks, workers in each, tasks


def row(name, racks, per_rack, tasks):
    scenario = cluster_tables(racks, per_rack, slots=1, rack_speed=0.8, remote_speed=0.4) | {
        "data": {"blocks": {"replicas": 3, **DATA[name](racks)}},
        "simulation": {"tasks": tasks},
    }
    times = mean_times(scenario, ["neartime", *RIVALS, *DELAYS], LOAD, seeds=2)
    ours = times["neartime"]
    rivals = [*(times[policy] for policy in RIVALS), min(times[policy] for policy in DELAYS)]
    cells = [f"{t:.2f} ({t / ours:.2f}×)" if t < math.inf else "unstable" for t in rivals]
    return [name, racks * per_rack, f"{ours:.2f}", *cells]


def main():
    header = ["Data", "Workers", "`neartime`", *(f"`{name}`" for name in RIVALS), "Best `delay`"]
    with ProcessPoolExecutor() as pool:
        rows = [pool.submit(row, name, *size) for size in SIZES for name in DATA]
    publish(
        __file__,
        "Completion time near capacity",
        f"Simulated mean completion time at {LOAD} of capacity, in mean task times, and its ratio"
        " to the default's. Workers have one slot, speeds are 1, 0.8 and 0.4, each block has three"
        " replicas, and one-task jobs of exponential length arrive at random. Every policy gets"
        f" the same jobs, over two seeds. `delay` is the best of {len(DELAYS)} settings, chosen"
        " afterwards.",
        table(header, [each.result() for each in rows]),
    )


if __name__ == "__main__":
    main()
