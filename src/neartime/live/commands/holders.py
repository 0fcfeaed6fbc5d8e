"""Making sure that the nodes which hold a job's inputs are there to list them."""

import time
from collections.abc import Iterable
from typing import Final

from neartime.formats.config.jobs import JobRequest
from neartime.formats.hostlist import fold_hosts
from neartime.live.commands.placeholders import PLACEHOLDER
from neartime.live.files.patterns import Pattern
from neartime.live.session import Session
from neartime.model.errors import InputError

# Workers that were started along with the run take a moment to join.
JOINING_SECONDS: Final = 10.0
_POLL_SECONDS: Final = 0.05


def await_holders(session: Session, jobs: Iterable[JobRequest], patient: bool = True) -> None:
    """As `await_files`, for all that these jobs look for."""
    stages = [stage for job in jobs for stage in job.table.stages]
    patterns = [text for stage in stages for text in stage.patterns]
    patterns += [PLACEHOLDER.sub("_", text) for stage in stages for text in stage.inputs.values()]
    if patterns or any(stage.items for stage in stages):
        await_files(session, patterns, patient)


def await_files(session: Session, patterns: Iterable[str], patient: bool = True) -> None:
    """Raises `InputError` where a pattern would silently miss the files of an absent node."""
    deadline = time.monotonic() + (JOINING_SECONDS if patient else 0)
    while (absent := _absent(session)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    # A file that is asked for by name is missed by name.
    open_ended = [text for text in patterns if not Pattern(text).is_plain]
    if absent and (open_ended or not any(node.data for node in session.nodes.values())):
        what = f"what matches {open_ended[0]!r}" if open_ended else "the inputs"
        raise InputError(
            f"can't find {what}: no Dask worker has joined as {absent}, whose files would be"
            " missed. Start it, or set `in_service = false` under its [node.NAME]."
        )


def _absent(session: Session) -> str:
    topology, present = session.topology, session.nodes
    if topology.data and not topology.nodes and not present:
        return "any node"
    names = [node.name for node in topology.working_nodes if node.data and node.name not in present]
    return ", ".join(fold_hosts(names))
