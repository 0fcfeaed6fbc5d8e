"""How long a job of stages takes at a percentile, where every join waits for its slowest branch."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from msgspec import Struct

from neartime.model.columns import Floats
from neartime.model.outline import longest_path
from neartime.planning.shapes import Shape, samples_needed, tail_bound

_MOST_DRAWS: Final = 10_000_000  # stages × sampled jobs
_JOBS_IN_TAIL: Final = 500


class Graph(Struct, frozen=True):
    """Stages, each behind its parents."""

    shapes: list[Shape]
    tasks: list[int]
    parents: list[tuple[int, ...]]


def job_times(graph: Graph, means: Floats, tails: Sequence[float]) -> Floats:
    """Safe times for the whole job: a row for each row of mean task times, a column by tail."""
    stages = len(graph.shapes)
    # If no stage passes its share of the tail, the job doesn't pass the longest path of those.
    shared = np.array(tails) / stages
    slowest = np.array(
        [shape.slowest(k, shared) for shape, k in zip(graph.shapes, graph.tasks, strict=True)]
    )
    times = np.array(
        [[longest_path(graph.parents, (row * by).tolist()) for by in slowest.T] for row in means]
    )
    # Slow stages seldom come together, so sampling gives a tighter bound where it can be afforded.
    jobs = min(_MOST_DRAWS // stages, int(_JOBS_IN_TAIL / min(tails)))
    if stages == 1 or jobs < samples_needed(max(tails)):
        return times
    ends = np.sort(_sample(graph, means, jobs))
    for column, tail in enumerate(tails):
        ranks = np.unique(np.linspace(1, max(1, jobs * tail), 500).astype(int))
        if (safe := ranks[tail_bound(ranks, jobs) <= tail]).size:
            times[:, column] = np.minimum(times[:, column], ends[:, -safe[-1]])
    return times


def _sample(graph: Graph, means: Floats, jobs: int) -> Floats:
    random = np.random.default_rng(0)
    last_reader = {parent: stage for stage, own in enumerate(graph.parents) for parent in own}
    ends: dict[int, Floats] = {}
    job_ends = np.zeros((len(means), jobs))
    for stage, parents in enumerate(graph.parents):
        tails = random.uniform(1e-300, 1, jobs)
        end = means[:, stage, None] * graph.shapes[stage].slowest(graph.tasks[stage], tails)
        start: Floats | float = 0.0
        for parent in parents:
            start = np.maximum(start, ends[parent])
            if last_reader[parent] == stage:
                del ends[parent]
        end += start
        if stage in last_reader:
            ends[stage] = end
        else:
            np.maximum(job_ends, end, out=job_ends)
    return job_ends
