"""The short version of `benchmarks/faults.py`: every kind of fault, on real processes."""

import signal
import sys
from random import Random

import pytest

from tests.support import injections
from tests.support.dask_cluster import DaskCluster
from tests.support.rounds import NODES, SLOTS, Round
from tests.support.testbed import Bed, obstacle
from tests.support.verdict import violations

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tasks use Linux's tools")
QUICK_TO_NOTICE = {"DASK_NEARTIME__SILENCE": "5s"}


@pytest.fixture
def random():
    return Random(1)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask"), QUICK_TO_NOTICE) as cluster:
        cluster.add_workers(*NODES, threads=SLOTS)
        yield cluster


def test_the_checker_sees_each_kind_of_harm(tmp_path, random):
    with Round(tmp_path, random, tasks=3) as round:
        round.start(*injections.cluster_options(round, injections.REHEARSAL))
        code, failures, rows, stdout, outputs = round.evidence()
    sound = {"code": code, "failures": failures, "rows": rows, "stdout": stdout, "outputs": outputs}
    assert violations(round.damage, **sound) == []
    harms = [
        ("exited 1", {"code": 1}),
        ("ended with 'why'", {"failures": [{"stage": "copy", "task": 0, "cause": "why"}]}),
        ("succeeded 0 times", {"rows": rows[1:]}),
        ("ran again", {"rows": [*rows, rows[0]]}),
        ("failed 1 times", {"rows": [*rows, rows[0] | {"outcome": "failed"}]}),
        ("was lost 1 times", {"rows": [*rows, rows[0] | {"outcome": "lost"}]}),
        ("printed is wrong", {"stdout": stdout[:-1]}),
        ("0000 is wrong", {"outputs": outputs | {"0000": b"begun\n"}}),
        ("0000 is missing", {"outputs": {}}),
    ]
    for words, harm in harms:
        assert words in " ".join(violations(round.damage, **sound | harm))


def test_killed_tasks_are_retried_from_nothing(tmp_path, random):
    injections.kill_tasks(tmp_path, random, 10)


def test_a_worker_is_killed_and_replaced_three_times_during_a_hundred_tasks(tmp_path, random, dask):
    injections.kill_workers(tmp_path, random, dask)


def test_a_frozen_worker_is_left_out_and_taken_back(tmp_path, random, dask):
    injections.freeze_workers(tmp_path, random, dask, 1)


def test_a_task_that_keeps_killing_its_worker_fails_alone(tmp_path, random, dask):
    injections.poison_workers(tmp_path, random, dask)


def test_an_input_whose_only_holder_left_is_named(tmp_path, random, dask):
    injections.lose_the_holder(tmp_path, random, dask)


def test_a_killed_run_leaves_nothing_and_is_taken_up(tmp_path, random):
    injections.signal_runs(tmp_path, random, [signal.SIGKILL])


def test_a_killed_scheduler_fails_the_run_and_leaves_nothing(tmp_path, random, dask):
    injections.kill_scheduler(tmp_path, random, dask)


def test_an_input_that_changes_or_goes_in_transit_is_never_used(tmp_path, random):
    injections.spoil_inputs(tmp_path, random, changes=2, deletions=1)


def test_a_full_disk_spoils_no_output(tmp_path, random):
    if why := obstacle():
        pytest.skip(why)
    injections.fill_disk(tmp_path, random, 2)


def test_a_cut_link_is_noticed_and_its_node_taken_back(tmp_path, random, monkeypatch):
    for name, value in QUICK_TO_NOTICE.items():
        monkeypatch.setenv(name, value)
    with Bed(tmp_path / "bed", injections.RACKS, threads=SLOTS) as bed:
        injections.cut_links(tmp_path / "round", random, bed, 1)
