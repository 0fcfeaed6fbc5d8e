import json

import pytest
from click.testing import CliRunner

from neartime.cli.main import main
from neartime.formats.config.load import load_config
from neartime.model.errors import InputError
from neartime.model.topology import Node
from tests.support.format_samples import (
    LOCATIONS,
    TOPOLOGIES,
    kubernetes_list,
    kubernetes_node,
    understood_cluster,
)


def show(*arguments):
    return CliRunner().invoke(main, ["show", *map(str, arguments)])


def test_slurm_switches_below_the_root_become_zones(save):
    assert load_config([save(TOPOLOGIES["slurm"])]).topology.racks() == {
        "spine1/leaf1": ["nœud08", "nœud09", "nœud10", "login"],
        "spine1/leaf2": ["n1", "n3"],
        "spine2/leaf3": ["gpu1"],
    }


def test_slurm_keys_ignore_case_and_lines_continue(save):
    text = "switchname=A NODES=n1,\\\n  n2\nSWITCHNAME = B nodes = n3"
    assert load_config([save(text)]).topology.racks() == {"A": ["n1", "n2"], "B": ["n3"]}


def test_a_note_spells_out_control_codes_in_a_switch_name(save):
    (note,) = load_config([save("SwitchName=a Nodes=n1\nSwitchName=b\x1b[2J Nodes=n1")]).notes
    assert note.isprintable() and r"b\x1b[2J" in note


def test_a_fat_tree_has_no_zones(save):
    text = "".join(
        f"SwitchName=leaf{n} Nodes=n{n}\nSwitchName=top{n} Switches=leaf[1-2]\n" for n in (1, 2)
    )
    assert load_config([save(text)]).topology.racks() == {"leaf1": ["n1"], "leaf2": ["n2"]}


def test_a_node_under_two_switches_goes_under_the_first_and_is_reported(save):
    config = load_config([save("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]")])
    assert config.topology.racks() == {"a": ["n1", "n2"], "b": ["n3"]}
    assert "n2 (a and b): listed under two switches" in config.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "10.0.0.1 n1 /dc/r1",
        "n1 10.0.0.1 /dc/r1 # the first",
        "n1 /dc/r1\nn1 10.0.0.1 /dc/r1",
        "[network_topology]\nn1 10.0.0.1=/dc/r1",
    ],
)
def test_a_hadoop_table_keeps_the_address_as_an_alias(save, text):
    assert load_config([save(text)]).topology.nodes == (
        Node("n1", "/dc/r1", aliases=("10.0.0.1",)),
    )


def test_print_topology_gives_no_work_to_a_node_that_is_leaving(save):
    assert load_config([save(TOPOLOGIES["printTopology"])]).topology.nodes == (
        Node("nœud-1", "/rack1", aliases=("10.0.0.1",)),
        Node("n2", "/rack1", aliases=("10.0.0.2",), in_service=False),
        Node("10.0.0.3", "/rack2"),
    )


def test_print_topology_may_be_pasted_with_no_break_spaces(save):
    pasted = TOPOLOGIES["printTopology"].replace(" ", "\xa0")
    assert understood_cluster(save(pasted)) == understood_cluster(save(TOPOLOGIES["printTopology"]))


def test_print_topology_reports_a_line_that_it_cannot_use(save):
    config = load_config([save("Rack: /r\n10.0.0.1:1 (a)\n10.0.0.2 b\n")])
    assert "skipped 1 row" in config.notes[0]
    assert "line 3" in config.notes[0]


def test_kubernetes_zones_are_racks(save):
    assert load_config([save(TOPOLOGIES["kubernetes"])]).topology.nodes == (
        Node("nœud-1", "eu/eu-a", aliases=("10.1.0.1",)),
        Node("n2", "b", aliases=("10.1.0.2",)),
    )


def test_kubernetes_nodes_that_take_no_pods_get_no_work(save):
    def tainted(key):
        return {"taints": [{"key": key, "effect": "NoSchedule"}]}

    text = kubernetes_list(
        kubernetes_node("cordoned", spec={"unschedulable": True}),
        kubernetes_node("silent", ready="Unknown"),
        kubernetes_node("master", spec=tainted("node-role.kubernetes.io/control-plane")),
        kubernetes_node("ours", spec=tainted("dedicated")),
    )
    config = load_config([save(text)])
    # All four claim one address, so it is nobody's alias.
    assert config.topology.working_nodes == [Node("ours")]
    assert "no topology.kubernetes.io/zone label" in config.notes[0]


def test_our_tables_add_settings_to_a_foreign_topology(save):
    settings = save("[nodes]\nslots = 4\n[node.gpu1]\nslots = 1", "more.toml")
    nodes = load_config([save(TOPOLOGIES["slurm"]), settings]).topology.nodes
    assert [node.slots for node in nodes] == [4] * 6 + [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SwitchName=a Node=n1", "line 1: unknown key 'node'. Did you mean 'Nodes'?"),
        ("SwitchName=a Nodes=n1, n2", "line 1: expected Key=value"),
        ("SwitchName=a Nodes=n1\nInclude more.conf", "line 2: expected Key=value"),
        ("SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "already defined on line 1"),
        ("SwitchName=a Switches=b", "the switch 'b' is not defined"),
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a", "lies under itself"),
        ('SwitchName="a Nodes=n1', "line 1: expected Key=value"),
        ("\ufeff\n", "the file is empty"),
        ("SwitchName=a", "it lists no nodes"),
        ("n1 /r1\nN1 /r2", "line 2: 'N1' is in both /r1 and /r2"),
        ("n1 /r1\nn2 /r1\nn3", "line 3: expected a host and then its rack"),
        ("host rack\nn1 /r1\nn2 /r1", "expected a host and then its rack"),
        ('{"kind": "PodList", "items": [{}]}', "it lists a 'Pod'"),
        ('{"items": [', "kubectl get nodes -o json"),
        (LOCATIONS["fsck"], "pass it as --locations"),
    ],
)
def test_a_file_that_cannot_be_understood_says_why(save, text, message):
    with pytest.raises(InputError) as refusal:
        load_config([save(text)])
    assert message in str(refusal.value)


@pytest.mark.parametrize("name", TOPOLOGIES)
def test_show_writes_toml_that_reads_back_the_same(save, name):
    original = save(TOPOLOGIES[name])
    written = save(show("--cluster", original, "--toml").stdout, "elsewhere/cluster.toml")
    assert understood_cluster(written) == understood_cluster(original)


def test_show_prints_json(save):
    facts = json.loads(show("--cluster", save(TOPOLOGIES["toml"]), "--json").stdout)
    assert facts["racks"] == {"zürich/r1": ["nœud-1", "nœud-2"], "r2": ["n3"]}
    assert facts["zones"] == {"zürich": ["zürich/r1"]}
    assert facts["unracked"] == ["spare01", "spare02"]
    assert facts["out_of_service"] == ["n4"]


def test_show_prints_text_without_control_characters(save):
    shown = show("--cluster", save('[racks]\nr = "n[1-3]"\n[class."\\u001b[2J"]')).stdout
    assert shown.startswith("3 nodes, 1 rack\n")
    assert "n[1-3]" in shown
    assert "\\x1b[2J" in shown


def test_show_exits_2_on_a_missing_file(tmp_path):
    result = show("--cluster", tmp_path / "absent.toml")
    assert result.exit_code == 2
    assert "absent.toml: No such file" in result.stderr
