"""What must hold under every policy, on seeded random clusters, jobs and upheavals."""

from collections import Counter, defaultdict
from random import Random

import pytest

from neartime.core.driver import Driver
from neartime.core.state import NEVER, Job, Task
from neartime.model.levels import LEVEL_NAMES
from neartime.model.targets import BEST_EFFORT, Terms, parse_targets
from neartime.model.topology import Node
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec
from neartime.policies.registry import BUILT_IN
from tests.support.playground import engine_on, job, nodes, play, rows_of

SPEEDS = (1.0, 0.8, 0.5, 0.25)
VARIANTS = [
    "c-mu:b=0.1",
    "delay:wait=0",
    "delay:wait=0.2,rack_wait=0,zone_wait=5",
    "jsq-maxweight:levels=2",
    "pandas:prefer_local=no,threshold=no",
    "pigeon:group=4,reserved=50%,weight=2,cutoff=1s",
    "mslo:group=5,reserved=1,message=0",
]
POLICIES = [*BUILT_IN, *VARIANTS]


def random_cluster(random):
    racks = random.choice([[""], ["r1", "r2"], ["a/r1", "a/r2", "b/r1", ""]])
    return [
        Node(f"n{number}", random.choice(racks), random.choice([1, 1, 2, 3]))
        for number in range(random.randint(2, 9))
    ]


def random_jobs(random, cluster, copied=True):
    """Nodes keep copies of the named files that they read, and of no others."""
    names = [node.name for node in cluster]
    files = [
        Input(
            tuple(random.sample(names, random.randint(1, 2))), name=f"f{number}" if copied else ""
        )
        for number in range(5)
    ]
    jobs = []
    for number in range(25):
        mean = random.choice([0.1, 2.0])
        tasks = [
            TaskSpec(
                random.expovariate(1 / mean), (random.choice(files),) * (random.random() < 0.8)
            )
            for _ in range(random.choice([1, 2, 10]))
        ]
        width = random.choice(cluster).slots if random.random() < 0.1 else 1
        needs = Needs(f"kind{mean}", width, estimate=random.choice([0.0, mean]))
        terms = Terms(targets=parse_targets(random.choice([None, 1, 20])))
        jobs.append(
            JobSpec(f"j{number}", (StageSpec("s", tasks, needs),), random.random() * 8, terms)
        )
    return sorted(jobs, key=lambda spec: spec.at)


def assert_no_slot_is_double_booked(rows, cluster):
    changes = [(row.start, row.slots, row.worker) for row in rows if row.end > row.start]
    changes += [(row.end, -row.slots, row.worker) for row in rows if row.end > row.start]
    free = {node.name: node.slots for node in cluster}
    for _, slots, worker in sorted(changes):
        free[worker] -= slots
        assert free[worker] >= 0


@pytest.mark.parametrize("policy", POLICIES)
def test_each_task_runs_once_on_a_slot_of_its_own_for_its_levels_time(policy):
    for seed in range(8):
        random = Random(seed)
        cluster = random_cluster(random)
        jobs = random_jobs(random, cluster, copied=False)
        rows = play(cluster, jobs, policy=policy, speeds=SPEEDS, seed=seed)
        assert_no_slot_is_double_booked(rows, cluster)
        by_name = {node.name: node for node in cluster}
        stretches = defaultdict(list)
        for row in rows:
            stretches[row.job, row.task].append(row)
        for spec in jobs:
            for index, task in enumerate(spec.stages[0].tasks):
                *paused, last = own = stretches[spec.name, index]
                assert [row.outcome for row in own] == ["paused"] * len(paused) + ["done"]
                holders = task.inputs[0].holders if task.inputs else (last.worker,)
                level = min(by_name[last.worker].level_to(by_name[name]) for name in holders)
                assert {(row.worker, row.level) for row in own} == {
                    (last.worker, LEVEL_NAMES[level])
                }
                assert own[0].start >= spec.at
                seconds = sum(row.end - row.start for row in own)
                assert seconds == pytest.approx(task.work / SPEEDS[level], abs=1e-6)


