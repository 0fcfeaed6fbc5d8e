"""`neartime plan budget`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from neartime.cli.answers import json_option, print_answer
from neartime.cli.exits import TARGET_MISSED
from neartime.cli.parsing import ONCE
from neartime.model.units import format_duration

if TYPE_CHECKING:
    from neartime.planning.budget import Budget

_STAGES_SHOWN = 40


@click.command()
@click.argument("file", type=Path, required=False, metavar="[JOBS.toml | SCENARIO.toml]")
@click.option("--target", multiple=True, metavar="T", help="Such as 'p99 < 1s'. May repeat.")
@click.option("--tasks", type=int, metavar="N", help="Parallel tasks in the job.  [default: 1]")
@click.option("--cv", type=float, metavar="X", help="Their deviation over mean.  [default: 1]")
@click.option("--work", metavar="TIME", help="A task's mean time on an idle cluster.")
@click.option(
    "--samples", type=Path, metavar="FILE", help="Measured task times, in place of --cv.", **ONCE
)
@click.option("--column", metavar="NAME|N", help="Which column of the samples to read.")
@click.option("--unit", metavar="UNIT", help="Of the samples: ns, us, ms or s.  [default: s]")
@click.option("--job", metavar="NAME", help="Which of the file's jobs to plan.")
@click.option(
    "--cluster", type=Path, metavar="FILE", multiple=True, help="Where the job's class is declared."
)
@json_option
@click.option("--check", is_flag=True, help="Exit 3 if a target is out of reach.")
def budget(
    file: Path | None,
    target: tuple[str, ...],
    tasks: int | None,
    cv: float | None,
    work: str | None,
    samples: Path | None,
    column: str | None,
    unit: str | None,
    job: str | None,
    cluster: tuple[Path, ...],
    as_json: bool,
    check: bool,
) -> None:
    """Work out how long each task may take for its job to meet its targets.

    \b
    neartime plan budget --target 'p99 < 1s' --tasks 100 --cv 1
    neartime plan budget --target 'p99 < 1s' --tasks 100 --samples times.txt
    neartime plan budget jobs.toml --job report
    """
    if samples and cv is not None:
        raise click.UsageError("Choose one of --cv and --samples.")
    if not samples and (column or unit):
        raise click.UsageError("--column and --unit describe --samples, which is missing.")
    if file and (samples or work):
        raise click.UsageError("A file's stages have their own times; drop --samples and --work.")
    if not file and job:
        raise click.UsageError("--job chooses among the jobs of a file, and none was given.")
    from neartime.formats.samples import read_samples
    from neartime.planning.budget import Stage, plan_budget

    cv = 1.0 if cv is None else cv
    if file:
        from neartime.api.budget import read_stages

        terms, stages = read_stages(file, cluster, job, tasks, cv)
        target = target or tuple(map(str, terms.targets))
    else:
        times = read_samples(samples, column or "", unit or "") if samples else None
        stages = [Stage("main", 1 if tasks is None else tasks, work, cv, times)]
    answer = plan_budget(target, stages=stages)
    print_answer(answer, _lines(answer), as_json)
    if check and answer.out_of_reach:
        sys.exit(TARGET_MISSED)


def _lines(answer: Budget) -> Iterator[str]:
    from neartime.report.words import count

    if len(answer.stages) == 1:
        (only,) = answer.stages
        yield f"For {answer.target} with {count(only.tasks, 'task')}, each task's budget is:"
        yield f"  mean      {format_duration(only.mean)}, waiting included"
        deviation = format_duration(only.variance**0.5)
        yield f"  variance  {only.variance:.3g} s² (deviation {deviation})"
        if only.rate is not None:
            yield f"  rate      {only.rate:.3g} of a slot's speed"
    else:
        yield (
            f"For {answer.target}, the stages on any path may take"
            f" {format_duration(answer.path_mean)} in all on average, waiting included:"
        )
        yield from _table(answer)
    safe = " and ".join(answer.reachable)
    if answer.out_of_reach:
        yield f"This is out of reach even on an idle cluster. Reachable there: {safe}."
    elif any((stage.rate or 0) > 1 + 1e-9 for stage in answer.stages):
        yield f"The samples can't show that this is within reach. With caution, expect {safe}."
    elif safe:
        yield f"This is within reach. An idle cluster would hold {safe}."
    yield from answer.notes


def _table(answer: Budget) -> Iterator[str]:
    rows = [["stage", "tasks", "stage mean", "task mean", "task deviation", "rate"]]
    for stage in answer.stages[:_STAGES_SHOWN]:
        times = map(format_duration, (stage.stage_mean, stage.mean, stage.variance**0.5))
        rate = "-" if stage.rate is None else f"{stage.rate:.3g}"
        rows.append([stage.name, f"{stage.tasks:,}", *times, rate])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
    if (more := len(answer.stages) - _STAGES_SHOWN) > 0:
        yield f"  and {more:,} more; --json lists them all."
