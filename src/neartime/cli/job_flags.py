"""The flags that stand for the keys of a `[[job]]` table."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click

from neartime.cli.parsing import Decorator, stacked
from neartime.model.errors import InputError
from neartime.model.levels import LEVEL_NAMES


class Flag(NamedTuple):
    name: str
    metavar: str | None
    help: str
    settings: Mapping[str, Any] = {}  # for click


def _pairs(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"expected {option.metavar}, but found {text!r}")
        if name in pairs:
            raise click.BadParameter(f"{name!r} is given twice")
        pairs[name] = value
    return pairs


def _switch(value: bool) -> dict[str, Any]:
    return {"is_flag": True, "flag_value": value, "default": None}


_MANY = {"multiple": True}
_PAIRS = {"multiple": True, "callback": _pairs}
_NUMBER = {"type": int}
_LEVEL = {"type": click.Choice(LEVEL_NAMES)}
_EACH = "One task for each matching file; quote it. With -, one for each line of standard input."

FLAGS = {
    "each": Flag("--each", "GLOB", _EACH, _MANY),
    "count": Flag("--count", "N", "So many tasks, with no input.", _NUMBER),
    "shell": Flag("--shell", "SCRIPT", "Run this with bash, in place of a command."),
    "inputs": Flag("--input", "NAME=PATH", "A further input, known as {NAME}.", _PAIRS),
    "outputs": Flag("--output", "NAME=PATH", "A file that each task writes to {NAME}.", _PAIRS),
    "name": Flag("--name", "NAME", "The job's name."),
    "target": Flag("--target", "T", "Such as 'p99 < 2s', or 30s for a deadline.", _MANY),
    "class": Flag("--class", "NAME", "A class from the cluster file."),
    "env": Flag("--env", "NAME=VALUE", "Set a variable for the tasks.", _PAIRS),
    "slots": Flag("--task-slots", "N", "Slots that each task takes.", _NUMBER),
    "memory": Flag("--memory", "SIZE", "Memory that each task needs."),
    "timeout": Flag("--timeout", "TIME", "Fail an attempt that runs longer, pauses apart."),
    "retries": Flag("--retries", "N", "Try a failed task so many more times.", _NUMBER),
    "estimate": Flag("--estimate", "TIME", "How long a task should take."),
    "pausable": Flag("--no-pause", None, "Never pause these tasks.", _switch(False)),
    "repeatable": Flag("--repeatable", None, "A task is safe to run twice at once.", _switch(True)),
    "max_level": Flag("--max-level", None, "Run no farther than this from the inputs.", _LEVEL),
    "leave_in": Flag("--leave-in", "FOLDER", "Leave outputs in this folder of their node."),
}


def _option(key: str) -> Decorator:
    name, metavar, help, settings = FLAGS[key]
    return click.option(name, f"job_{key}", metavar=metavar, help=help, **settings)


flag_options = stacked(*map(_option, FLAGS))


def take_table(options: dict[str, Any]) -> dict[str, Any]:
    """Take these flags out of a command's options, and give the table that they make."""
    given = {key: options.pop(f"job_{key}") for key in FLAGS}
    table: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in given.items()
        if value not in (None, (), {})
    }
    # These come in quotes, or after NAME=, where a shell leaves ~ alone.
    if "each" in table:
        table["each"] = list(map(_from_home, table["each"]))
    if "inputs" in table:
        table["inputs"] = {name: _from_home(path) for name, path in table["inputs"].items()}
    return table


@contextmanager
def keys_as_flags() -> Iterator[None]:
    """Have errors in the table name the flags that it was made from."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r"(?m)^job: (\w+(?=[.:\[]))?", _as_flag, str(error))) from None


def _from_home(pattern: str) -> str:
    return f"{Path.home()}{pattern[1:]}" if pattern.startswith("~/") else pattern


def _as_flag(key: re.Match[str]) -> str:
    return FLAGS[key[1]].name if key[1] in FLAGS else key[1] or ""