def upset(engine, random, cluster, cancelled):
    """One random cancellation, copy, drain, or crash with a replacement."""
    node, now = random.choice(cluster), engine.now
    kind = random.choice(["cancel", "copy", "copy", "drain", "crash"])
    if kind == "cancel" and engine.open_jobs:
        victim = random.choice(sorted(engine.open_jobs, key=lambda job: job.id))
        cancelled.add(victim.name)
        engine.cancel(victim)
    elif kind == "copy":
        engine.core.add_copy(now, f"f{random.randrange(5)}", node.name)
    elif kind == "drain":
        engine.core.drain(now, node.name)
        engine.at(now + 2, lambda _: engine.core.drain(engine.now, node.name, False))
    elif kind == "crash" and engine.now < 3:
        engine.remove_worker(node.name)
        engine.add_worker(node)


@pytest.mark.parametrize("policy", POLICIES)
def test_no_task_is_stranded_by_cancellations_copies_or_changing_workers(policy):
    for seed in range(100, 108):
        random = Random(seed)
        cluster = random_cluster(random)
        jobs = random_jobs(random, cluster)
        engine = engine_on(cluster, policy, SPEEDS, seed=seed)
        cancelled = set()
        for _ in range(20):
            action = lambda engine, facts=(random, cluster, cancelled): upset(engine, *facts)  # noqa: E731
            engine.at(random.random() * 15, action)
        rows = rows_of(engine.run(jobs))
        assert not engine.open_jobs
        assert_no_slot_is_double_booked(rows, cluster)
        done = Counter((row.job, row.task) for row in rows if row.outcome == "done")
        assert set(done.values()) == {1}
        for spec in jobs:
            finished = all((spec.name, index) in done for index in range(len(spec.stages[0].tasks)))
            assert finished or spec.name in cancelled


@pytest.mark.parametrize("policy", BUILT_IN)
def test_tasks_with_no_holders_fill_every_slot(policy):
    rows = play(nodes(3, slots=2), [job("batch", 60, 1.0)], policy=policy)
    assert max(row.end for row in rows) == pytest.approx(10, abs=0.05)


class StartsOnly(Driver):
    def __init__(self, driver):
        self.driver = driver

    def start(self, task):
        self.driver.start(task)

    def record(self, task, outcome, start, end, fetch):
        pass

    def ended(self, task, outcome, cause):
        pass


@pytest.mark.parametrize("policy", BUILT_IN)
def test_a_slot_that_outside_work_gives_back_is_used(policy):
    engine = engine_on(nodes(1), policy, checked=False)
    core, outside = engine.core, Job(-1, "outside", BEST_EFFORT, 1, 0.0)
    task = Task(-1, outside, "", 0, Needs(pausable=False), (), 0.0, NEVER)
    core.open_job(0.0, outside)
    core.occupy(0.0, "n1", task)

    def give_back(_):
        driver = core.driver
        core.driver = StartsOnly(driver)  # the simulator knows nothing of the task
        core.finish(5.0, task)
        core.driver = driver

    engine.at(5.0, give_back)
    rows = rows_of(engine.run([job("a", 2, 1.0, on=["n1"])]))
    assert [row.start for row in rows] == pytest.approx([5, 6], abs=0.01)


@pytest.mark.parametrize("policy", BUILT_IN)
def test_a_waiting_task_has_a_reason(policy):
    engine = engine_on(nodes(1), policy, explains=True)
    engine.submit(job("a", 3, 1.0, on=["n1"]))
    engine.run_until(0.5)
    reasons = [engine.core.why_waiting(task) for task in engine.core.waiting.values()]
    assert len(reasons) == 2
    assert all(reason.code and reason.text.endswith(".") for reason in reasons)
