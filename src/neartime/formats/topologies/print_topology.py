"""The output of `hdfs dfsadmin -printTopology`."""

import re

from neartime.formats.remarks import Remarks
from neartime.formats.source import Source, numbered_lines
from neartime.formats.topologies.layout import Layout
from neartime.model.limits import MAX_CONFIG_BYTES
from neartime.model.topology import Node

_RACK = re.compile(r"^[^\S\n]*+Rack:[^\S\n]*+(/.*)", re.IGNORECASE | re.MULTILINE)
_NODE = re.compile(r"\[?([\w.:-]+)\]?:[0-9]++\s*+(?:\(([^()\s]++)\))?\s*+([A-Za-z_\s]*+)")


def recognises(head: str) -> bool:
    return _RACK.search(head) is not None


def read(source: Source, layout: Layout) -> None:
    remarks = Remarks(source.path)
    rack = None
    for number, line in numbered_lines(source.text(MAX_CONFIG_BYTES)):
        if heading := _RACK.match(line):
            rack = heading[1].rstrip("/")
        elif rack is None:
            continue  # the prompt, and the client's log
        elif entry := _NODE.fullmatch(line):
            address, name = entry[1], entry[2] or entry[1]
            # Hadoop 2 prints no state. All others but one are stages of leaving.
            working = entry[3].lower().split() in ([], ["in", "service"], ["normal"])
            node = Node(name, rack, aliases=(address,) * (address != name), in_service=working)
            if layout.nodes.get(name) == node:
                remarks.skip("a second data node on the same host", number)
            else:
                layout.add_from(source, number, node)
        else:
            remarks.skip("expected 'Rack: /name' or 'address:port (host)'", number)
    layout.notes += remarks.sentences()
