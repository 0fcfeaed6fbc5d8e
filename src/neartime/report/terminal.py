"""Summaries in a terminal, and as plain text anywhere else."""

from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from typing import IO, Final

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from neartime.report import words
from neartime.report.values import ClassResult, Summary, TargetResult

# A run in which every job has its own target has as many classes. The JSON has them all.
MAX_CLASSES: Final = 20
MAX_MISSES: Final = 5
# Wide enough that no line of a pipe or file is wrapped.
_UNBOUNDED_WIDTH: Final = 10_000


def print_summaries(summaries: Sequence[Summary], file: IO[str]) -> None:
    console = Console(file=file, force_jupyter=False)
    if not file.isatty():
        console.width = _UNBOUNDED_WIDTH
    with console.capture() as capture:
        for part in _one_run(summaries[0]) if len(summaries) == 1 else _comparison(summaries):
            console.print(part)
    file.writelines(line.rstrip() + "\n" for line in capture.get().splitlines())
    file.flush()


def plain_text(summaries: Sequence[Summary]) -> str:
    text = StringIO()
    print_summaries(summaries, text)
    return text.getvalue().rstrip()


def _text(text: str, style: str = "") -> Text:
    """Every string goes through here, so none is read as markup, emoji or control codes."""
    return Text(words.printable(text), style)


def _table(header: Sequence[str], rows: Iterable[Sequence[str | Text]], left: set[str]) -> Table:
    """Columns are set right but for those in `left`. An empty one is dropped."""
    cells = [[_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    used = [index for index in range(len(header)) if any(row[index] for row in cells)]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in (header[index] for index in used):
        table.add_column(name, justify="left" if name in left else "right", overflow="fold")
    for row in cells:
        table.add_row(*(row[index] for index in used))
    return table


def _verdict(target: TargetResult) -> Text:
    return _text(words.verdict(target), "green" if target.met else "bold red")


def _one_run(summary: Summary) -> Iterator[RenderableType]:
    yield _text(words.run_label(summary), "bold") + _text(f": {words.headline(summary)}")
    shown = {name: summary.classes[name] for name in words.chosen_classes([summary], MAX_CLASSES)}
    rows: list[list[str | Text]] = []
    for name, result in shown.items():
        verdicts = Text("\n").join(_text(f"{t.target} ") + _verdict(t) for t in result.targets)
        rows.append([name, f"{result.jobs:,}", *words.latencies(summary, result), verdicts])
    if rows:
        yield _table(["class", "jobs", "mean", "p50", "p99", "target"], rows, {"class", "target"})
    yield from _more(len(summary.classes) - len(shown), "classes")
    notes = [(name, words.setbacks(result)) for name, result in shown.items()]
    for name, fact in [*notes, *words.facts(summary).items()]:
        if fact:
            yield _text(f"{name}: ", "dim") + _text(fact)
    yield from _misses([summary], labelled=False)


def _misses(summaries: Sequence[Summary], labelled: bool) -> Iterator[RenderableType]:
    missed = [(summary, name, target) for summary in summaries for name, target in summary.missed]
    for summary, name, target in missed[:MAX_MISSES]:
        label = f"{words.run_label(summary)}, " if labelled else ""
        yield Text()
        yield _text(label + words.miss(summary, name, target), "red")
        if target.time_went and summary.has_latencies:
            yield _text("Where the late jobs' time went, by the last task of each stage:")
            rows = [[s.stage, *map(words.duration, s.parts.values())] for s in target.time_went]
            yield _table(["stage", *target.time_went[0].parts], rows, {"stage"})
    yield from _more(len(missed) - MAX_MISSES, "missed targets")


def _comparison(summaries: Sequence[Summary]) -> Iterator[RenderableType]:
    """A table for each class, in which the policies at one load stand together."""
    ordered = sorted(summaries, key=lambda summary: summary.load or 0)
    names = words.chosen_classes(ordered, MAX_CLASSES)
    for position, name in enumerate(names):
        runs = [(summary, summary.classes[name]) for summary in ordered if name in summary.classes]
        targets = [target.target for target in runs[0][1].targets]
        if position:
            yield Text()
        yield _text(name, "bold")
        header = ["load", "policy", "mean", "p50", "p99", "local", *targets, "notes"]
        rows = [_comparison_row(summary, result) for summary, result in runs]
        yield _table(header, rows, {"load", "policy", *targets, "notes"})
    if not names:
        yield _text("No jobs ran.")
    yield from _more(len({name for s in summaries for name in s.classes}) - len(names), "classes")
    if any(summary.seeds > 1 for summary in summaries):
        yield _text(f"± is the 95% confidence interval over {summaries[0].seeds} seeds.", "dim")
    yield from _misses([summary for summary in ordered if summary.has_latencies], labelled=True)


def _comparison_row(summary: Summary, result: ClassResult) -> list[str | Text]:
    growing = "backlog grew" if summary.has_latencies and not summary.stable else ""
    return [
        "" if summary.load is None else words.load_label(summary),
        summary.policy,
        *words.latencies(summary, result),
        words.percent(summary.locality["local"]),
        *map(_verdict, result.targets),
        ", ".join(filter(None, [growing, words.setbacks(result, promises=False)])),
    ]


def _more(number: int, things: str) -> Iterator[RenderableType]:
    if number > 0:
        yield _text(f"--json has {number:,} more {things}.", "dim")
