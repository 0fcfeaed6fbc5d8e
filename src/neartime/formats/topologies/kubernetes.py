"""The output of `kubectl get nodes -o json`. Its zones are our racks, and its regions our zones."""

import re
from collections import Counter

from msgspec import Struct, field, json

from neartime.formats.decoding import JSON_ERRORS, describe_json_error
from neartime.formats.source import Source
from neartime.formats.topologies.layout import TOO_MANY_NODES, Layout
from neartime.model.errors import InputError
from neartime.model.limits import MAX_JSON_BYTES, MAX_NODES
from neartime.model.topology import Node

_EXPECTED = "expected the output of kubectl get nodes -o json"
_HOST = re.compile(r"[\w.:-]+")
# A workload may tolerate other taints, and usually they are there to keep nodes for it.
_BARRING_TAINTS = {
    "node.kubernetes.io/out-of-service",
    "node.kubernetes.io/unschedulable",
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
}


class _Entry(Struct, frozen=True, gc=False):
    """A taint, a condition or an address."""

    key: str = ""
    effect: str = ""
    type: str = ""
    status: str = ""
    address: str = ""


class _Metadata(Struct, frozen=True, gc=False):
    name: str = ""
    labels: dict[str, str] | None = None


class _Spec(Struct, frozen=True, gc=False):
    unschedulable: bool | None = False
    taints: tuple[_Entry, ...] | None = None


class _Status(Struct, frozen=True, gc=False):
    conditions: tuple[_Entry, ...] | None = None
    addresses: tuple[_Entry, ...] | None = None


class _Object(Struct, gc=False):
    kind: str = ""
    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()
    items: list["_Object"] = field(default_factory=list)


def recognises(head: str) -> bool:
    return head.lstrip().startswith("{")


def read(source: Source, layout: Layout) -> None:
    text = source.text(MAX_JSON_BYTES)
    # Counted before decoding, which takes the memory. The list has this key too.
    if text.count('"metadata"') > MAX_NODES + 1:
        raise InputError(f"{source.path}: {TOO_MANY_NODES}")
    try:
        items = _nodes_in(json.decode(text, type=_Object))
        nodes = [_node(item) for item in items]
        # An address that two nodes claim names neither.
        claims = Counter(alias for item in items for alias in _aliases(item))
        for node, item in zip(nodes, items, strict=True):
            layout.add(node)
            layout.add_aliases(node.name, [name for name in _aliases(item) if claims[name] == 1])
    except JSON_ERRORS as error:
        raise InputError(f"{source.path}: {describe_json_error(error)}; {_EXPECTED}") from None
    if unplaced := [node.name for node in nodes if not node.rack]:
        advice = "no topology.kubernetes.io/zone label, so each is a rack of its own; add the label"
        layout.note(source, unplaced, f"{advice}, or save this as TOML with `neartime show --toml`")


def _nodes_in(document: _Object) -> list[_Object]:
    items = [document] if document.kind == "Node" else document.items
    if not items:
        raise InputError("this JSON lists no nodes")
    for item in items:
        if (kind := item.kind or document.kind.removesuffix("List")) not in ("Node", ""):
            raise InputError(f"it lists a {kind[:80]!r}")
    return items


def _node(item: _Object) -> Node:
    labels = item.metadata.labels or {}
    region, zone = (
        labels.get(f"topology.kubernetes.io/{level}")
        or labels.get(f"failure-domain.beta.kubernetes.io/{level}", "")
        for level in ("region", "zone")
    )
    barred = any(
        taint.key in _BARRING_TAINTS and taint.effect != "PreferNoSchedule"
        for taint in item.spec.taints or ()
    )
    ready = all(c.status == "True" for c in item.status.conditions or () if c.type == "Ready")
    return Node(
        item.metadata.name,
        f"{region}/{zone}" if region and zone else zone,
        in_service=ready and not barred and not item.spec.unschedulable,
    )


def _aliases(item: _Object) -> list[str]:
    addresses = dict.fromkeys(entry.address for entry in item.status.addresses or ())
    return [name for name in addresses if name != item.metadata.name and _HOST.fullmatch(name)]
