"""Against a separately started Dask cluster."""

import shutil
import socket
import subprocess
import sys

import dask
import pytest
from distributed import Client

import neartime
from neartime.live import joining
from tests.support.dask_cluster import DaskCluster
from tests.support.functions import hold, node_name
from tests.support.places import ROOT
from tests.support.running import is_gone, is_stopped, pid_in, until, write_files

RACKS = '[racks]\nr1 = ["n1"]\nr2 = ["n2"]\n[nodes]\ndata = "data/{node}"\n'


@pytest.fixture(scope="module")
def existing(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_workers("n1", "n2")
        yield cluster


@pytest.fixture
def client(existing):
    with Client(existing.address, set_as_default=False) as client:
        yield client


def traces(client):
    """What Neartime may change on the scheduler and the workers."""

    def on_scheduler(dask_scheduler):
        s = dask_scheduler
        intervals = sorted(stream.interval for stream in s.stream_comms.values())
        return (
            sorted(s.plugins),
            sorted(s.worker_plugins),
            sorted(s.handlers),
            intervals,
            len(s.tasks),
        )

    def on_worker(dask_worker):
        w = dask_worker
        return sorted(w.plugins), w.state.nthreads, w.batched_stream.interval, sorted(w.handlers)

    return client.run_on_scheduler(on_scheduler), client.run(on_worker)


def test_workers_are_matched_files_move_and_the_cluster_is_left_as_found(client, tmp_path):
    write_files(tmp_path, {"c.toml": RACKS, "data/n1/a": "A", "data/n2/b": "B"})
    before = traces(client)
    with neartime.Cluster(tmp_path / "c.toml", dask=client) as cluster:
        assert {name: node.rack for name, node in cluster.nodes.items()} == {"n1": "r1", "n2": "r2"}
        files = cluster.files("*")
        assert cluster.map(node_name, files).results() == ["n1", "n2"]
        assert cluster.submit(lambda ps: [p.read_text() for p in ps], files).result() == ["A", "B"]
        assert cluster.map(abs, range(3000)).results() == list(range(3000))
        assert client.submit(abs, -5).result() == 5
    until(lambda: traces(client) == before)


def test_clients_share_one_core_and_conflicting_terms_are_refused(existing, client, tmp_path):
    write_files(tmp_path, {"c.toml": RACKS})
    with neartime.Cluster(dask=existing.address) as first:
        bulk = first.map(hold, [tmp_path] * 2, "ab")
        pids = [pid_in(tmp_path / name) for name in "ab"]
        assert sum(map(len, client.processing().values())) == 2
        with pytest.raises(neartime.InputError, match="policy 'neartime'"):
            neartime.Cluster(dask=existing.address, policy="fifo")
        with pytest.raises(neartime.InputError, match="different cluster file"):
            neartime.Cluster(tmp_path / "c.toml", dask=existing.address)
        with neartime.Cluster(dask=existing.address) as second:
            (tmp_path / "u").mkdir()
            second.submit(hold, tmp_path / "u", target="1h")
            until(lambda: any(map(is_stopped, pids)))
            (tmp_path / "u" / "go").touch()
        (tmp_path / "go").touch()
        assert bulk.results() == pids


def test_a_killed_client_has_its_tasks_cancelled(existing, tmp_path):
    code = (
        "import neartime, pathlib, sys; from tests.support.functions import hold;"
        " neartime.Cluster(dask=sys.argv[1]).submit(hold, pathlib.Path(sys.argv[2])).result()"
    )
    with neartime.Cluster(dask=existing.address) as stayer:
        argv = [sys.executable, "-c", code, existing.address, tmp_path]
        with subprocess.Popen(argv, cwd=ROOT) as leaver:
            pid = pid_in(tmp_path / "task")
            leaver.kill()
        until(lambda: is_gone(pid))
        assert stayer.submit(abs, -1).result() == 1


def test_a_users_policy_and_modules_travel_to_hosts_that_lack_their_files(existing, tmp_path):
    policy = """
from neartime import Policy
class Mine(Policy):
    def freed(self, worker):
        pass
    def arrived(self, task):
        self.core.start(task, self.core.cluster.by_name["n2"], "mine", "I said so.")
"""
    script = """
import neartime, os, sys, shapes
with neartime.Cluster(dask=sys.argv[1], policy="./mine.py:Mine") as cluster:
    os.remove("shapes.py")
    future = cluster.submit(shapes.area, 3)
    print(future.result(), future.explain())
"""
    files = {"mine.py": policy, "main.py": script, "shapes.py": "def area(s): return s * s"}
    write_files(tmp_path, files)
    argv = [sys.executable, "-B", "main.py", existing.address]
    printed = subprocess.run(argv, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout
    assert printed.startswith(b"9 ")
    assert b"I said so." in printed


def test_workers_come_and_go_and_a_lost_scheduler_fails_the_jobs(tmp_path):
    with DaskCluster(tmp_path) as existing, neartime.Cluster(dask=existing.address) as cluster:
        future = cluster.submit(lambda: hold(tmp_path, node_name()))
        existing.add_workers("early", env={"NEARTIME_LOCATION": "eu/r1"})
        first = pid_in(tmp_path / "early")
        assert cluster.nodes["early"].zone == "eu"
        existing.add_workers("late")
        existing.workers["early"].kill()
        second = pid_in(tmp_path / "late")
        until(lambda: is_gone(first))
        assert cluster.summary().lost_attempts == 1
        existing.scheduler.kill()
        assert isinstance(future.exception(), ConnectionError)
        until(lambda: is_gone(second))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_comes_from_dasks_configuration(tmp_path):
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *make.split()], cwd=tmp_path, check=True, capture_output=True)
    pair = {"key": str(tmp_path / "key.pem"), "cert": str(tmp_path / "cert.pem")}
    tls = {"ca-file": pair["cert"], "scheduler": pair, "worker": pair}
    comm = {"require-encryption": True, "default-scheme": "tls", "tls": tls}
    inherited = dask.config.serialize({"distributed": {"comm": comm}})
    names = {"ca-file": pair["cert"], "client.cert": pair["cert"], "client.key": pair["key"]}
    client_settings = {f"distributed.comm.tls.{name}": path for name, path in names.items()}
    with DaskCluster(tmp_path, {"DASK_INTERNAL_INHERIT_CONFIG": inherited}) as existing:
        existing.add_workers("n1")
        assert existing.address.startswith("tls://")
        with (
            dask.config.set(client_settings),
            neartime.Cluster(dask=existing.address) as cluster,
        ):
            assert cluster.submit(node_name).result() == "n1"


def test_an_address_that_reaches_nothing_is_bad_input(monkeypatch):
    monkeypatch.setattr(joining, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "pigeon://127.0.0.1:1"):
            with pytest.raises(neartime.InputError, match="no Dask scheduler"):
                neartime.Cluster(dask=address)
