"""The arguments that describe jobs of commands, which `run` and `submit` share.

@click.command(cls=JobCommand)
@job_options
def run(jobs: JobArguments) -> None:
    config = load_config([jobs.file])
    requests = jobs.requests(config)
"""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from neartime.cli.input_list import read_input_list
from neartime.cli.job_flags import FLAGS, flag_options, keys_as_flags, take_table

if TYPE_CHECKING:
    from neartime.formats.config.jobs import JobRequest
    from neartime.formats.config.load import Config

_COMMAND = "neartime.command"
_STANDARD_INPUT = "-"
_NULL_HELP = "One task for each NUL-separated name on standard input."
_NEED_A_COMMAND = ("each", "count", "inputs", "outputs", "name")
_NAMES_THE_INPUT = re.compile(r"\{(\.|/|/\.|)\}")


class JobCommand(click.Command):
    """Keeps what follows `--` from click, which would take its first word for the jobs file."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[split + 1 :]
        try:
            return super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            if "--" in args or error.possibilities:
                raise
            ctx.fail(f"{error.message} If it is your command's, put -- before the command.")

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[JOBS.toml]", "[OPTIONS]", "[-- COMMAND...]"]


class JobArguments(NamedTuple):
    file: Path | None
    table: dict[str, Any]  # the flags and the command, as the keys of a [[job]] table

    @property
    def has_command(self) -> bool:
        return "command" in self.table or "shell" in self.table

    @property
    def ignores_piped_input(self) -> bool:
        """Whether a pipe has something ready that a lone command will never see."""
        if not self.has_command or self.table.keys() & {"each", "items", "count"} or not sys.stdin:
            return False
        if not stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode):
            return False
        import fcntl  # not on Windows, where `submit` needs this module
        import termios

        return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))

    def requests(self, config: Config) -> list[JobRequest]:
        from neartime.formats.config.requests import job_requests

        with keys_as_flags():
            return job_requests(config, self.table, Path.cwd())


def job_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the arguments. The command gets them as `jobs`, with standard input read."""

    @click.option("-0", "--null", is_flag=True, help=_NULL_HELP)
    @flag_options
    @click.argument("files", nargs=-1)
    @wraps(command)
    def with_jobs(*arguments: Any, files: tuple[str, ...], null: bool, **options: Any) -> Any:
        table = take_table(options)
        if words := click.get_current_context().meta[_COMMAND]:
            table["command"] = words
        jobs = JobArguments(Path(files[0]) if files else None, table)
        _check_usage(jobs, files, null)
        if null or _reads_standard_input(jobs):
            table.pop("each", None)
            table["items"] = read_input_list(null)
        return command(*arguments, jobs=jobs, **options)

    return with_jobs


def _check_usage(jobs: JobArguments, files: tuple[str, ...], null: bool) -> None:
    each = jobs.table.get("each", [])
    stray = [name for name in files if not name.endswith(".toml")]
    if each and stray and jobs.has_command:
        raise click.UsageError(
            f"{stray[0]!r} is not a jobs file. If the shell expanded the pattern of --each,"
            " put it in quotes: --each '*.log'"
        )
    if len(files) > 1 or (stray and not os.path.exists(stray[0])):  # noqa: PTH110
        raise click.UsageError(
            f"Expected one jobs file, but found {' '.join(files)!r}. A command goes after --."
        )
    if not files and not jobs.has_command:
        raise click.UsageError("Give a jobs file, or a command after --.")
    if jobs.table.keys() >= {"command", "shell"}:
        raise click.UsageError("Give --shell or a command after --, not both.")
    misplaced = [FLAGS[key].name for key in _NEED_A_COMMAND if key in jobs.table]
    if not jobs.has_command and (misplaced or null):
        raise click.UsageError(f"{[*misplaced, '--null'][0]} needs a command after --.")
    if (null or _STANDARD_INPUT in each) and (
        set(each) - {_STANDARD_INPUT} or "count" in jobs.table
    ):
        raise click.UsageError("Inputs come from standard input, or --each or --count; not both.")


def _reads_standard_input(jobs: JobArguments) -> bool:
    table = jobs.table
    if "each" in table or "count" in table:
        return table.get("each") == [_STANDARD_INPUT]
    # Braces in the middle of an argument may be a program's own, and a pipe may never close.
    is_asked_for = _NAMES_THE_INPUT.search(table.get("shell", "")) or any(
        map(_NAMES_THE_INPUT.match, table.get("command", ()))
    )
    if not is_asked_for or sys.stdin is None:
        return False
    mode = os.fstat(sys.stdin.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)
