"""The options after a policy's name, as in `pigeon:group=50,reserved=10%`."""

import math
from collections.abc import Callable

from neartime.model.errors import InputError, suggest
from neartime.model.units import parse_duration

Parser = Callable[[str], object]

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_options(text: str, parsers: dict[str, Parser]) -> dict[str, object]:
    options: dict[str, object] = {}
    for item in filter(str.strip, text.split(",")):
        written, equals, value = item.partition("=")
        name = written.strip().replace("-", "_")
        if not parsers:
            raise InputError(f"it takes no options, but was given {item.strip()!r}")
        if name not in parsers:
            raise InputError(f"unknown option {written.strip()!r}. {suggest(name, parsers)}")
        if not equals or not value.strip():
            raise InputError(f"option {name} has no value; expected {name}=VALUE")
        if name in options:
            raise InputError(f"option {name} is given twice")
        try:
            options[name] = parsers[name](value.strip())
        except InputError as error:
            raise InputError(f"option {name}: {error}") from None
    return options


def switch(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise InputError(f"{text!r} is not a switch; expected true or false")
    return _SWITCHES[text.lower()]


def whole_number(least: float = -math.inf, most: float = math.inf) -> Parser:
    def parse(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            raise InputError(f"{text!r} is not a whole number") from None
        if not least <= value <= most:
            raise InputError(f"{text} is out of range; expected {least:.0f} to {most:.0f}")
        return value

    return parse


def number(text: str) -> float:
    """A plain number, or a duration in seconds."""
    try:
        return -parse_duration(text[1:]) if text.startswith("-") else parse_duration(text)
    except InputError:
        raise InputError(f"{text!r} is not a number or a duration, such as 0.5 or 250ms") from None


def positive(text: str) -> float:
    value = number(text)
    if value <= 0:
        raise InputError(f"{text} is out of range; expected a number above zero")
    return value


def count_or_share(text: str) -> float:
    """A whole number, or a percentage as a fraction below one."""
    value = number(text.removesuffix("%"))
    if text.endswith("%") and 0 <= value < 100:
        return value / 100
    if not text.endswith("%") and value >= 0 and value.is_integer():
        return value
    raise InputError(f"{text!r} is neither a count, such as 2, nor a share below 100%, such as 10%")


def names(text: str) -> tuple[str, ...]:
    return tuple([name.strip() for name in text.split("+")])
