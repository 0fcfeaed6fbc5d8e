"""Each published policy's own rule, on a case small enough to work out by hand."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model.targets import Terms, parse_targets
from neartime.model.topology import Node, Topology
from neartime.planning.mix import TaskType
from neartime.policies.ranking import Ranking
from neartime.policies.registry import load_policy
from neartime.simulation.engine import Engine
from tests.support.playground import job, nodes, of, play, rows_of

SPEEDS = (1.0, 0.8, 0.6, 0.4)
RACKED = [Node("n1", "r1"), Node("n2", "r1"), Node("n3", "r2")]
SHORT, LONG = Terms("short"), Terms("long")


def placed(cluster, jobs, policy, name):
    """When and where the job's tasks started."""
    rows = of(play(cluster, jobs, policy=policy, speeds=SPEEDS), name)
    return sorted((round(row.start, 2), row.worker) for row in rows)


def order(rows):
    return [row.job for row in sorted(rows, key=lambda row: row.start)]


@pytest.mark.parametrize(("queued", "served"), [(2, "own"), (3, "other")])
def test_jsq_maxweight_leaves_its_own_queue_for_one_that_is_heavier(queued, served):
    jobs = [job("a", 1, 9.0, on=["n1"]), job("b", 1, 1.0, on=["n2"])]
    jobs += [job("other", queued, 1.0, 0.1, on=["n1"]), job("own", 1, 1.0, 0.1, on=["n2"])]
    assert (1.0, "n2") in placed(nodes(2), jobs, "jsq-maxweight", served)


@pytest.mark.parametrize(("policy", "served"), [("", "other"), (":levels=2", "own")])
def test_jsq_maxweight_weighs_a_rack_mates_queue_only_with_three_levels(policy, served):
    jobs = [job("a", 1, 9.0, on=["n1"]), job("b", 1, 1.0, on=["n2"])]
    jobs += [job("other", 2, 1.0, 0.1, on=["n1"]), job("own", 1, 1.0, 0.1, on=["n2"])]
    assert (1.0, "n2") in placed(RACKED[:2], jobs, f"jsq-maxweight{policy}", served)


@pytest.mark.parametrize(
    ("policy", "tasks", "helped"),
    [("pandas", 2, 0), ("pandas", 3, 1), ("pandas:threshold=no", 2, 1)],
)
def test_pandas_helps_only_a_queue_longer_than_the_slowdown(policy, tasks, helped):
    starts = placed(nodes(2), [job("a", tasks, 1.0, on=["n1"])], policy, "a")
    assert [worker for _, worker in starts].count("n2") == helped


@pytest.mark.parametrize(("policy", "served"), [("", "shared"), (":prefer_local=no", "far")])
def test_pandas_takes_a_local_task_from_the_longest_queue(policy, served):
    jobs = [job("a", 1, 9.0, on=["n1"]), job("b", 3, 1.0, on=["n2"])]
    jobs += [job("far", 1, 1.0, 0.1, on=["n1"]), job("shared", 1, 1.0, 0.2, on=["n1", "n2"])]
    assert (3.0, "n2") in placed(nodes(2), jobs, f"pandas{policy}", served)


def test_balanced_pandas_routes_by_weighted_workload_and_breaks_ties_toward_the_data():
    # Weighted workloads before the fourth task: 1, 1.25 × 1.25 and 2.5 × 2.5.
    rows = play(RACKED, [job("a", 5, 1.0, on=["n1"])], policy="balanced-pandas", speeds=SPEEDS)
    workers = [row.worker for row in sorted(rows, key=lambda row: row.task)]
    assert workers == ["n1", "n2", "n3", "n1", "n2"]


def test_balanced_pandas_uses_a_holders_free_slots_before_an_empty_remote_node():
    starts = placed(nodes(2, slots=4), [job("a", 4, 1.0, on=["n1"])], "balanced-pandas", "a")
    assert starts == [(0.0, "n1")] * 4


@pytest.mark.parametrize(("policy", "served"), [("c-mu", "other"), ("c-mu:b=0.5", "own")])
def test_c_mu_weighs_length_against_rate_by_its_exponent(policy, served):
    jobs = [job("a", 1, 9.0, on=["n1"]), job("b", 1, 1.0, on=["n2"])]
    jobs += [job("other", 4, 1.0, 0.1, on=["n1"]), job("own", 1, 1.0, 0.1, on=["n2"])]
    assert (1.0, "n2") in placed(nodes(2), jobs, policy, served)


def test_fluid_serves_only_basic_activities():
    cluster = [Node(f"n{number}", f"r{(number + 1) // 2}") for number in range(1, 5)]
    mix = [TaskType(("n1",)), TaskType(("n2", "n3")), TaskType(("n4",), 1.9)]
    jobs = [job("shared", 10, 1.0, on=["n2", "n3"]), job("hot", 19, 1.0, on=["n4"])]
    jobs.append(job("unplanned", 2, 1.0, on=["n1", "n4"]))
    topology = Topology(tuple(cluster), (1.0, 0.9, 0.7, 0.5))
    rows = rows_of(Engine(topology, load_policy("fluid", mix)).run(jobs))
    assert Counter((row.job, row.worker) for row in rows if row.job != "unplanned").keys() == {
        ("shared", "n2"), ("hot", "n3"), ("hot", "n4"),
    }  # fmt: skip
    assert [row.level for row in of(rows, "unplanned")] == ["local"] * 2


def test_fluid_with_no_rates_measures_them():
    rows = play(RACKED, [job("a", 110, 1.0, on=["n1"])], policy="fluid", speeds=SPEEDS)
    assert Counter(row.worker for row in rows) == pytest.approx(
        {"n1": 50, "n2": 40, "n3": 20}, abs=1
    )


