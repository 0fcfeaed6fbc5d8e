import subprocess
import sys

import pytest

from neartime.formats.config.fields import Duration, Table
from neartime.formats.config.load import load_config
from neartime.model.errors import InputError
from neartime.model.levels import ZONE
from neartime.model.targets import Target, Terms
from neartime.model.topology import Node
from tests.support.format_samples import TOPOLOGIES


class Job(Table):
    at: Duration = 0.0
    command: list[str]


class Jobs(Table):
    job: list[Job]


def test_every_cluster_table_reaches_the_model(save, tmp_path):
    config = load_config([save(TOPOLOGIES["toml"])])
    topology = config.topology
    assert topology.racks() == {
        "zürich/r1": ["nœud-1", "nœud-2"],
        "r2": ["n3"],
        "": ["spare01", "spare02"],
    }
    assert topology.nodes[0] == Node("nœud-1", "zürich/r1", 2, 2**30, f"{tmp_path}/data/nœud-1")
    assert topology.nodes[3] == Node(
        "n4", "r2", 8, 2**30, f"{tmp_path}/data/n4", ("10.0.0.4",), in_service=False
    )
    assert topology.speeds == (1, 0.9, 0.7, 0.25)
    assert topology.bandwidth == (0, 1e8, 0, 0)
    assert topology.cache == 10**10
    targets = (Target(0.5, 50), Target(30))
    assert config.classes == {"rápido": Terms("rápido", targets, 2, ZONE, "refuse")}


def test_tables_merge_across_files_and_paths_follow_their_own_file(save, tmp_path):
    first = save('[racks]\nr = "a"\n[nodes]\nslots = 3\n[[job]]\ncommand = ["x"]', "one/c.toml")
    second = save('[nodes]\ndata = "d"\nslots = 3\n[[job]]\ncommand = ["y"]', "two/j.toml")
    config = load_config([first, None, second, first])
    assert config.topology.nodes == (Node("a", "r", 3, data=f"{tmp_path}/two/d"),)
    assert [job.command for job in config.read(Jobs).job] == [["x"], ["y"]]
    assert [config.folder("job", index).name for index in (0, 1)] == ["one", "two"]


def test_a_value_set_differently_in_two_files_names_both(save):
    files = save("[nodes]\nslots = 1", "a.toml"), save("[nodes]\nslots = 2", "b.toml")
    with pytest.raises(
        InputError, match=r"a\.toml: nodes\.slots: it is 1 here, but 2 in .*b\.toml"
    ):
        load_config(files)


def test_a_table_is_checked_only_by_the_command_that_uses_it(save):
    first = save('[[job]]\ncommand = ["x"]', "a.toml")
    config = load_config([first, save('[[job]]\nat = "soon"', "b.toml")])
    with pytest.raises(InputError) as refusal:
        config.read(Jobs)
    assert "b.toml: job[2].at: 'soon' is not a duration" in str(refusal.value)
    assert "b.toml: job[2].command: this key is required" in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "speeds"),
    [
        ("rack = 0.4", (1, 0.4, 0.4, 0.4)),
        ("remote = 1", (1, 1, 1, 1)),
        ("rack = 0.6\nremote = 0.1", (1, 0.6, 0.6, 0.1)),
    ],
)
def test_default_speeds_never_make_farther_faster(save, text, speeds):
    assert load_config([save(f"[speed]\n{text}")]).topology.speeds == speeds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[rack]", "rack: unknown key. Did you mean 'racks'?"),
        ("[nodes]\nslot = 1", "nodes.slot: unknown key. Did you mean 'slots'?"),
        ("[nodes]\nslots = true", "nodes.slots: expected a whole number, but found true"),
        ("[nodes]\nslots = 0", "nodes.slots: expected at least 1, but found 0"),
        pytest.param("[nodes]\nslots = 0x" + "f" * 5000, "too long to print", id="huge number"),
        ("[nodes]\nmemory = 0", "nodes.memory: expected a size above 0"),
        ('[nodes]\ncache = "lots"', "nodes.cache: 'lots' is not a size"),
        ("nodes = 3", "nodes: expected a table, but found 3"),
        ("[racks]\nr = [1]", "racks.r[1]: expected text, in quotes, but found 1"),
        ('[racks]\nr = "a"\ns = "a"', "racks.s: 'a' is listed twice, in the racks 'r' and 's'"),
        ('[racks]\nr = "n[4-1]"', "racks.r: [4-1] is not a range"),
        ('[racks]\nr = "a\\u001b"', "racks.r: 'a\\x1b' is not a name"),
        ('[racks]\nr = "node1"\n[node.nod1]', "Did you mean 'node1'?"),
        ('[racks]\neu/r1 = "a"', "A name needs quotes"),
        ('[racks]\nr = "a.b"\n[node.a.b]', "node.a.b: unknown key. A name needs quotes"),
        ('[nodes]\ndata = "d/{name}"', "nodes.data: {name} stands for nothing here"),
        ("[speed]\nrack = nan", "speed.rack: expected a finite number"),
        ("[speed]\nrack = 0.5\nremote = 0.6", "speed.remote: 0.6 is faster than a nearer level"),
        ("[bandwidth]\nrack = 0", "bandwidth.rack: expected a cap above 0"),
        ('[class.a]\ntarget = "fast"', "class.a.target: 'fast' is not a target"),
        ('[class.a]\nmax_level = "rak"', "Did you mean 'rack'?"),
        (
            '[class.a]\noverload = "x"',
            "expected 'best-effort', 'keep' or 'refuse', but found \"x\"",
        ),
        ("[nodes]\nslots = ", "not valid TOML"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause(save, text, message):
    with pytest.raises(InputError, match=r"c\.toml") as refusal:
        load_config([save(text, "c.toml")])
    assert message in str(refusal.value)


def test_a_job_that_quotes_another_format_is_still_toml(save):
    text = '[[job]]\nshell = """\nSwitchName=s Nodes=a\nRack: /r\n"""'
    assert "job" in load_config([save(text)]).tables


def test_loading_no_file_leaves_pydantic_unimported():
    script = (
        "import sys; from neartime.formats.config.load import load_config;"
        " assert not load_config([None]).topology.nodes; assert 'pydantic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
