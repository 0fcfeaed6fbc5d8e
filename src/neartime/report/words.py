"""Figures as words, the same in a terminal and on the page."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

from neartime.model.units import format_duration, format_size

if TYPE_CHECKING:  # the service's clients need only the plain words, and must start quickly
    from neartime.report.values import ClassResult, Interval, Summary, TargetResult

# Control codes, line separators, the marks that reorder text, and bytes that were not UTF-8.
_UNPRINTABLE: Final = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
NOTHING: Final = "-"


def printable(text: str) -> str:
    """A user's text with whatever a terminal would act on spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """As `printable`, but lines and tabs stay as they are."""
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in "\n\t" else printable(m[0]), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    """Whole percents, but never 0% for some or 100% for not all."""
    if share is None:
        return NOTHING
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def load_label(summary: Summary) -> str:
    return NOTHING if summary.load is None else f"{summary.load:.3g}"


def run_label(summary: Summary) -> str:
    return summary.policy + ("" if summary.load is None else f" at load {load_label(summary)}")


def duration(seconds: float | None, interval: Interval | None = None) -> str:
    if seconds is None:
        return NOTHING
    if not interval or not seconds:
        return format_duration(seconds)
    spread = (interval[1] - seconds) / seconds
    return f"{format_duration(seconds)} ±{spread:.{1 if spread < 0.01 else 0}%}"


def latencies(summary: Summary, result: ClassResult) -> list[str]:
    """The mean, p50 and p99."""
    if not summary.has_latencies:
        return ["unstable", NOTHING, NOTHING]
    figures = {"mean": result.mean, "p50": result.p50, "p99": result.p99}
    return [duration(value, result.intervals.get(name)) for name, value in figures.items()]


def verdict(target: TargetResult) -> str:
    measured = "" if target.measured is None else f" ({duration(target.measured)})"
    return ("met" if target.met else "MISSED") + measured


def miss(summary: Summary, name: str, target: TargetResult) -> str:
    result = summary.classes[name]
    subject = f"Target {name}" if name == target.target else f"{name}: {target.target}"
    if not summary.has_latencies:
        return f"{subject} was missed, because the backlog grows without end."
    unsuccessful = min(result.submitted - result.jobs, target.late)
    detail = f" ({unsuccessful:,} did not succeed)" if unsuccessful else ""
    jobs = count(result.submitted, "job")
    return f"{subject} was missed by {target.late:,} of {jobs}{detail}."


def setbacks(result: ClassResult, promises: bool = True) -> str:
    """What became of the jobs that did not simply succeed, and of the promises."""
    names = ("failed", "cancelled", "refused", "unfinished", "demoted")
    parts = [f"{getattr(result, name):,} {name}" for name in names if getattr(result, name)]
    if promises and result.promised:
        parts.append(f"{result.promises_kept:,} of {count(result.promised, 'promise')} kept")
    return ", ".join(parts)


def headline(summary: Summary) -> str:
    done = f"{count(summary.jobs, 'job')} and {count(summary.tasks, 'task')} finished"
    if summary.seeds > 1:
        return f"{done} over {summary.seeds} seeds"
    return f"{done} in {duration(summary.seconds)}"


def facts(summary: Summary) -> dict[str, str]:
    """The figures that belong to no class. Those with nothing to tell are left out."""
    attempts = {"failed": summary.failed_attempts, "lost": summary.lost_attempts}
    told = {
        "Backlog": [] if summary.stable else ["still growing when the arrivals ended"],
        "Locality": [f"{percent(s)} {level}" for level, s in summary.locality.items() if s],
        "Slots in use": [percent(summary.utilisation)] if summary.utilisation else [],
        "Pauses": [f"{summary.pauses:,}"] if summary.pauses else [],
        "Attempts": [f"{number:,} {name}" for name, number in attempts.items() if number],
        "Fetched": [f"{format_size(b)} {level}" for level, b in summary.fetched_bytes.items() if b],
        "Peak memory": [
            f"{format_size(peak.bytes)} {peak.job}/{peak.stage}" for peak in summary.peak_memory[:5]
        ],
        "Warm-up": [f"{count(summary.warmup_jobs, 'job')} left out"] if summary.warmup_jobs else [],
    }
    return {name: ", ".join(parts) for name, parts in told.items() if parts}


def chosen_classes(summaries: Sequence[Summary], most: int) -> list[str]:
    """The classes to show. If not all fit, those that missed a target and then the largest."""
    sizes: Counter[str] = Counter()
    for summary in summaries:
        sizes.update({name: result.submitted for name, result in summary.classes.items()})
    missed = {name for summary in summaries for name, _ in summary.missed}
    kept = set(sorted(sizes, key=lambda name: (name not in missed, -sizes[name]))[:most])
    return [name for name in sizes if name in kept]
