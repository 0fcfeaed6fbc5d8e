"""Other tools' descriptions of a cluster, recognised by content."""

import re

from neartime.formats.source import Source
from neartime.formats.topologies import hadoop_table, kubernetes, print_topology, slurm
from neartime.formats.topologies.layout import Layout
from neartime.model.errors import InputError

# A jobs file may quote any of the other formats in a command, so TOML is told first.
_TOML_TABLE = re.compile(r"^[ \t]*+\[\[?[ \t]*+[a-z]++(?:\.[^\n\]]*+)?[ \t]*+\]", re.MULTILINE)


def is_toml(head: str) -> bool:
    return _TOML_TABLE.search(head) is not None


def read_foreign_topology(source: Source, layout: Layout) -> bool:
    """Add the file's nodes to the layout. False, with nothing read, if it may be our TOML."""
    if is_toml(source.head):
        return False
    for reader in (kubernetes, slurm, print_topology, hadoop_table):
        if reader.recognises(source.head):
            known = len(layout.nodes)
            reader.read(source, layout)
            if len(layout.nodes) == known:
                raise InputError(f"{source.path}: it lists no nodes")
            return True
    return False
