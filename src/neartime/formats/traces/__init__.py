"""Job traces for `--trace`, plain or gzipped, recognised by content."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

from neartime.formats.locations import Locations
from neartime.formats.mixups import meant_for
from neartime.formats.source import Source, numbered_lines
from neartime.formats.traces import alibaba, eagle, native, swf, swim, wfformat
from neartime.formats.traces.placement import Placement
from neartime.formats.traces.reading import Reading
from neartime.model.errors import InputError
from neartime.model.targets import Terms
from neartime.model.topology import Topology
from neartime.model.work import JobSpec

_Reader = Callable[[Reading], Iterator[JobSpec]]

# An Eagle job of 15 tasks looks like SWF too. The first listed wins a tie.
_BY_LINES: dict[str, tuple[Callable[[str], bool], _Reader]] = {
    "Eagle": (eagle.recognises, eagle.read),
    "SWF": (swf.recognises, swf.read),
    "SWIM": (swim.recognises, swim.read),
    "Alibaba": (alibaba.recognises, alibaba.read),
}
_LINES_TO_JUDGE_BY = 200
_WITH_UNPLACED_FILES = ("SWIM", "WfFormat")


class Trace(Struct, frozen=True):
    format: str
    jobs: list[JobSpec]  # in order of arrival
    skipped: dict[str, int]  # why rows could not be used -> how many
    notes: list[str]  # sentences to show the user, on the rows skipped or adjusted


def read_trace(
    path: Path | str,
    classes: Mapping[str, Terms] | None = None,
    topology: Topology | None = None,
    locations: Locations | None = None,
    assumed: Topology | None = None,
) -> Trace:
    """Read a whole trace.

    Pass the `topology` whenever there is one. Holders are then checked against it and named as it
    names them, and files that the trace doesn't place are placed on it, or as `locations` says.
    Where it has no nodes, `assumed` stands in, for every format that names no nodes of its own.
    """
    source = Source(Path(path))
    topology = topology or Topology()
    with meant_for("--trace", source):
        name, read = _recognise(source)
        if assumed and not topology.nodes and name != "native":
            topology = assumed
        placement = Placement(topology, locations.files if locations else {})
        reading = Reading(source, classes or {}, topology, placement)
        jobs = sorted(read(reading), key=attrgetter("at"))
        if not jobs:
            wanted = f"job that can be replayed, read in the {name} format"
            raise reading.remarks.nothing_left(wanted)
    notes = reading.remarks.sentences()
    if locations and name not in _WITH_UNPLACED_FILES:
        notes.append(f"{path}: this {name} trace leaves no file to place, so the listing is unused")
    return Trace(name, jobs, reading.remarks.skipped, notes)


def can_stream(path: Path) -> bool:
    """Whether it is a native trace that can be read twice, should its jobs be out of order."""
    return path.is_file() and _is_native(Source(path))


def stream_native(
    path: Path, classes: Mapping[str, Terms], topology: Topology
) -> Iterator[tuple[list[JobSpec], float]]:
    """Its jobs in the file's order, some at a time, each time with the share read so far."""
    source = Source(path)
    with meant_for("--trace", source):
        reading = Reading(source, classes, topology, Placement(topology, {}))
        yield from ((jobs, source.share_read) for jobs in native.read_blocks(reading) if jobs)


def _is_native(source: Source) -> bool:
    head = source.head.lstrip()
    return head.startswith("{") and not wfformat.recognises(head)


def _recognise(source: Source) -> tuple[str, _Reader]:
    head = source.head.lstrip()
    if not head or _is_native(source):
        return "native", native.read
    if head[0] == "{":
        return "WfFormat", wfformat.read
    lines = [line for _, line in islice(numbered_lines(head), _LINES_TO_JUDGE_BY)]
    votes = {name: sum(map(recognises, lines)) for name, (recognises, _) in _BY_LINES.items()}
    name = max(votes, key=votes.__getitem__)
    if not votes[name]:
        raise InputError(
            f"{source.path}: not a known kind of trace; it starts {lines[0][:80]!r}. Expected"
            f" native JSON Lines (one object a line), WfFormat, {', '.join(_BY_LINES)}"
        )
    return name, _BY_LINES[name][1]
