"""Axes. A place on one is a percentage of its length, so that charts stretch and text doesn't."""

import math
from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from neartime.report.histogram import RESOLUTION

MAX_TICKS: Final = 6

_UNITS: Final = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"))


def _ladder(digits: tuple[int, ...], between: tuple[int, ...]) -> list[float]:
    """Round times: `digits` in each decade below 10 s and above an hour, and `between` them."""
    short = [digit * 10.0**power for power in range(-6, 1) for digit in digits]
    return [*short, *between, *(d * 3600.0 * 10**power for power in range(4) for d in digits)]


# The finest of these that leaves room between its labels marks a logarithmic axis.
_LADDERS: Final = (
    _ladder((1, 2, 5), (10, 20, 60, 120, 300, 600, 1200)),
    _ladder((1, 3), (10, 30, 120, 300, 1200)),
    _ladder((1,), (10, 60, 600)),
)


class Tick(NamedTuple):
    at: float
    label: str


class Axis:
    def __init__(
        self,
        low: float,
        high: float,
        labels: dict[float, str],
        warp: Callable[[float], float] = float,
    ) -> None:
        self._low, self._high, self._warp = low, high, warp
        self.ticks = [Tick(self.at(v), label) for v, label in labels.items() if low <= v <= high]

    def at(self, value: float) -> float:
        """Where a value lies. One beyond the axis lies at its end."""
        low, high = self._warp(self._low), self._warp(self._high)
        warped = self._warp(min(max(value, self._low), self._high))
        return round(100 * (warped - low) / (high - low), 2)


def latency_axis(seconds: Iterable[float]) -> Axis:
    """A logarithmic axis that holds all the values with a little room."""
    values = [max(value, RESOLUTION) for value in seconds] or [1.0]
    room = max((max(values) / min(values)) ** 0.05, 1.1)
    low, high = min(values) / room, max(values) * room
    if high / low < 8:
        ticks = _even_steps(low, high, _unit(high)[0])
    else:
        choices = [[tick for tick in ladder if low <= tick <= high] for ladder in _LADDERS]
        ticks = next((choice for choice in choices if len(choice) < MAX_TICKS), choices[-1])
        ticks = ticks[:: len(ticks) // (MAX_TICKS + 1) + 1]
    return Axis(low, high, {tick: _time_label(tick, tick) for tick in ticks}, math.log)


def time_axis(start: float, end: float) -> Axis:
    scale = (end - start) / 3  # so that ticks fall on whole minutes or hours
    scale = max(scale, min(end, 1))  # and a short window late in a run is still in seconds
    ticks = _even_steps(start, end, _unit(scale)[0])
    return Axis(start, end, {tick: _time_label(tick, scale) for tick in ticks})


def load_axis(loads: list[float]) -> Axis:
    room = (max(loads) - min(loads)) * 0.05
    low, high = min(loads) - room, max(loads) + room
    return Axis(low, high, {tick: f"{tick:g}" for tick in _even_steps(low, high, 1)})


def percentile_axis(jobs: int) -> Axis:
    """With enough jobs to have a tail, each further nine gets as much room as the first."""
    if jobs < 100:
        return Axis(0, 100, {tick: f"{tick}%" for tick in range(0, 101, 25)})
    nines = min(int(math.log10(jobs)), 4)
    ticks = [0.0, 50.0, *(100 - 100 / 10**power for power in range(1, nines + 1))]
    labels = {tick: f"{tick:g}%" for tick in ticks}
    return Axis(0, 100 - 50 / 10**nines, labels, lambda percent: -math.log(100 - percent))


def _even_steps(low: float, high: float, unit: float) -> list[float]:
    least = (high - low) / unit / (MAX_TICKS - 1)
    decade = 10.0 ** math.floor(math.log10(least))
    step = unit * next(decade * digit for digit in (1, 2, 5, 10) if decade * digit >= least)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _unit(seconds: float) -> tuple[float, str]:
    return next((unit for unit in _UNITS if seconds >= unit[0] * 0.999), _UNITS[-1])


def _time_label(seconds: float, scale: float) -> str:
    size, name = _unit(scale)
    return f"{seconds / size:,.10g}{name}" if seconds else "0"
