"""A file in the wrong flag is told where it belongs, in place of its reader's puzzled error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from neartime.formats.source import Source, numbered_lines
from neartime.model.errors import InputError

_LINES_TO_JUDGE_BY = 20
_REMEDIES = {
    "--cluster": "pass it as --cluster, or if it has jobs or workloads, with no flag",
    "--trace": "pass it as --trace, to simulate or plan",
    "--locations": "pass it as --locations, beside a --cluster such as hdfs dfsadmin"
    " -printTopology prints",
    "--runs": "for a run that can be replayed, save it with --record",
}


@contextmanager
def meant_for(flag: str, source: Source) -> Iterator[None]:
    """The signs are looked at only once reading has failed, so they never refuse a good file."""
    try:
        yield
    except InputError:
        refuse_if_misplaced(flag, source)
        raise


def refuse_if_misplaced(flag: str, source: Source) -> None:
    kind, its_flag = _guess(source.head.lstrip()) or ("", flag)
    if its_flag != flag:
        raise InputError(f"{source.path}: this looks like {kind}; {_REMEDIES[its_flag]}") from None


def _guess(head: str) -> tuple[str, str] | None:
    # Imported late, because the readers import this module.
    from neartime.formats import topologies
    from neartime.formats.locations import fsck
    from neartime.formats.topologies import print_topology, slurm
    from neartime.formats.traces import eagle, swf, swim, wfformat

    if re.match(r"(?i)file[,;\t] *host\b", head):
        return "a listing of blocks", "--locations"
    if topologies.is_toml(head):
        return "Neartime's TOML", "--cluster"
    if fsck.recognises(head):
        return "a listing of blocks", "--locations"
    if head.startswith("job,stage,task,"):
        return "a runs table", "--runs"
    if head.startswith("{") and (wfformat.recognises(head) or re.search(r'"tasks"\s*:', head)):
        return "a trace", "--trace"
    is_kubernetes = head.startswith("{") and '"metadata"' in head
    if is_kubernetes or slurm.recognises(head) or print_topology.recognises(head):
        return "a topology", "--cluster"
    lines = [line for _, line in islice(numbered_lines(head), _LINES_TO_JUDGE_BY)]
    if lines and any(all(map(reader.recognises, lines)) for reader in (eagle, swf, swim)):
        return "a trace", "--trace"
    return None
