"""Other tools' descriptions of a cluster, recognised by content."""

from pathlib import Path

from neartime.formats.topologies.layout import Layout


def read_foreign_topology(text: str, path: Path, layout: Layout) -> bool:
    """Add the file's nodes to the layout. False if it is in no foreign format."""
    return False
