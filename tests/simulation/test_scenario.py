import re
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime import InputError, simulate
from neartime.model.columns import JOB_ROW, STRETCH_ROW
from neartime.model.runlog import DONE, LOST
from neartime.simulation.clusters import racked_topology
from neartime.simulation.loading import load_source
from neartime.simulation.placement import place

RACKS = {"racks": {"a": "n[1-4]", "b": "n[5-8]"}}


def drawn(count=20_000, rate=10.0, **tables):
    return list(islice(load_source(RACKS | tables).jobs(rate, seed=0), count))


def tasks_of(jobs):
    return [task for job in jobs for stage in job.stages for task in stage.tasks]


def reads(jobs):
    return Counter(task.inputs[0].holders for task in tasks_of(jobs))


@pytest.mark.parametrize(
    ("keys", "cv"),
    [
        ({}, 1.0),
        ({"distribution": "constant"}, 0.0),
        ({"distribution": "lognormal", "cv": 0.5}, 0.5),
        ({"distribution": "pareto", "shape": 6}, (6 * 4) ** -0.5),
    ],
)
def test_work_has_the_mean_and_spread_asked_for(keys, cv):
    works = np.array([task.work for task in tasks_of(drawn(workload=[{"work": "200ms"} | keys]))])
    assert works.mean() == pytest.approx(0.2, rel=0.03)
    assert works.std() / 0.2 == pytest.approx(cv, rel=0.08, abs=1e-9)


def test_measured_work_comes_from_a_file_beside_the_scenario(tmp_path):
    (tmp_path / "times.txt").write_text("100\n300\n")
    (tmp_path / "s.toml").write_text('[[workload]]\nsamples = "times.txt"\nunit = "ms"\n')
    source = load_source(tmp_path / "s.toml", workers=4)
    assert {task.work for task in tasks_of(islice(source.jobs(1.0, 0), 100))} == {0.1, 0.3}
    assert source.capacity == pytest.approx(20)


def test_in_slotted_time_everything_falls_on_a_tick():
    tables = {
        "simulation": {"tick": "1s", "tasks": 500},
        "workload": [{"work": 2}],
        "data": {"d": {}},
    }
    rows = np.frombuffer(simulate(RACKS | tables, policy="pandas").log.stretches, STRETCH_ROW)
    assert rows["level"].any()
    assert all(np.all(rows[column] % 1 == 0) for column in ("arrived", "start", "end"))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 12), st.integers(1, 5), st.integers(1, 5), st.booleans())
def test_replicas_lie_on_distinct_nodes(workers, racks, replicas, like_hdfs):
    nodes = {node.name: node for node in racked_topology(workers, racks).nodes}
    sizes = Counter(node.rack for node in nodes.values())
    blocks = place(300, list(nodes.values()), replicas, like_hdfs, np.random.default_rng(0))
    assert {name for holders in blocks for name in holders} == set(nodes)
    for holders in blocks:
        assert len(set(holders)) == len(holders) == min(replicas, workers)
        on = [nodes[name].rack for name in holders]
        if like_hdfs and len(sizes) > 1 and len(on) > 2:
            assert on[0] != on[1]
            assert on[1] == on[2] or sizes[on[1]] == 1


def test_a_hot_set_takes_its_share_of_reads_on_its_own_nodes():
    hot = {"blocks": 3, "reads": 0.25, "on": "n8"}
    counts = reads(drawn(data={"d": {"on": "a", "hot": hot}}))
    assert counts.pop(("n8",)) == pytest.approx(5000, rel=0.05)
    assert {name for holders in counts for name in holders} == {"n1", "n2", "n3", "n4"}


def test_zipf_popularity():
    counts = reads(drawn(data={"d": {"holders": ["n1", "n2", "n3"], "zipf": 1.0}}))
    expected = [20_000 * share / 11 for share in (6, 3, 2)]
    assert [counts["n1",], counts["n2",], counts["n3",]] == pytest.approx(expected, rel=0.05)


