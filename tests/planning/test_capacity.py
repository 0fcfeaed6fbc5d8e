from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from neartime import InputError
from neartime.model.levels import LOCAL, RACK, REMOTE
from neartime.model.topology import Node, Topology, flat_topology
from neartime.planning.advice import advise
from neartime.planning.capacity import Capacity
from neartime.planning.mix import TaskType, mix_of
from neartime.planning.network import Network
from neartime.planning.program import TOLERANCE, solve
from tests.support.playground import job


def racked(workers, per_rack):
    return Topology(tuple(Node(f"s{n + 1}", f"r{n // per_rack + 1}") for n in range(workers)))


def random_case(seed, workers, types):
    random = Random(seed)
    racks = ["", "r0", "a/r1", "a/r2", "b/r3"]
    nodes = [Node(f"n{n}", random.choice(racks), random.choice([1, 2, 4])) for n in range(workers)]
    speeds = (1.0, *sorted((random.uniform(0.05, 1) for _ in range(3)), reverse=True))
    mix = [TaskType((), 0.1)]
    for _ in range(types):
        holders = random.sample(nodes[: max(2, workers // 2)], random.randint(1, 2))
        slots = random.randint(1, holders[0].slots)
        level = random.choice([LOCAL, RACK, REMOTE, REMOTE, REMOTE]) if seed % 2 else REMOTE
        names = tuple(holder.name for holder in holders)
        mix.append(TaskType(names, random.paretovariate(1.2), random.uniform(0.1, 3), slots, level))
    return Topology(tuple(nodes), speeds), mix


def seconds_on(topology, kind, node):
    """Slot-seconds of one task there, or None if it may not run there."""
    holders = [other for other in topology.nodes if other.name in kind.holders]
    level = min(map(node.level_to, holders), default=LOCAL)
    fits = level <= kind.max_level and kind.slots <= node.slots
    return kind.work * kind.slots / topology.speeds[level] if fits else None


def unpooled_scale(topology, mix):
    """The program as published, with a variable for every type on every worker."""
    pairs = [
        (row, column, seconds)
        for row, kind in enumerate(mix)
        for column, node in enumerate(topology.nodes)
        if (seconds := seconds_on(topology, kind, node))
    ]
    busy = np.zeros((len(topology.nodes), len(pairs) + 1))
    served = np.zeros((len(mix), len(pairs) + 1))
    for variable, (row, column, seconds) in enumerate(pairs):
        busy[column, variable], served[row, variable] = seconds, 1
    served[:, -1] = [-kind.rate for kind in mix]
    slots = [node.slots for node in topology.nodes]
    return -linprog([0] * len(pairs) + [-1], busy, slots, served, np.zeros(len(mix))).fun


def test_the_four_server_example():
    mix = [TaskType(("s1",)), TaskType(("s2", "s3")), TaskType(("s4",), 1.9)]

    plan = advise(racked(4, 2), mix)

    assert (plan.capacity, plan.load) == pytest.approx((3.9, 1))
    assert (plan.beneficiaries, plan.helpers, plan.overloaded_racks) == (["s4"], ["s3"], [])
    assert plan.split["rack"] == pytest.approx(0.9 / 3.9, abs=1e-5)


def test_all_data_on_half_the_racks():
    random = Random(0)
    names = [f"s{n}" for n in range(1, 251)]
    mix = [TaskType(tuple(random.sample(names, 3))) for _ in range(2000)]

    plan = advise(racked(500, 50), mix, is_offered=False)

    assert (plan.capacity, plan.ceiling, plan.misplaced) == pytest.approx((375, 500, 0.5), rel=0.01)
    assert plan.capacity == pytest.approx(375)
    assert plan.overloaded_racks == ["r1", "r2", "r3", "r4", "r5"]
    assert plan.helpers == [f"s{n}" for n in range(251, 501)]
    assert plan.headroom is None


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 9), st.integers(1, 8))
def test_pooling_changes_nothing_and_the_flows_fit_on_the_workers(seed, workers, types):
    topology, mix = random_case(seed, workers, types)

    solved = Capacity(topology, mix)

    assert solved.scale == pytest.approx(unpooled_scale(topology, mix), rel=1e-4)
    nodes = {node.name: node for node in topology.nodes}
    busy = dict.fromkeys(nodes, 0.0)
    for index, kind in enumerate(mix):
        flows = solved.flows(index)
        assert sum(flow.share * sum(flow.workers.values()) for flow in flows) == pytest.approx(1)
        for flow in flows:
            for name, part in flow.workers.items():
                tasks = solved.scale * kind.rate * flow.share * part
                busy[name] += tasks * seconds_on(topology, kind, nodes[name])
    assert all(busy[name] <= node.slots * (1 + 1e-5) for name, node in nodes.items())


@pytest.mark.parametrize("seed", range(4))
def test_solving_in_parts_agrees_with_solving_whole(seed):
    network = Network(*random_case(seed, 40, 400))

    whole, in_parts = solve(network), solve(network, types_at_once=40)

    assert in_parts.utilisation == pytest.approx(whole.utilisation, rel=TOLERANCE)


def test_the_suggested_copies_bring_the_capacity_that_is_claimed():
    mix = [TaskType((f"s{n}",), name=f"cold-{n}") for n in range(1, 9)]
    mix.append(TaskType(("s1",), 8, name="hot.log"))

    plan = advise(racked(8, 4), mix)

    assert "s1" in plan.bottleneck and plan.copies[0].file == "hot.log"
    added = {copy.file: copy.to for copy in plan.copies}
    copied = [TaskType((*kind.holders, *added.get(kind.name, ())), kind.rate) for kind in mix]
    assert plan.capacity < 7
    assert plan.capacity_with_copies == pytest.approx(8)
    assert Capacity(racked(8, 4), copied).tasks_per_second == pytest.approx(8)


def test_tasks_that_may_not_travel_leave_nodes_idle():
    plan = advise(racked(4, 2), [TaskType(("s1",), max_level=LOCAL, name="pinned")])

    assert plan.capacity == pytest.approx(1) and "stand idle" in plan.bottleneck
    assert plan.capacity_with_copies == pytest.approx(4)


def test_an_even_spread_needs_no_copies():
    plan = advise(racked(4, 2), [TaskType((f"s{n}",), 0.5) for n in range(1, 5)])

    assert plan.headroom == pytest.approx(1)
    assert not (plan.copies or plan.helpers) and "slots are the limit" in plan.bottleneck


def test_slots_that_no_task_can_use_do_not_count():
    assert Capacity(flat_topology(2, 4), [TaskType((), slots=3)]).scale == pytest.approx(2)


def test_wide_tasks_are_named_as_the_limit():
    topology = Topology((Node("small", slots=1), Node("large", slots=2)))

    plan = advise(topology, [TaskType((), 9, slots=2), TaskType((), 1)])

    assert "widths" in plan.bottleneck and not plan.copies


def test_the_mix_of_jobs_has_their_rates_and_mean_times():
    jobs = [job("a", 2, 1.0, 0, on=["n2", "n1"]), job("a", 2, 3.0, 5, on=["n1", "n2"])]

    assert mix_of(jobs) == ([TaskType(("n1", "n2"), 0.4, 2.0)], 10.0)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (TaskType(("far",), name="x.log"), "no node of the cluster holds 'x.log'; it is on far"),
        (TaskType((), slots=2), "needs 2 slots, and the largest node has 1"),
        (TaskType((), work=0), "a time above zero"),
    ],
)
def test_work_that_cannot_run_is_named(kind, message):
    with pytest.raises(InputError, match=message):
        Capacity(racked(2, 2), [kind])
