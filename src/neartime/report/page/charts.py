"""Summaries laid out as line charts: latency against load, and latency distributions."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from neartime.report import words
from neartime.report.histogram import bin_seconds
from neartime.report.page.axes import Axis, latency_axis, load_axis, percentile_axis
from neartime.report.values import ClassResult, Interval, Summary, TargetResult


class Point(NamedTuple):
    """Places are percentages from the left and from the top."""

    x: float
    y: float
    tip: str
    whisker: Interval | None = None


class Line(NamedTuple):
    series: int
    path: str
    points: list[Point]
    unstable: list[Point]  # shown above the plot


class Limit(NamedTuple):
    """A target: a level line, or with an `x`, an upright one that ends at its percentile."""

    label: str
    y: float
    x: float | None = None


class Chart(NamedTuple):
    title: str
    subtitle: str
    x_title: str
    x: Axis
    y: Axis
    lines: list[Line]
    limits: list[Limit]


class _Figure(NamedTuple):
    value: float | None
    interval: Interval | None


def load_charts(summaries: Sequence[Summary], name: str, policies: list[str]) -> list[Chart]:
    """One class's mean, and each percentile that it has a target for, or else its p99."""
    runs = [(s, s.classes[name]) for s in summaries if name in s.classes and s.load is not None]
    if len({summary.load for summary, _ in runs}) < 2:
        return []
    runs.sort(key=lambda run: run[0].load or 0)
    ordered = [summary for summary, _ in runs]
    targets = runs[0][1].targets
    charts = []
    for key in ["mean"] if targets else ["mean", "p99"]:
        figures = [_Figure(getattr(result, key), result.intervals.get(key)) for _, result in runs]
        charts.append(_load_chart(name, key, ordered, figures, policies, None))
    for index, target in enumerate(targets):
        figures = [_Figure(r.targets[index].measured, r.targets[index].interval) for _, r in runs]
        key = "slowest job" if target.percentile == 100 else f"p{target.percentile:g}"
        charts.append(_load_chart(name, key, ordered, figures, policies, target))
    return charts


def _load_chart(
    name: str,
    key: str,
    summaries: list[Summary],
    figures: list[_Figure],
    policies: list[str],
    target: TargetResult | None,
) -> Chart:
    x = load_axis([summary.load or 0 for summary in summaries])
    values = [figure.value for figure in figures if figure.value is not None]
    # An interval of few seeds can reach down to zero, and must not flatten all the lines.
    values += [min(max(end, v / 2), v * 2) for v, ends in figures if v and ends for end in ends]
    y = latency_axis([*values, target.seconds] if target else values)
    lines = []
    for series, policy in enumerate(policies):
        points, unstable, path, pen = [], [], "", "M"
        for summary, (value, interval) in zip(summaries, figures, strict=True):
            if summary.policy != policy:
                continue
            across, label = x.at(summary.load or 0), words.run_label(summary)
            if not summary.stable:
                unstable.append(Point(across, 0, f"{label}: unstable"))
            if value is None:
                pen = "M"
                continue
            whisker = (_down(y, interval[0]), _down(y, interval[1])) if interval else None
            tip = f"{label}: {words.duration(value, interval)}"
            points.append(Point(across, _down(y, value), tip, whisker))
            path, pen = f"{path}{pen}{across} {_down(y, value)}", "L"
        lines.append(Line(series, path, points, unstable))
    limits = [Limit(target.target, _down(y, target.seconds))] if target else []
    return Chart(name, key, "load", x, y, lines, limits)


def distribution_chart(
    summaries: Sequence[Summary], name: str, policies: list[str]
) -> Chart | None:
    """The share of one class's jobs that succeeded within each latency."""
    runs = [s for s in summaries if s.has_latencies and s.drawings.histograms.get(name)]
    if not runs:
        return None
    targets = runs[0].classes[name].targets
    if not targets and sum(run.classes[name].submitted for run in runs) == 1:
        return None  # one job, with nothing to compare it to
    curves = [_curve(run.drawings.histograms[name], run.classes[name]) for run in runs]
    y = percentile_axis(min(run.classes[name].submitted for run in runs))
    # The quickest few jobs would take up half of a logarithmic axis and tell nothing.
    firsts = [next((t for t, share in curve if share >= 5), curve[-1][0]) for curve in curves]
    x = latency_axis([*firsts, *(c[-1][0] for c in curves), *(t.seconds for t in targets)])
    lines = []
    for run, curve in zip(runs, curves, strict=True):
        result = run.classes[name]
        points = [
            Point(x.at(value), _down(y, share), f"{run.policy}: p{share} {words.duration(value)}")
            for share, value in ((50, result.p50), (99, result.p99))
            # With failed jobs, the curve doesn't pass through the percentiles of the rest.
            if value is not None and result.jobs == result.submitted
        ]
        lines.append(Line(policies.index(run.policy), _steps(curve, x, y), points, []))
    limits = [Limit(t.target, _down(y, t.percentile), x.at(t.seconds)) for t in targets]
    return Chart(name, "share of jobs done within", "latency", x, y, lines, limits)


def _curve(histogram: dict[int, int], result: ClassResult) -> list[tuple[float, float]]:
    bins = sorted(histogram)
    totals = accumulate(histogram[index] for index in bins)
    return [(bin_seconds(b), 100 * n / result.submitted) for b, n in zip(bins, totals, strict=True)]


def _steps(curve: list[tuple[float, float]], x: Axis, y: Axis) -> str:
    """The curve as a path. Steps too small to see are joined by a slope."""
    left, top = x.at(curve[0][0]), 100.0
    path = [f"M{left:.1f} 100"]
    for index, (seconds, share) in enumerate(curve):
        across, down = x.at(seconds), _down(y, share)
        if max(across - left, top - down) >= 1.5 or index == len(curve) - 1:
            slope = max(across - left, top - down) < 2.5
            path.append(f"L{across:.1f} {down:.1f}" if slope else f"H{across:.1f}V{down:.1f}")
            left, top = across, down
        if down == 0:
            break
    return "".join(path)


def _down(axis: Axis, value: float) -> float:
    return round(100 - axis.at(value), 2)
