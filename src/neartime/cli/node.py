"""`neartime node`: JSON scheduling messages in, one reply a line out."""

import os
import sys

import click

from neartime.model.limits import MAX_SLOTS_PER_NODE
from neartime.node.assigner import STRATEGIES, Assigner
from neartime.node.server import replies


@click.command()
@click.option(
    "--policy",
    type=click.Choice(list(STRATEGIES)),
    default="locality-aware",
    show_default=True,
    help="How to choose a job's worker.",
)
@click.option(
    "--slots",
    type=click.IntRange(1, MAX_SLOTS_PER_NODE),
    default=10,
    show_default=True,
    help="How many assigned jobs fill a worker, between reports of its utilisation.",
)
def node(policy: str, slots: int) -> None:
    """Answer JSON scheduling messages on standard input, each as it arrives."""
    if sys.stdin is None:
        raise click.UsageError("Standard input is closed, and the messages come from there.")
    chunks = iter(lambda: os.read(sys.stdin.fileno(), 1 << 16), b"")
    for reply in replies(chunks, Assigner(STRATEGIES[policy], slots)):
        print(reply, flush=True)
