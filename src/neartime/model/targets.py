"""What a job asks of the scheduler: its targets, and the terms of its class."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from neartime.model.errors import InputError
from neartime.model.levels import REMOTE
from neartime.model.units import parse_duration

_PERCENTILE = re.compile(r"\s*p\s*([0-9]{1,3}(?:\.[0-9]{1,9})?)\s*(?:<=?|≤)(.*)", re.IGNORECASE)

WrittenTargets = str | float | Iterable[str | float] | None  # none, one or several


class Target(Struct, frozen=True):
    """`percentile` percent of jobs end within `seconds` of submission. At 100 it is a deadline."""

    seconds: float
    percentile: float = 100.0

    @property
    def tail(self) -> float:
        """The share of jobs that may miss. No time is safe for all, so a deadline counts as p99."""
        return 1 - self.percentile / 100 if self.percentile < 100 else 0.01

    def __str__(self) -> str:
        limit = f"{self.seconds:.9g}s" if self.seconds >= 1 else f"{self.seconds * 1e3:.9g}ms"
        percentile = f"{self.percentile:.9f}".rstrip("0").removesuffix(".")
        return limit if self.percentile == 100 else f"p{percentile} < {limit}"


def parse_target(value: str | float) -> Target:
    """Read `p99 < 2s`, or a bare duration as a deadline."""
    match = _PERCENTILE.fullmatch(str(value).strip())
    problem = f"{value!r} is not a target; expected one such as 'p99 < 2s', or '30s' for a deadline"
    try:
        seconds = parse_duration(match[2] if match else value)
    except InputError:
        raise InputError(problem) from None
    percentile = float(match[1]) if match else 100.0
    if not 0 < percentile <= 100:
        raise InputError(f"{value!r}: a percentile lies above 0 and at most 100, as in p99.9")
    if seconds == 0:
        raise InputError(f"{value!r}: a target needs a time above zero")
    return Target(seconds, percentile)


def parse_targets(values: WrittenTargets) -> tuple[Target, ...]:
    if values is None:
        return ()
    if isinstance(values, str | int | float):
        return (parse_target(values),)
    return tuple(parse_target(value) for value in values)


Overload = Literal["best-effort", "keep", "refuse"]


class Terms(Struct, frozen=True, cache_hash=True):
    """A class of jobs, or one job's own targets. With no targets a job is best effort."""

    job_class: str = ""
    targets: tuple[Target, ...] = ()
    reserve: int = 0
    max_level: int = REMOTE
    overload: Overload = "best-effort"  # what becomes of a job that can't be promised its target
    owner: str = ""  # owners share the cluster first, in proportion to `share`, then their jobs
    share: float = 1.0

    @property
    def limit(self) -> float:
        """Seconds of the tightest target."""
        return min((target.seconds for target in self.targets), default=math.inf)


BEST_EFFORT = Terms()
