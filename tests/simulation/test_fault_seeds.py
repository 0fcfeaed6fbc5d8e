from collections import Counter
from inspect import isfunction

import pytest

from neartime.core.cluster import Cluster
from neartime.core.scheduler import Core
from neartime.core.shares import Shares
from neartime.core.state import Task
from neartime.jobs.ledger import Ledger
from neartime.model.runlog import DONE, LOST, STRETCH
from neartime.model.topology import Node, flat_topology
from neartime.model.work import JobSpec, StageSpec, TaskSpec
from neartime.policies.registry import BUILT_IN, load_policy
from neartime.simulation.engine import Engine
from tests.support.fault_seeds import FAULTS, Storm, failure_of

SEEDS = 300
COMPILED = not isfunction(Core.finish)


def test_invariants_hold_through_every_kind_of_fault():
    struck = Counter()
    for seed in range(SEEDS):
        try:
            struck += Storm(seed).run().struck
        except Exception:
            pytest.fail(failure_of(seed))
    assert {fault.__name__ for fault in FAULTS} == {name for name, n in struck.items() if n >= 10}


def test_a_seed_repeats_itself():
    assert Storm(17).run().engine.log.stretches == Storm(17).run().engine.log.stretches


def forget(original):
    return lambda *arguments, **options: None


def ignore_free_memory(original):
    return lambda task, worker: task.slots <= worker.free and task.allowed_on(worker)


def keep_slots_of_a_draining_worker(original):
    return lambda cluster, worker, slots: (
        None if worker.draining else original(cluster, worker, slots)
    )


def accept_a_repeated_report(original):
    def ended(ledger, now, attempt, *rest):
        attempt.run.attempts[attempt.id] = attempt
        original(ledger, now, attempt, *rest)

    return ended


def forget_paused_tasks_of_a_lost_worker(original):
    def remove_worker(core, now, name):
        if name in core.cluster.by_name:
            core.cluster.by_name[name].paused.clear()
        original(core, now, name)

    return remove_worker


def ignore_a_finish_while_paused(original):
    def finish(core, now, task, *rest):
        if task not in task.worker.paused:
            original(core, now, task, *rest)

    return finish


def open_stages_early(original):
    def pass_on(ledger, stage, index, now):
        succeeded, stage.succeeded = stage.succeeded, stage.size
        original(ledger, stage, index, now)
        stage.succeeded = succeeded

    return pass_on


@pytest.mark.skipif(COMPILED, reason="a compiled class can't be patched")
@pytest.mark.parametrize(
    ("owner", "method", "plant"),
    [
        (Task, "fits", ignore_free_memory),
        (Cluster, "take", keep_slots_of_a_draining_worker),
        (Shares, "halted", forget),
        (Core, "remove_worker", forget_paused_tasks_of_a_lost_worker),
        (Core, "finish", ignore_a_finish_while_paused),
        (Ledger, "ended", accept_a_repeated_report),
        (Ledger, "_retry_or_fail", forget),
        (Ledger, "_skip", forget),
        (Ledger, "_pass_on", open_stages_early),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, method, plant):
    monkeypatch.setattr(owner, method, plant(getattr(owner, method)))
    failures = filter(None, map(failure_of, range(SEEDS)))
    caught = next((failure for failure in failures if "BrokenInvariant" in failure), "")
    assert "python -m tests.support.fault_seeds --first" in caught


@pytest.mark.parametrize("policy", BUILT_IN)
def test_replacing_a_worker_charges_only_the_tasks_that_ran_on_it(policy):
    engine = Engine(flat_topology(2, slots=2), load_policy(policy))
    interrupted = []

    def replace_worker(engine):
        interrupted.extend(task.index for task in engine.core.cluster.by_name["w2"].running)
        engine.remove_worker("w2")
        engine.add_worker(Node("w2", slots=2))

    for time in (3.5, 9.3, 15.1):
        engine.at(time, replace_worker)
    job = engine.submit(JobSpec("job", (StageSpec("main", [TaskSpec(1.0)] * 100),)))
    engine.finish()

    rows = [(row[5], row[2]) for row in STRETCH.iter_unpack(engine.log.stretches)]
    assert job.outcome == DONE
    assert len(interrupted) == 6
    assert sorted(task for outcome, task in rows if outcome == DONE) == list(range(100))
    assert sorted(task for outcome, task in rows if outcome == LOST) == sorted(interrupted)
    charged = {task: setbacks.losses for task, setbacks in job.stages[0].setbacks.items()}
    assert charged == Counter(interrupted)