@pytest.mark.parametrize(
    ("policy", "workers"),
    [
        ("locality-aware", {"n1": 3, "n2": 3}),
        ("locality-only", {"n1": 6}),
        ("load-balancing", {"n1": 2, "n2": 2, "n3": 2}),
    ],
)
def test_the_three_strategies(policy, workers):
    starts = placed(RACKED, [job("a", 6, 1.0, on=["n1"])], policy, "a")
    assert Counter(worker for _, worker in starts) == workers


@pytest.mark.parametrize(
    ("policy", "rack", "remote"),
    [("delay", 3.0, 6.0), ("delay:wait=1s,rack_wait=250ms", 1.0, 1.25)],
)
def test_delay_relaxes_one_level_after_each_wait(policy, rack, remote):
    starts = placed(RACKED, [job("a", 3, 100.0, on=["n1"])], policy, "a")
    assert starts == [(0.0, "n1"), (rack, "n2"), (remote, "n3")]


def test_delay_restarts_its_clock_at_each_local_start():
    starts = placed(nodes(2), [job("a", 4, 2.0, on=["n1"])], "delay", "a")
    assert starts == [(0.0, "n1"), (2.0, "n1"), (4.0, "n1"), (6.0, "n1")]


@pytest.mark.parametrize(("policy", "served"), [("", "own"), (",oldest_first=yes", "other")])
def test_delay_gives_a_slot_to_the_nearest_task_or_to_the_oldest_job(policy, served):
    jobs = [job("a", 1, 9.0, on=["n1"]), job("b", 1, 1.0, on=["n2"])]
    jobs += [job("other", 1, 1.0, 0.1, on=["n1"]), job("own", 1, 1.0, 0.2, on=["n2"])]
    assert (1.0, "n2") in placed(nodes(2), jobs, f"delay:wait=0.5{policy}", served)


def test_pigeon_deals_a_job_evenly_and_never_moves_a_task_between_groups():
    jobs = [job("a", 7, 1.0)]
    rows = play(nodes(6), jobs, policy="pigeon:group=2,reserved=0")
    groups = Counter((int(row.worker[1:]) - 1) // 2 for row in rows)
    assert sorted(groups.values()) == [2, 2, 3]
    assert min(row.start for row in rows) == pytest.approx(0.001)


@pytest.mark.parametrize("cluster", [nodes(10), nodes(2, slots=5)])
def test_pigeon_keeps_its_reserved_slots_for_short_jobs(cluster):
    jobs = [job("long", 10, 10.0, terms=LONG), job("short", 3, 1.0, 1.0, terms=SHORT)]
    policy = "pigeon:reserved=2"
    assert [at for at, _ in placed(cluster, jobs, policy, "long")] == [0.0] * 8 + [10.0] * 2
    assert [at for at, _ in placed(cluster, jobs, policy, "short")] == [1.0, 1.0, 2.0]


@pytest.mark.parametrize("rule", ["cutoff=1s", "short=a+b"])
def test_pigeon_gives_long_tasks_one_turn_for_every_few_short(rule):
    jobs = [job("L", 3, 2.0, known=True), job("s", 5, 1.0, 0.5, terms=Terms("b"), known=True)]
    assert "".join(order(play(nodes(1), jobs, policy=f"pigeon:weight=2,{rule}"))) == "LssLssLs"


def test_pigeon_takes_the_tightest_targets_for_short_unless_told():
    jobs = [job("s", 1, 1.0, target="5s"), job("L", 2, 2.0, 0.1, target="60s")]
    jobs.append(job("s", 1, 1.0, 0.5, target="5s"))
    assert "".join(order(play(nodes(1), jobs, policy="pigeon"))) == "ssLL"


def test_mslo_pauses_the_task_with_the_most_slack():
    jobs = [job("tight", 1, 9.0, target="12s", known=True), job("loose", 1, 9.0, target="30s")]
    jobs.append(job("urgent", 1, 1.0, 2.0, target="1.5s", known=True))
    rows = play(nodes(2), jobs, policy="mslo")
    assert [row.job for row in rows if row.outcome == "paused"] == ["loose"]
    assert of(rows, "urgent")[0].end < 3.5


def test_mslo_takes_no_slot_from_a_task_that_needs_its_rate():
    jobs = [job("tight", 1, 9.0, target="9.5s", known=True)]
    jobs.append(job("urgent", 1, 1.0, 2.0, target="1.5s", known=True))
    assert [row.outcome for row in play(nodes(1), jobs, policy="mslo")] == ["done", "done"]


def test_mslo_starts_a_queued_task_by_its_last_moment():
    terms = Terms("long", parse_targets("6s"))
    jobs = [job("first", 1, 1.0, pausable=False), job("bulk", 1, 50.0, 0.1)]
    jobs.append(job("due", 1, 2.0, 0.2, terms=terms, known=True))
    assert placed(nodes(1), jobs, "mslo", "due") == [(4.2, "n1")]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 5), st.none() | st.integers(1, 3))))
def test_a_ranking_agrees_with_a_search(changes):
    ranking, groups = Ranking(), [1] * 12
    for member in range(12):
        ranking.add([0, 1], 0.0, member)
    for member, key, group in changes:
        ranking.set(member, key, member)
        if group is not None:
            groups[member] = group
            ranking.regroup(member, [0, group], member)
        for each in {0, *groups}:
            members = [one for one in range(12) if each in (0, groups[one])]
            assert ranking.lowest(each) == min(members, key=ranking.keys.__getitem__)
