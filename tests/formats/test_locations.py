import pytest

from neartime.formats.hosts import HostIndex
from neartime.formats.locations import read_locations
from neartime.model.errors import InputError
from neartime.model.topology import Node, Topology
from neartime.model.work import Input
from tests.support.format_samples import CLUSTER, FSCK_START, LOCATIONS


def fsck(*blocks, kind=""):
    lines = [f"{index}. BP-1-10.9.9.9-1:blk_1_1 len=5 {rest}" for index, rest in enumerate(blocks)]
    return "\n".join([f"{FSCK_START}/f 5 bytes, {kind}1 block(s):  OK", *lines])


def test_fsck_addresses_become_the_names_of_nodes(save):
    locations = read_locations(save(LOCATIONS["fsck"]), CLUSTER)
    blocks = [Input(("nœud-1", "n3"), 20), Input(("n2.example.org",), 10)]
    assert locations.files == {"/données/a b.txt": blocks}
    assert locations.notes == []


@pytest.mark.parametrize(
    "replicas",
    [
        "[10.0.0.3:50010]",
        "[/default-rack/10.0.0.3:9866(LIVE)]",
        "[DatanodeInfoWithStorage[10.0.0.3:9866,DS-0a:1,DISK](LIVE)]",
    ],
)
def test_every_spelling_of_a_replica_is_read(save, replicas):
    locations = read_locations(save(fsck(f"repl=1 {replicas}")), CLUSTER)
    assert (locations.blocks, locations.notes) == ([Input(("n3",), 5)], [])


def test_without_a_cluster_the_listing_gives_one(save):
    locations = read_locations(save(fsck("repl=2 [/r1/a:1, /r2/b:1]")), Topology())
    assert locations.topology.racks() == {"/r1": ["a"], "/r2": ["b"]}
    assert "pass --cluster" in locations.notes[0]


def test_copies_that_cannot_be_read_are_counted(save):
    text = fsck("repl=2 [10.0.0.3:1, 10.7.7.7:1]", "repl=1 [10.0.0.4:1]", "MISSING!", "MISSING!")
    locations = read_locations(save(text), CLUSTER)
    assert locations.blocks == [Input(("n3",), 5)]
    missing, resting, stranger = locations.notes
    assert "skipped 2 rows: the block is missing" in missing
    assert "skipped 1 row: every copy is on a node out of service (at line 4)" in resting
    assert "'10.7.7.7'" in stranger


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (fsck("Live_repl=3"), "line 3: the block has no locations; .* -blocks -locations"),
        (fsck(), "lists no blocks; .* -blocks -locations"),
        (fsck("Live_repl=1 [blk_-9:10.0.0.3:1]", kind="erasure-coded: policy=XOR, "), "a stripe"),
        (fsck("repl=1 [10.7.7.7:1]"), "every copy is on a host that the cluster lacks"),
        ('a,n3\n"b,n3\nc,n3\n', "line 2: a quote is not closed"),
        ("a,n3,n2", "line 1: too many columns"),
        ("file,host,size\na,n3,big", "line 2: 'big' is not a size"),
    ],
)
def test_a_listing_that_lacks_what_is_needed_names_the_remedy(save, text, message):
    with pytest.raises(InputError, match=message):
        read_locations(save(text), CLUSTER)


@pytest.mark.parametrize(
    "text",
    [
        'a,n3\n"b,c",N2\na,10.0.0.1',
        "Copies\nHost;Owner;File Name\nn3;x;a\n;;\nn2;x;b,c\nnœud-1;x;a",
        'path\thosts\na\t"n3, nœud-1"\nb,c\tn2',
    ],
)
def test_a_csv_is_read_by_its_header_or_else_in_order(save, text):
    files = {"a": [Input(("n3", "nœud-1"))], "b,c": [Input(("n2.example.org",))]}
    assert read_locations(save(text), CLUSTER).files == files


def test_hosts_match_without_a_domain_only_where_that_is_safe():
    names = ("a.east", "a.west", "b.east", "c", "10.0.0.1")
    index = HostIndex(Topology(tuple(map(Node, names))))
    found = [
        index.find(host) for host in ("B", "c.east", "A.West", "a", "b.west", "10", "10.0.0.2")
    ]
    assert [node and node.name for node in found] == ["b.east", "c", "a.west", *[None] * 4]
