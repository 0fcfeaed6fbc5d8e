"""Durations, sizes and rates as people write them. A bare number is seconds or bytes."""

import math
import re

from neartime.model.errors import InputError

_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:e[-+]?[0-9]{1,3})?"
_AMOUNT = re.compile(rf"\s*+({_NUMBER})\s*+([a-zµμ]*+)\s*+", re.IGNORECASE)

_SECONDS = {
    name: seconds
    for seconds, names in {
        1e-9: "ns",
        1e-6: "us µs μs",
        1e-3: "ms msec",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for name in names.split()
}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    # A lone letter is binary, as in Slurm, Java and coreutils.
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024), ("", 1024))
}


def parse_duration(value: str | float) -> float:
    """Seconds in `250ms`, `1h30m` or `2.5`."""
    text = str(value)
    seconds, position = 0.0, 0
    while amount := _AMOUNT.match(text, position):
        unit = amount[2].lower() or ("s" if amount[0] == text else "")
        if unit not in _SECONDS:
            break
        seconds += float(amount[1]) * _SECONDS[unit]
        position = amount.end()
    if position == 0 or position < len(text) or not math.isfinite(seconds):
        raise InputError(f"{value!r} is not a duration; expected one such as 250ms, 2s or 1h30m")
    return seconds


def parse_size(value: str | float) -> int:
    """Bytes in `64MiB`, `1.5GB` or `1000`."""
    amount = _AMOUNT.fullmatch(str(value))
    if not amount or amount[2].lower() not in _BYTES or float(amount[1]) > 1e30:
        raise InputError(f"{value!r} is not a size; expected one such as 500MB or 64GiB")
    unit = amount[2]
    if unit[:1].isupper() and unit.endswith("b"):
        raise InputError(f"{value!r} could mean bits or bytes; for bytes write {unit[:-1]}B")
    return round(float(amount[1]) * _BYTES[unit.lower()])


def parse_bandwidth(value: str | float) -> float:
    """Bytes per second in `100MB/s`."""
    size, seconds = _split_rate(value, "100MB/s")
    return parse_size(size) / seconds


def parse_rate(value: str | float) -> float:
    """Events per second in `50/s`, `300/min` or `50`."""
    count, seconds = _split_rate(value, "50/s")
    amount = _AMOUNT.fullmatch(count)
    if not amount or amount[2] or not math.isfinite(float(amount[1]) / seconds):
        raise InputError(f"{value!r} is not a rate; expected one such as 50/s or 300/min")
    return float(amount[1]) / seconds


def _split_rate(value: str | float, example: str) -> tuple[str, float]:
    amount, slash, period = str(value).partition("/")
    seconds = _SECONDS.get(period.strip().lower()) if slash else 1.0
    if seconds is None:
        raise InputError(f"{value!r} is not a rate; expected one such as {example}")
    return amount, seconds


def format_duration(seconds: float) -> str:
    """Three significant digits, in a unit that `parse_duration` reads back."""
    for unit, size, least in (("h", 3600, 7200), ("min", 60, 600), ("s", 1, 0.9995)):
        if abs(seconds) >= least:
            return f"{_three_digits(seconds / size)}{unit}"
    return f"{_three_digits(seconds * 1e3)}ms" if seconds else "0s"


def format_size(size: float) -> str:
    """Three significant digits, in a unit that `parse_size` reads back."""
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size >= 1024**power:
            return f"{_three_digits(size / 1024**power)}{unit}"
    return f"{size:.0f}B"


def format_room(slots: int, memory: int) -> str:
    counted = "1 slot" if slots == 1 else f"{slots} slots"
    return f"{counted} and {format_size(memory)}" if memory else counted


def _three_digits(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 100 else f"{number:.3g}"
