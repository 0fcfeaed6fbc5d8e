import asyncio

import pytest

import neartime
from neartime.live.scheduler.roster import Roster
from neartime.live.session import Session
from neartime.live.worker import plugin
from neartime.model.topology import Node, Topology
from tests.support.functions import data_folder, hold, node_name
from tests.support.running import pid_in, until, write_files

TWO_NODES = {"c.toml": '[racks]\nr = ["a", "b"]\n[nodes]\nrehearsal = true\n'}


def test_declared_nodes_need_dask_or_a_rehearsal():
    with pytest.raises(neartime.InputError, match="--dask"):
        Session(Topology((Node("far"),)))


def test_nodes_out_of_service_take_no_work():
    topology = Topology((Node("a"), Node("b", in_service=False)), rehearsal=True)
    with Session(topology) as session:
        assert [load.draining for load in session.wait(session.loads())] == [False, True]


def test_a_drained_node_gets_no_work_until_it_is_undrained(tmp_path):
    write_files(tmp_path, TWO_NODES)
    with neartime.Cluster(tmp_path / "c.toml") as cluster:
        session = cluster.session
        session.wait(session.drain("a"))
        assert set(cluster.map(node_name, range(20)).results()) == {"b"}
        session.wait(session.drain("b"))
        stranded = cluster.submit(node_name)
        assert stranded.explain().states == {"waiting": 1}
        session.wait(session.drain("a", False))
        assert stranded.result() == "a"
        with pytest.raises(neartime.InputError, match="no node named 'c'"):
            session.wait(session.drain("c"))


def test_a_node_short_of_memory_pauses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(plugin, "short_of_memory", lambda: True)
    with neartime.Cluster(slots=1) as cluster:
        cluster.submit(hold, tmp_path)
        pid_in(tmp_path / "task")
        until(lambda: cluster.session.wait(cluster.session.loads())[0].short_of_memory)
        states = cluster.submit(abs, 1, target="1h").explain().states
        (tmp_path / "go").touch()
    assert states == {"waiting": 1}


def test_a_lagging_repeatable_task_gets_a_second_copy_and_one_result_is_kept(tmp_path):
    write_files(tmp_path, TWO_NODES)

    def task(number):
        first_try = number == 30 and not (tmp_path / "task").exists()
        return hold(tmp_path) if first_try else number

    with neartime.Cluster(tmp_path / "c.toml") as cluster:
        assert cluster.map(task, range(31), repeatable=True).results() == list(range(31))


def test_a_policy_that_raises_fails_the_jobs_and_does_not_hang(tmp_path):
    source = "import neartime\nclass Bad(neartime.Policy):\n arrived = freed = lambda *_: 1 / 0\n"
    write_files(tmp_path, {"bad.py": source})
    with (
        neartime.Cluster(policy=f"{tmp_path}/bad.py:Bad") as cluster,
        pytest.raises(ConnectionError, match="ZeroDivisionError"),
    ):
        cluster.submit(abs, 1).result()


def test_a_node_answers_no_call_before_it_has_been_told_who_it_is(monkeypatch, tmp_path):
    send = Roster.send

    def send_late(roster, member, message):
        asyncio.get_running_loop().call_later(0.3, send, roster, member, message)

    monkeypatch.setattr(Roster, "send", send_late)
    with Session(Topology((Node("a", data=str(tmp_path)),), rehearsal=True)) as session:
        assert session.wait(session.call("a", data_folder)) == str(tmp_path)
