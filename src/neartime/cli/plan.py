"""`neartime plan`."""

import click

from neartime.cli.parsing import LazyGroup

_PLANNERS = {
    "capacity": ("plan_capacity", "What load fits, what limits it, and which files to copy."),
    "budget": ("plan_budget", "What a target demands of each task."),
    "size": ("plan_size", "How many machines meet the targets."),
}


@click.group(cls=LazyGroup, table=_PLANNERS)
def plan() -> None:
    """Work out capacity, task budgets or cluster size."""
