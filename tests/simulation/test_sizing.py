import json
import math

import pytest

from neartime import InputError, plan_size
from neartime.model.topology import flat_topology
from neartime.model.work import JobSpec, StageSpec, TaskSpec
from neartime.simulation import scenario
from neartime.simulation.clusters import racked_topology, resized
from neartime.simulation.demand import unhindered_seconds
from neartime.simulation.rebalancing import Rebalancer
from tests.support.cli import invoke


@pytest.fixture(autouse=True)
def _in_this_process_and_short(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(scenario, "BRIEF_TASKS", (1_500, 1_500))


def size(*arguments, code=0):
    return invoke("plan", "size", *arguments, code=code).output


def test_the_answers_agree_with_queueing_theory():
    # One server's sojourn is exponential, with median ln 2 / (1 - rate): 4s at a rate of 0.83.
    answer = plan_size(rate=0.5, work="1s", target="p50 < 4s", policy="fifo", spare=2)
    assert (answer.machines, answer.needed, answer.interval) == (3, 1, (1, 1))
    low, high = answer.most_load.rate_interval
    assert 0.7 < low <= 1 - math.log(2) / 4 <= high


def test_it_answers_in_machines_from_flags_alone():
    flags = "--rate 5/s --tasks 4 --work 1s --cv 0 --slots 16 --spare 1 --policy fifo --target"
    answer = json.loads(size(*flags.split(), "p90 < 3s", "--json"))
    assert (answer["machines"], answer["needed"], answer["slots"]) == (3, 2, 32)
    assert size(*flags.split(), "p90 < 3s").startswith("3 machines: 2 needed and 1 spare.")


def test_a_batch_trace_needs_what_its_deadline_demands(tmp_path):
    (tmp_path / "t.jsonl").write_text(
        json.dumps({"job": "a", "at": 0, "tasks": [{"work": 1}] * 100})
    )
    answer = plan_size(trace=tmp_path / "t.jsonl", target="4.5s", slots=2)
    assert (answer.needed, answer.interval, answer.most_load) == (13, (13, 13), None)


def test_a_target_that_the_tasks_rule_out_says_what_is_reachable():
    flags = ["--rate", "1/s", "--tasks", "20", "--work", "200ms", "--target", "p99 < 1s"]
    answer = json.loads(size(*flags, "--json"))
    assert answer["machines"] is None
    reachable = -0.2 * math.log(1 - 0.99 ** (1 / 20))
    assert answer["out_of_reach"][0]["reachable"] == pytest.approx(reachable, rel=0.03)
    assert "No number of machines is enough" in size(*flags, "--check", code=3)


def test_data_tied_to_one_node_can_make_every_size_too_small():
    tables = {
        "nodes": {"names": "n[1-2]"},
        "class": {"near": {"target": "p50 < 2s", "max_level": "local"}},
        "data": {"d": {"on": "n1"}},
        "workload": [{"class": "near", "rate": 0.9}],
    }
    answer = plan_size(tables, policy="fifo")
    assert answer.machines is None
    assert answer.most_tried > 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "describe the jobs"),
        ({"work": 1, "rate": 1}, "no job has a target"),
        ({"work": 1, "target": "5s"}, "say how often jobs arrive"),
        ({"work": "soon", "rate": 1, "target": "5s"}, "--work: 'soon' is not a duration"),
        ({"work": 1, "rate": 1, "target": "5s", "seeds": 1}, "--seeds: expected from 2"),
        ({"work": 1, "rate": 1e7, "target": "p50 < 5s"}, "limit of 100,000"),
    ],
)
def test_what_is_missing_is_named(options, message):
    with pytest.raises(InputError, match=message):
        plan_size(**options)


def test_resizing_keeps_the_racks_even():
    cluster = racked_topology(9, 3, slots=4)
    assert resized(cluster, 4).racks() == {"rack1": ["w1", "w2"], "rack2": ["w4"], "rack3": ["w7"]}
    larger = resized(cluster, 15)
    assert [len(names) for names in larger.racks().values()] == [5, 5, 5]
    assert {node.slots for node in larger.nodes} == {4}


@pytest.mark.parametrize("workers", [2, 8])
def test_listed_replicas_are_spread_over_the_new_cluster(workers):
    old = flat_topology(4)
    new = resized(old, workers)
    balancer = Rebalancer(old, new)
    moved = [balancer.holders((f"w{block % 4 + 1}",), block)[0] for block in range(8000)]
    shares = [moved.count(node.name) / 8000 for node in new.nodes]
    assert shares == pytest.approx([1 / workers] * workers, rel=0.1)


def test_a_stage_that_follows_waits_only_for_its_counterpart():
    first = StageSpec("first", [TaskSpec(1.0), TaskSpec(5.0)])
    tasks = [TaskSpec(4.0), TaskSpec(1.0)]
    assert unhindered_seconds(JobSpec("", (StageSpec("b", tasks, follows="first"), first))) == 6
    assert unhindered_seconds(JobSpec("", (first, StageSpec("b", tasks, after=("first",))))) == 9
