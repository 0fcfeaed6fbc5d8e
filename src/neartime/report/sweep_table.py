"""A comparison as rows for `--csv`: one for each policy, load, class and target."""

from collections.abc import Iterable, Iterator
from typing import Final

from neartime.model.levels import LEVEL_NAMES
from neartime.report.values import COUNTS, Summary

_LATENCIES: Final = ("mean", "p50", "p99")
HEADER: Final = (
    "policy", "load", "class", "stable", "seeds",
    *(name + end for name in _LATENCIES for end in ("", "_low", "_high")),
    "target", "measured", "met", *COUNTS, *LEVEL_NAMES, "utilisation", "pauses",
)  # fmt: skip


def sweep_rows(summaries: Iterable[Summary]) -> Iterator[list[str | float | bool | None]]:
    """The header and then the rows."""
    yield list(HEADER)
    for summary in summaries:
        for name, result in summary.classes.items():
            latencies = [
                value
                for key in _LATENCIES
                for value in (getattr(result, key), *result.intervals.get(key, (None, None)))
            ]
            for target in result.targets or [None]:
                yield [
                    *(summary.policy, summary.load, name, summary.stable, summary.seeds),
                    *latencies,
                    *((target.target, target.measured, target.met) if target else [None] * 3),
                    *(getattr(result, key) for key in COUNTS),
                    *(round(summary.locality[level], 6) for level in LEVEL_NAMES),
                    *(summary.utilisation, summary.pauses),
                ]
