"""How busy each rack was through a run."""

from typing import Final

import numpy as np

from neartime.model.columns import Columns
from neartime.model.topology import Node
from neartime.report.values import Heat

SLICES: Final = 48
MAX_ROWS: Final = 32


def heat_map(columns: Columns, known: dict[str, Node], start: float, end: float) -> Heat | None:
    if not columns.stretch_count or end <= start:
        return None
    nodes = [node for node in known.values() if node.in_service or node.name in columns.log.workers]
    nodes += [Node(name) for name in sorted(columns.workers) if name not in known]
    groups = _groups(nodes)
    row_of = {node.name: row for row, (_, members) in enumerate(groups) for node in members}
    width = SLICES + 2
    offsets = np.array([row_of[name] * width for name in columns.workers])

    # Each start raises the slots in use and each end lowers them: in part for the slice that it
    # falls in, and in full for all later ones, which a running sum then fills in.
    steps = np.zeros(len(groups) * width)
    for rows in columns.stretches():
        offset = offsets[rows["worker"]]
        for edge, slots in (("start", rows["slots"] * 1.0), ("end", rows["slots"] * -1.0)):
            position = ((rows[edge] - start) * (SLICES / (end - start))).clip(0, SLICES)
            index = position.astype(np.intp)
            later = slots * (position - index)
            steps += np.bincount(offset + index, slots - later, len(steps))
            steps += np.bincount(offset + index + 1, later, len(steps))
    busy = steps.reshape(-1, width).cumsum(axis=1)[:, :SLICES]
    sizes = np.array([[sum(node.slots or 1 for node in members)] for _, members in groups])
    percents = np.rint(100 * busy / sizes).clip(0, 100).astype(np.uint8)
    labels = [label for label, _ in groups]
    return Heat(start, end, tuple(zip(labels, map(bytes, percents), strict=True)))


def _groups(nodes: list[Node]) -> list[tuple[str, list[Node]]]:
    """Single workers if there are few or one rack has them all, else racks or runs of racks."""
    by_rack = len(nodes) > MAX_ROWS // 2 and len({node.rack for node in nodes}) > 1
    places: dict[str, list[Node]] = {}
    for node in nodes:
        label = f"{node.rack}/{node.name}" if node.rack else node.name
        places.setdefault(node.rack if by_rack and node.rack else label, []).append(node)
    names = list(places)
    size = -(-len(names) // MAX_ROWS)
    runs = [names[first : first + size] for first in range(0, len(names), size)]
    return [
        (run[0] if len(run) == 1 else f"{run[0]} … {run[-1]}", [n for r in run for n in places[r]])
        for run in runs
    ]
