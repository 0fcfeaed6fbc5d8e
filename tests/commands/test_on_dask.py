"""Jobs of commands on a separately started Dask cluster."""

import os

import pytest

from neartime import Cluster, Command, CommandError, InputError
from neartime.live.commands import holders
from tests.support.dask_cluster import DaskCluster
from tests.support.running import read_files, run, runs_table, until, write_files

NODES = '[racks]\nr1 = ["n1"]\nr2 = ["n2"]\n[nodes]\ndata = "data/{node}"\n'
JOBS = """
[[job]]
name = "pairs"
[[job.stage]]
name = "join"
each = "{name}.left"
inputs = { right = "{name}.right" }
outputs = { both = "joined/{name}" }
shell = "cat {} {right} | tee {both}"
[[job.stage]]
name = "sum"
each = "@join"
shell = "cksum < {}"
[[job.stage]]
name = "all"
after = ["sum"]
command = ["cat", "{inputs}"]
"""


@pytest.fixture
def dask(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_workers("n1", "n2")
        yield cluster


def test_the_same_jobs_file_runs_embedded_and_on_dask(tmp_path, dask):
    files = {"data/n1/a.left": "a", "data/n2/a.right": os.urandom(5_000_000)}
    files |= {"data/n2/b.left": "b", "data/n2/b.right": "c"}
    clusters = {"real.toml": NODES, "here.toml": NODES + "rehearsal = true\n"}
    write_files(tmp_path, {"jobs.toml": JOBS, **clusters, **files})
    on_dask = ("jobs.toml", "--cluster", "real.toml", "--dask", dask.address, "--runs", "runs.csv")

    here = run(tmp_path, "jobs.toml", "--cluster", "here.toml")
    made_here = read_files(tmp_path / "joined")
    there = run(tmp_path, *on_dask, "--force")
    assert (here.returncode, there.returncode) == (0, 0), (here.stderr, there.stderr)
    assert there.stdout == here.stdout
    assert read_files(tmp_path / "joined") == made_here
    assert made_here == {"a": b"a" + files["data/n2/a.right"], "b": b"bc"}

    # The outputs that are up to date go back to the nodes for the stages that print.
    again = run(tmp_path, *on_dask)
    assert {row["stage"] for row in runs_table(tmp_path / "runs.csv")} == {"sum", "all"}
    assert here.stdout == made_here["a"] + made_here["b"] + again.stdout


def test_the_files_of_a_node_that_left_are_missed_by_name(tmp_path, dask, monkeypatch):
    monkeypatch.setattr(holders, "JOINING_SECONDS", 0)
    write_files(tmp_path, {"cluster.toml": NODES, "data/n1/a": "", "data/n2/b": ""})
    with Cluster(tmp_path / "cluster.toml", dask=dask.address) as cluster:
        gate = Command(name="gate", each="a", shell="until [ -e go ]; do sleep 0.01; done")
        job = cluster.commands(gate, Command(["cat"], each="b", after="gate"), folder=tmp_path)
        dask.workers["n2"].kill()
        until(lambda: "n2" not in cluster.nodes)
        (tmp_path / "go").touch()
        with pytest.raises(CommandError, match="no node holds 'b'"):
            job.results()
        with pytest.raises(InputError, match=r"matches '\*': no Dask worker has joined as n2"):
            cluster.commands(Command(["cat"], each="*"))
        with pytest.raises(InputError, match="no Dask worker has joined as n2"):
            cluster.files("*")
