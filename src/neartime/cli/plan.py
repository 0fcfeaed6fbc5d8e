"""`neartime plan`. Each planner loads only when it runs."""

from importlib import import_module

import click

# Name -> its line in the help. The command is defined in the module `plan_<name>`.
_PLANNERS = {
    "capacity": "What load fits, what limits it, and which files to copy.",
    "budget": "What a target demands of each task.",
    "size": "How many machines meet the targets.",
}


class _Planners(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_PLANNERS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _PLANNERS:
            return None
        command: click.Command = getattr(import_module(f"neartime.cli.plan_{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_PLANNERS.items()))


@click.group(cls=_Planners)
def plan() -> None:
    """Work out capacity, task budgets or cluster size."""
