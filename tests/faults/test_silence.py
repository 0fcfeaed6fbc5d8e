"""What a silent worker, a busy one and a vanished client mean for everyone else on a cluster."""

import ctypes
import signal
import subprocess

import pytest
from distributed import Client

import neartime
from tests.support.dask_cluster import DaskCluster
from tests.support.functions import hold, node_name
from tests.support.running import RUN, find, pid_in, until

SILENCE_SECONDS = 4


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    settings = {"DASK_NEARTIME__SILENCE": str(SILENCE_SECONDS)}
    with DaskCluster(tmp_path_factory.mktemp("dask"), settings) as cluster:
        cluster.add_workers("n1")
        yield cluster


def test_a_worker_whose_interpreter_a_dask_task_holds_is_not_left_out(dask, tmp_path):
    with (
        Client(dask.address, set_as_default=False) as client,
        neartime.Cluster(dask=client) as cluster,
    ):
        ours = cluster.submit(hold, tmp_path)
        pid = pid_in(tmp_path / "task")
        client.submit(lambda: ctypes.PyDLL(None).sleep(SILENCE_SECONDS + 2)).result()
        (tmp_path / "go").touch()
        assert ours.result() == pid
        assert cluster.summary().lost_attempts == 0


def test_a_frozen_worker_holds_up_no_session_and_is_taken_back(dask):
    dask.workers["n1"].send_signal(signal.SIGSTOP)
    with neartime.Cluster(dask=dask.address) as cluster:
        assert not cluster.nodes
        future = cluster.submit(node_name)
        dask.workers["n1"].send_signal(signal.SIGCONT)
        assert future.result() == "n1"


def test_a_killed_client_leaves_no_file_on_a_node_that_others_still_use(dask, tmp_path):
    jobs = '[[job]]\n[[job.stage]]\nname = "a"\nshell = "echo made"\n'
    jobs += '[[job.stage]]\nname = "b"\neach = "@a"\nshell = "touch b; sleep 600"\n'
    (tmp_path / "jobs.toml").write_text(jobs)

    def made():
        return find(dask.folder, "*/worker-*/neartime-*/made/*")

    with neartime.Cluster(dask=dask.address):
        with subprocess.Popen([*RUN, "jobs.toml", "--dask", dask.address], cwd=tmp_path) as run:
            until((tmp_path / "b").exists)
            run.kill()
            assert made()
        until(lambda: not made())


def test_an_input_is_missed_by_name_even_when_the_last_worker_has_left(tmp_path):
    (tmp_path / "cluster.toml").write_text('[racks]\nr = ["n1"]\n[nodes]\ndata = "data"\n')
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").touch()
    with DaskCluster(tmp_path) as dask:
        dask.add_workers("n1")
        with neartime.Cluster(tmp_path / "cluster.toml", dask=dask.address) as cluster:
            files = cluster.files("a")
            dask.workers["n1"].kill()
            with pytest.raises(neartime.TaskError, match="no node holds 'a'; it was on n1"):
                cluster.map(node_name, files).results()