def test_data_moves_at_its_times_and_no_others():
    jobs = drawn(2000, data={"d": {"blocks": 1, "moves": {"every": "10s"}}})
    periods = [reads([job for job in jobs if job.at // 10 == period]) for period in range(15)]
    assert all(len(period) == 1 for period in periods)
    assert len(sum(periods, Counter())) > 10


def test_bursts_keep_the_mean_rate_and_reach_their_peak():
    bursts = {"peak": 5, "length": "2s", "share": 0.5}
    times = [job.at for job in drawn(200_000, 20.0, workload=[{"bursts": bursts}])]
    each_half_second = np.bincount((np.array(times) * 2).astype(int))
    assert times == sorted(times)
    assert len(times) / times[-1] == pytest.approx(20, rel=0.1)
    assert np.percentile(each_half_second, 96) == pytest.approx(50, rel=0.1)


def test_shares_divide_the_slot_time_and_rates_divide_the_jobs():
    small, large = {"name": "small", "work": 0.1}, {"name": "large", "tasks": [2, 4], "work": 1}
    shared = drawn(workload=[small | {"share": 1}, large | {"share": 3}])
    work = Counter()
    for job in shared:
        work[job.terms.job_class] += sum(task.work for task in tasks_of([job]))
    assert work["large"] / work["small"] == pytest.approx(3, rel=0.1)
    assert [job.at for job in shared] == sorted(job.at for job in shared)

    rated = load_source(RACKS | {"workload": [small | {"rate": "10/s"}, large | {"rate": "1/s"}]})
    assert rated.pace()[:2] == (11, 0.5)


def test_stages_run_in_order_with_their_widths():
    stages = [
        {"name": "sum", "after": ["check"], "slots": 2, "memory": "1GiB"},
        {"name": "map", "tasks": [2, 5], "output": "1MiB"},
        {"name": "check", "follows": "map"},
    ]
    tables = {"nodes": {"slots": 2}, "simulation": {"tasks": 400}, "workload": [{"stage": stages}]}
    log = simulate(RACKS | tables, load=0.3).log
    rows = np.frombuffer(log.stretches, STRETCH_ROW)
    for number in range(log.job_count):
        own = rows[rows["job"] == number]
        first, second, last = (own[own["stage"] == log.stages[n]] for n in ("map", "check", "sum"))
        assert len(first) == len(second) in (2, 5)
        assert last["start"] >= second["end"].max()
        assert last["slots"] == 2


def test_load_is_a_share_of_the_programs_capacity():
    source = load_source(
        {"racks": {"a": "n[1-250]", "b": "n[251-500]"}, "data": {"d": {"on": "a"}}}
    )
    assert source.pace(0.8).rate == pytest.approx(0.8 * 375, rel=0.001)


def test_a_crash_loses_what_ran_there_and_every_job_still_ends():
    tables = {
        "simulation": {"duration": "100s"},
        "fault": [{"on": "a", "at": "10s", "lasts": "10s"}, {"on": "n1", "at": "15s", "lasts": 15}],
        "workload": [{}],
    }
    log = simulate(RACKS | tables, load=0.7).log
    rows = np.frombuffer(log.stretches, STRETCH_ROW)
    assert set(rows["end"][rows["outcome"] == LOST]) == {10}
    assert np.all(np.frombuffer(log.jobs, JOB_ROW)["outcome"] == DONE)
    for name, back in (("n1", 30), ("n2", 20)):
        starts = rows["start"][rows["worker"] == log.workers[name]]
        assert back <= starts[starts > 10].min() < back + 10


def test_random_faults_strike_at_their_rate():
    fault = {"kind": "slow", "factor": 10, "every": "20s", "lasts": "5s"}
    workload = {"distribution": "constant", "work": 0.5}
    tables = {"simulation": {"duration": "500s"}, "fault": [fault], "workload": [workload]}
    rows = np.frombuffer(simulate(RACKS | tables, load=0.5).log.stretches, STRETCH_ROW)
    assert 15 < np.count_nonzero(rows["end"] - rows["start"] > 0.51) < 70


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"workload": [{"wrok": 1}]}, "workload[1].wrok: unknown key. Did you mean 'work'?"),
        ({"workload": [{"work": 0}]}, "workload[1].work: 0 is out of range"),
        ({"workload": [{"cv": 2}]}, "'cv' and distribution"),
        ({"workload": [{"class": "fast"}]}, "no [class] table declares 'fast'"),
        ({"workload": [{"slots": 2}]}, "needs 2 slots, and the largest node has 1"),
        ({"nodes": {"memory": "1GiB"}, "workload": [{"memory": "2GiB"}]}, "best offer is 1GiB"),
        ({"workload": [{"rate": 1}, {}]}, "workload[2]: it needs a 'rate'"),
        ({"workload": [{"distribution": "geometric"}]}, "'tick'"),
        ({"workload": [{"tasks": 2, "stage": [{"name": "s"}]}]}, "'tasks' belongs in one of them"),
        ({"workload": [{"stage": [{"name": "s", "after": ["s"]}]}]}, "wait for each other"),
        ({"workload": [{"bursts": {"peak": 2, "length": "1ns"}}]}, "expected at least"),
        ({"data": {"x": {}, "y": {}}}, "say which data it reads"),
        (
            {"data": {"d": {"on": "n[7-9]"}}},
            "data.d.on: the cluster has no node, rack or zone 'n9'",
        ),
        ({"data": {"d": {"holders": ["n1"], "weights": [1, 2]}}}, "one weight for each list"),
        ({"fault": [{"on": "n1", "at": "9d"}]}, "fault[1].at: the run ends at"),
        ({"simulation": {"duration": "9000d"}}, "limit of 200,000,000 tasks"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_place(tables, message):
    with pytest.raises(InputError, match=re.escape(message)):
        simulate(RACKS | tables)
