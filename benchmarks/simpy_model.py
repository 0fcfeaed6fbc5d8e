"""A cluster with replicated data, as a SimPy user would model it.

A worker is a `Resource` and a task is a process. As a program it replays a native trace:
`python -m benchmarks.simpy_model RULE WORKERS TRACE`.
"""

import json
import random
import statistics
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import simpy

RACK_SIZE = 20
SPEEDS = (1.0, 0.9, 0.5)  # local, rack, remote

Task = tuple[float, float, Sequence[int]]  # arrival, work, holders


def balanced_pandas(backlogs: list[float], holders: Sequence[int]) -> tuple[int, int]:
    """The worker and level with the least backlog, weighted by the level's slowness."""
    best = min(holders, key=backlogs.__getitem__)
    cost, level = backlogs[best], 0
    racks = [(1, holder - holder % RACK_SIZE, RACK_SIZE) for holder in holders]
    for farther, first, size in [*racks, (2, 0, len(backlogs))]:
        if cost == 0:
            break
        least = min(backlogs[first : first + size])
        if least / SPEEDS[farther] < cost:
            best, cost, level = backlogs.index(least, first), least / SPEEDS[farther], farther
    return best, level


def shortest_holder(backlogs: list[float], holders: Sequence[int]) -> tuple[int, int]:
    """Never leaves the holders, so it needs neither racks nor speeds."""
    return min(holders, key=backlogs.__getitem__), 0


RULES = {"balanced-pandas": balanced_pandas, "shortest-holder": shortest_holder}


def simulate(rule: str, workers: int, tasks: Iterable[Task]) -> dict[str, float]:
    env = simpy.Environment()
    route = RULES[rule]
    servers = [
        simpy.PriorityResource(env) if route is balanced_pandas else simpy.Resource(env)
        for _ in range(workers)
    ]
    backlogs = [0.0] * workers
    times = []

    def task(work, holders):
        arrived = env.now
        worker, level = route(backlogs, holders)
        backlogs[worker] += 1 / SPEEDS[level]
        server = servers[worker]
        with server.request(level) if route is balanced_pandas else server.request() as request:
            yield request
            yield env.timeout(work / SPEEDS[level])
        backlogs[worker] = round(backlogs[worker] - 1 / SPEEDS[level], 9) if server.queue else 0.0
        times.append(env.now - arrived)

    def source():
        for at, work, holders in tasks:
            yield env.timeout(max(at - env.now, 0.0))
            env.process(task(work, holders))

    env.process(source())
    env.run()
    times.sort()
    return {"mean": statistics.fmean(times), "p99": times[int(0.99 * len(times))]}


def random_tasks(workers: int, load: float, count: int) -> Iterator[Task]:
    draw = random.Random(0)
    blocks = [draw.sample(range(workers), 3) for _ in range(10 * workers)]
    at = 0.0
    for _ in range(count):
        at += draw.expovariate(load * workers)
        yield at, draw.expovariate(1.0), draw.choice(blocks)


def traced_tasks(path: Path, workers: int) -> Iterator[Task]:
    numbers = {f"w{number + 1}": number for number in range(workers)}
    with path.open(encoding="utf-8") as lines:
        for job in map(json.loads, lines):
            for task in job["tasks"]:
                yield job["at"], task["work"], [numbers[name] for name in task["on"]]


if __name__ == "__main__":
    rule, workers, trace = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    print(json.dumps(simulate(rule, workers, traced_tasks(trace, workers))))
