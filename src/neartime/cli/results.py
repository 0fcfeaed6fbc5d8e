"""The flags that say where a run's results go, and the one function that sends them there.

@click.command()
@result_options
def run(outputs: Outputs) -> None:
    ...
    sys.exit(deliver(outputs, [summarize(log, policy, nodes=nodes)], log))
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import click

from neartime.cli.exits import TARGET_MISSED
from neartime.cli.parsing import Decorator
from neartime.model.errors import InputError

if TYPE_CHECKING:
    from neartime.model.runlog import RunLog
    from neartime.model.targets import Terms
    from neartime.model.work import JobSpec
    from neartime.report.values import Summary


class Outputs(NamedTuple):
    runs: Path | None = None
    record: Path | None = None
    report: Path | None = None
    csv: Path | None = None
    stdout: Path | None = None  # of a run's tasks, which writes it itself
    json: bool = False
    check: bool = False

    @property
    def files(self) -> dict[str, Path]:
        """The files that were asked for, by their flag's name."""
        return {name: path for name, path in self._asdict().items() if isinstance(path, Path)}


def _file_option(flag: str, help: str) -> Decorator:
    return click.option(flag, type=click.Path(path_type=Path), metavar="FILE", help=help)


# Only a comparison has this flag. Put it above `result_options`, which passes it on.
csv_option = _file_option("--csv", "Save the figures of each policy, load and class as CSV.")


def result_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the shared flags. The command gets them as `outputs`, with every path checked."""

    @_file_option("--runs", "Save the runs table: a CSV row for each stretch on a slot.")
    @_file_option("--record", "Save the jobs as a trace that `simulate --trace` replays.")
    @_file_option("--report", "Save a report as one self-contained HTML page.")
    @click.option("--json", is_flag=True, help="Print the summary as JSON on standard output.")
    @click.option("--check", is_flag=True, help="Exit 3 if a target is missed.")
    @wraps(command)
    def with_outputs(*arguments: Any, **options: Any) -> Any:
        outputs = Outputs(
            **{name: options.pop(name) for name in Outputs._fields if name in options}
        )
        _check_files(outputs, inputs=_paths_in(options.values()))
        return command(*arguments, outputs=outputs, **options)

    return with_outputs


def deliver(
    outputs: Outputs,
    summaries: Sequence[Summary],
    log: RunLog | None = None,
    *,
    jobs: Iterable[JobSpec] = (),
    classes: Mapping[str, Terms] | None = None,
    file: IO[str] | None = None,
    title: str = "",
    note: str = "",
    beside: Mapping[str, object] | None = None,
) -> int:
    """Print the summaries and write the files. Returns the exit code: 0, or 3 under `--check`.

    Args:
        log: the run behind `--runs`. A comparison has none, and must refuse that flag at once.
        jobs: what `--record` writes. It is read only if that flag was given.
        classes: the declared classes, whose targets a replay then takes from its own files.
        file: where the summary for people goes. By default that is standard output, unless the
            JSON goes there.
        title, note: the report's heading, and a line beneath it such as "Simulated".
        beside: what the JSON holds beside its results.
    """

    def write(flag: str, path: Path) -> None:
        # Each writer is imported only when it is asked for, to keep a short run short.
        if flag == "runs":
            from neartime.formats.runs_table import write_runs

            assert log is not None
            write_runs(path, log)
        elif flag == "record":
            from neartime.formats.traces.native import write_trace

            write_trace(path, jobs, classes)
        elif flag == "report":
            from neartime.report.page.render import write_page

            write_page(path, summaries, title, note)
        elif flag == "csv":
            from neartime.formats.spreadsheet import write_csv
            from neartime.report.sweep_table import sweep_rows

            write_csv(path, sweep_rows(summaries))

    # The files come first, because a reader that closes the pipe ends the command.
    failures = []
    for flag, path in outputs.files.items():
        try:
            write(flag, path)
        except OSError as error:
            failures.append(_cannot_write(flag, path, error.strerror))
    if file or not outputs.json:
        from neartime.report.terminal import print_summaries

        print_summaries(summaries, file or sys.stdout)
    if outputs.json:
        from neartime.report.summary import to_json

        click.echo(to_json(summaries, **beside or {}))
    if failures:
        raise click.ClickException("; ".join(failures))
    missed = any(not summary.met for summary in summaries)
    return TARGET_MISSED if outputs.check and missed else 0


def _paths_in(values: Iterable[object]) -> Iterator[Path]:
    for value in values:
        if isinstance(value, Path):
            yield value
        elif isinstance(value, tuple):
            yield from _paths_in(value)


def _check_files(outputs: Outputs, inputs: Iterable[Path]) -> None:
    taken = {os.path.realpath(path): "the command reads that file" for path in inputs}
    for flag, path in outputs.files.items():
        real = os.path.realpath(path)
        if problem := taken.get(real) or _obstacle(path):
            raise InputError(_cannot_write(flag, path, problem))
        if not path.is_char_device():
            taken[real] = f"--{flag} writes that file too"


def _obstacle(path: Path) -> str | None:
    """Why the file can't be written, found out without harming one that is there."""
    if str(path) == "-":
        return "for standard output, give /dev/stdout"
    try:
        if path.is_dir():
            return "it is a folder; give a file's name"
        if path.exists():
            return None if os.access(path, os.W_OK) else "permission denied"
        if not path.parent.is_dir():
            return f"there is no folder {str(path.parent)!r}"
        trial = Path(os.path.realpath(path))
        trial.touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        return error.strerror
    return None


def _cannot_write(flag: str, path: Path, problem: str | None) -> str:
    return f"--{flag}: can't write {str(path)!r}: {problem}"
