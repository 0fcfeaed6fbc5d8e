"""What the commands add to click's reading of a command line."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import click

from neartime.model.errors import suggest

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class LazyGroup(click.Group):
    """Loads a command's module only when it runs, so that help is instant."""

    def __init__(self, *arguments: Any, table: Mapping[str, tuple[str, str]], **rest: Any) -> None:
        """`table` gives, for each command's name, its module and its line in the help."""
        super().__init__(*arguments, **rest)
        self._table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._table:
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            ctx.fail(f"No such command {cmd_name!r}. {suggest(cmd_name, self._table)}")
        module = import_module(f"neartime.cli.{self._table[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in self._table.items()])


def _only(_: click.Context, option: click.Parameter, values: tuple[object, ...]) -> object:
    if len(values) > 1:
        raise click.UsageError(f"{option.opts[0]} is given {len(values)} times, and takes one.")
    return values[0] if values else None


# For a flag that users may expect to add up. Click would silently keep its last value.
ONCE: dict[str, Any] = {"multiple": True, "callback": _only}


def stacked(*options: Decorator) -> Decorator:
    """Several options as one decorator, which lists them in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
