"""Random jobs of stages, and plain simulations of them that share no code with the planner."""

import numpy as np

from neartime import Stage


def random_dag(count, seed, cvs=(1.0,), most_tasks=30):
    random = np.random.default_rng(seed)
    stages = []
    for number in range(count):
        parents = random.integers(max(0, number - 50), number, random.integers(4)) if number else []
        tasks, work = int(random.integers(1, most_tasks + 1)), float(random.lognormal(-2, 1))
        after = [f"s{parent}" for parent in parents]
        stages.append(Stage(f"s{number}", tasks, work, float(random.choice(cvs)), after=after))
    return stages


def longest(stages, lengths):
    """The longest path, where each stage's length is a number or an array of trials."""
    ends = {}
    for stage in stages:
        start = 0.0
        for name in stage.after:
            start = np.maximum(start, ends[name])
        ends[stage.name] = start + lengths[stage.name]
    return np.max(list(ends.values()), axis=0)


def job_times(stages, budget, jobs, seed):
    """Jobs whose every task is exponential, with exactly the mean that its budget allows."""
    random = np.random.default_rng(seed)
    slowest = {
        stage.name: random.exponential(stage.mean, (jobs, stage.tasks)).max(axis=1)
        for stage in budget.stages
    }
    return longest(stages, slowest)


def missed_share(budget, seconds, tasks, unseen):
    """Of jobs whose tasks are drawn from `unseen`, scaled to have the budget's mean."""
    late = np.mean(unseen * (budget.mean / unseen.mean()) > seconds)
    return 1 - (1 - late) ** tasks
