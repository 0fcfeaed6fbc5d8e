import numpy as np
import pytest

from neartime import simulate
from neartime.model.reasons import NO_TARGET
from neartime.model.runlog import DONE, RunLog
from neartime.model.targets import BEST_EFFORT, Terms
from neartime.simulation.stability import Trend

FOUR_SERVERS = {
    "racks": {"a": ["s1", "s2"], "b": ["s3", "s4"]},
    "data": {"types": {"holders": ["s1", ["s2", "s3"], "s4"], "weights": [1, 1, 1.9]}},
}


def trend(*classes):
    log = RunLog()
    for terms, arrivals, ends in classes:
        for arrived, end in zip(arrivals.tolist(), ends.tolist(), strict=True):
            log.end_job(log.add_job("", terms, arrived), NO_TARGET, DONE, end)
    return Trend(log, 0.0, classes[0][1][-1])


def single_server(load, seed, jobs=20_000):
    random = np.random.default_rng(seed)
    arrivals = np.cumsum(random.exponential(1.0, jobs))
    served = np.cumsum(works := random.exponential(load, jobs))
    return arrivals, served + np.maximum.accumulate(arrivals - served + works)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("load", "growing"), [(0.5, False), (0.94, False), (1.06, True)])
def test_a_queue_grows_only_past_its_capacity(load, growing, seed):
    assert trend((BEST_EFFORT, *single_server(load, seed))).growing == growing


def test_a_queue_that_is_slow_to_fill_is_not_growing():
    arrivals = np.arange(20_000.0)
    found = trend((BEST_EFFORT, arrivals, arrivals + 500 * (1 - np.exp(-arrivals / 3000))))
    assert found.doubtful
    assert not found.growing


def test_a_small_class_that_starves_is_not_hidden_by_a_large_one():
    rare = np.linspace(0, 20_000, 60)
    assert trend((BEST_EFFORT, *single_server(0.94, 0)), (Terms("rare"), rare, rare * 2)).growing


@pytest.mark.parametrize(("load", "stable"), [(0.92, True), (0.95, False)])
def test_pandas_turns_unstable_on_the_four_servers(load, stable):
    (summary,) = simulate(
        FOUR_SERVERS | {"simulation": {"tasks": 150_000}}, policy="pandas", load=load
    )
    assert summary.stable == stable
    assert (summary.classes["best-effort"].mean is not None) == stable


def test_a_hopeless_run_stops_early():
    tables = {"simulation": {"tasks": 40_000}, "workload": [{}]}
    results = simulate(tables, workers=2, policy="fifo", load=10)
    assert not results[0].stable
    assert results.log.job_count < 15_000
