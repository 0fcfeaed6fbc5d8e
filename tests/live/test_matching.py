import pytest

from neartime.live.scheduler.matching import Applicant, Matcher
from neartime.model.topology import Node, Topology

TOPOLOGY = Topology(
    (Node("big", "r1", slots=64, aliases=("10.0.0.7",)), Node("small", "r2", data="/data")),
    data="/spare/{node}",
)


def match(name="w", host="elsewhere", location="", taken=(), topology=TOPOLOGY):
    return Matcher(topology).match(Applicant(name, (host,), location, 4, 1000), taken)


@pytest.mark.parametrize(
    "worker", [{"name": "big"}, {"host": "BIG.example.org"}, {"host": "10.0.0.7"}]
)
def test_by_name_host_or_alias(worker):
    node, warning = match(**worker)
    assert (node.name, node.rack, node.slots, node.memory, warning) == ("big", "r1", 64, 1000, "")


def test_by_location():
    node, warning = match(location="eu-1/rack9")
    assert (node.rack, node.zone, node.slots, node.data) == ("eu-1/rack9", "eu-1", 4, "/spare/w")
    assert not warning


def test_an_unknown_worker_is_reported_if_nodes_were_declared():
    node, warning = match()
    assert node.rack == ""
    assert "rack of its own" in warning
    assert not match(topology=Topology())[1]


def test_further_workers_on_a_host_share_its_place_but_never_multiply_declared_slots():
    node, _ = match(host="small", taken={"small", "small#2"})
    assert (node.name, node.rack, node.data, node.in_service) == ("small#3", "r2", "/data", True)
    node, warning = match(host="big", taken={"big"})
    assert not node.in_service
    assert "takes no work" in warning
