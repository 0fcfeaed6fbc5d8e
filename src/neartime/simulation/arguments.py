"""The counts, rates and loads that `simulate` and the planners are given. Errors name the flag."""

import math
from collections.abc import Callable, Iterable
from typing import Final

from neartime.model.errors import InputError
from neartime.model.limits import MAX_RUNS

Amounts = str | float | Iterable[str | float] | None
_MAX_SEED: Final = 2**63


def check_count(flag: str, count: int | None, most: int, least: int = 1) -> None:
    if count is not None and not least <= count <= most:
        raise InputError(f"{flag}: expected from {least} to {most:,}, but found {count}")


def check_seed(seed: int) -> None:
    check_count("--seed", seed, _MAX_SEED, least=0)


def as_list(values: Amounts) -> list[str]:
    """One value or several, as they would be typed."""
    if values is None:
        return []
    return (
        list(map(str, values))
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [str(values)]
    )


def amount(flag: str, given: str | float, parse: Callable[[str], float]) -> float:
    try:
        number = parse(str(given))
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
    if not 1e-9 <= number <= 1e9:
        raise InputError(f"{flag}: {given!r} is out of range; expected from 1e-9 to 1e9")
    return number


def amounts(flag: str, given: Amounts, parse: Callable[[str], float]) -> list[float]:
    """Each is a value, or a range `first:last:step`."""
    found: list[float] = []
    for text in as_list(given):
        numbers = [amount(flag, part, parse) for part in text.split(":")]
        if len(numbers) == 1:
            found += numbers
            continue
        if len(numbers) != 3 or numbers[1] < numbers[0]:
            raise InputError(f"{flag}: {text!r} is not a range; expected first:last:step, rising")
        first, last, step = numbers
        count = math.floor((last - first) / step + 1e-9) + 1
        if count > MAX_RUNS:
            raise InputError(f"{flag}: {text!r} has {count:,} steps; the limit is {MAX_RUNS:,}")
        found += [float(f"{first + index * step:.12g}") for index in range(count)]
    return list(dict.fromkeys(found))


def parse_load(text: str) -> float:
    expected = "expected a fraction of capacity, such as 0.8, 80% or 0.5:0.95:0.05"
    try:
        load = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"{text!r} is not a load; {expected}") from None
    if load > 10:
        raise InputError(f"{text!r} is over 10 times the capacity; {expected}")
    return load
