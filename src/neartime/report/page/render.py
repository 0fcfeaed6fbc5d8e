"""Summaries as one self-contained page. Other pages can extend `templates()` and its styles."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Final, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from neartime.model.levels import LEVEL_NAMES
from neartime.report import words
from neartime.report.page import axes
from neartime.report.page.charts import Chart, distribution_chart, load_charts
from neartime.report.values import Heat, Summary

MAX_CLASSES_LISTED: Final = 50
MAX_CLASSES_DRAWN: Final = 6
MAX_LOADS: Final = 12
MAX_MISSES: Final = 16
SHADES: Final = 10


class _Load(NamedTuple):
    """The runs at one load, which share a tab."""

    label: str
    runs: list[Summary]
    distributions: list[Chart]


def write_page(
    path: Path | str, summaries: Sequence[Summary], title: str = "", note: str = ""
) -> None:
    Path(path).write_text(render_page(summaries, title, note), encoding="utf-8")


def render_page(summaries: Sequence[Summary], title: str = "", note: str = "") -> str:
    policies = list(dict.fromkeys(summary.policy for summary in summaries))
    drawn = words.chosen_classes(summaries, MAX_CLASSES_DRAWN)
    by_load = [list(runs) for _, runs in groupby(sorted(summaries, key=_load), key=_load)]
    # Counted from the top, so that the highest load is always among them.
    shown = by_load[:: -(len(by_load) // (MAX_LOADS + 1) + 1)][::-1]
    loads = [
        _Load(
            words.load_label(runs[0]),
            runs,
            [chart for name in drawn if (chart := distribution_chart(runs, name, policies))],
        )
        for runs in shown
    ]
    stable = [load for load in loads if any(run.stable for run in load.runs)]
    return (
        templates()
        .get_template("report.html")
        .render(
            title=title or "Neartime report",
            note=note,
            summaries=summaries,
            policies=policies,
            listed=words.chosen_classes(summaries, MAX_CLASSES_LISTED),
            class_count=len({name for summary in summaries for name in summary.classes}),
            load_charts=[c for name in drawn for c in load_charts(summaries, name, policies)],
            loads=loads,
            featured=(stable or loads)[-1],
            max_misses=MAX_MISSES,
        )
    )


@cache
def templates() -> Environment:
    """`style.css`, and the macros of `timeline.html` and `charts.html`, stand by themselves."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        words=words,
        longest_stage=_longest_stage,
        time_axis=axes.time_axis,
        shade_paths=_shade_paths,
        levels=LEVEL_NAMES,
    )
    return environment


def _load(summary: Summary) -> float:
    return summary.load or 0


def _printable(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return words.printable(str(value)) if is_text else value


def _longest_stage(runs: list[Summary], job_class: str) -> float:
    """A class's bars share one scale, so that policies can be compared."""
    missed = [target for run in runs for name, target in run.missed if name == job_class]
    return max((stage.seconds for target in missed for stage in target.time_went), default=0)


def _shade_paths(heat: Heat) -> list[str]:
    """One path for each shade, which is a tenth the size of an element for each cell."""
    paths = [""] * (SHADES + 1)
    for row, (_, percents) in enumerate(heat.rows):
        column = 0
        for shade, cells in groupby(round(percent * SHADES / 100) for percent in percents):
            width = len(list(cells))
            paths[shade] += f"M{column} {row}h{width}v.9h-{width}z"
            column += width
    return paths
