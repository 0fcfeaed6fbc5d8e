"""Measured task times: one a line, or one column of a table."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from neartime.formats.source import Source
from neartime.model.errors import InputError, suggest
from neartime.model.limits import MAX_SAMPLES, MAX_TRACE_SECONDS
from neartime.model.units import parse_duration

_UNIT_IN_NAME = re.compile(r"(?:^|[\W_])(ns|us|µs|ms|s|sec|seconds|min|minutes)\W*$", re.IGNORECASE)
_TIME_COLUMN = re.compile(r"service|duration|elapsed|run.?time", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"[-+−]?[0-9.]|(?:nan|inf)$", re.IGNORECASE)
_SPACE_BEFORE_UNIT = re.compile(r"(?<=[0-9.]) (?=(?:[nuµm]?s|min)\b)")


def read_samples(path: Path | str, column: str = "", unit: str = "") -> list[float]:
    """Seconds. `column` is a name from the header, or a number from 1.

    A bare number is in `unit`, or else in the unit that ends the column's name, or else seconds.
    """
    source = Source(Path(path))
    rows = _rows(source)
    header: list[str] = []
    for first in rows:
        if any(_STARTS_AS_NUMBER.match(cell) for cell in first[1]):
            break
        header = first[1]
    else:
        raise InputError(f"{path}: it holds no task times; expected one a line, as in 0.25")
    width = len(first[1])
    names = header if len(header) == width else [" ".join(header)] * (width == 1)
    index = _choose(source, names, first, column)
    if not unit and names and (named := _UNIT_IN_NAME.search(names[index])):
        unit = named[1]
    scale = _seconds_in(unit or "s")

    samples: list[float] = []
    for line, cells in chain([first], rows):
        if len(cells) != width:
            found = f"{len(cells)} values, and line {first[0]} has {width}"
            raise source.error(line, f"it has {found}; write decimals with a point")
        if len(samples) == MAX_SAMPLES:
            raise source.error(line, f"more samples than the limit of {MAX_SAMPLES:,}")
        samples.append(_seconds(source, line, cells[index], scale))
    if not any(samples):
        raise InputError(f"{path}: every time in it is zero")
    return samples


def _rows(source: Source) -> Iterator[tuple[int, list[str]]]:
    for number, line in source.lines():
        if line[0] == "#":
            continue
        mark = next((mark for mark in "|;\t," if mark in line), None)
        cells = line.split(mark) if mark else _SPACE_BEFORE_UNIT.sub("", line).split()
        cells = [cell.strip().strip('"') for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _choose(source: Source, names: list[str], first: tuple[int, list[str]], column: str) -> int:
    line, cells = first
    if column in names and column:
        return names.index(column)
    if column.isdecimal():
        if not 1 <= int(column[:9]) <= len(cells):
            raise source.error(line, f"there is no column {column}; it has {len(cells)}")
        return int(column) - 1
    if column:
        raise InputError(f"{source.path}: no column is named {column!r}. {suggest(column, names)}")
    if len(cells) == 1:
        return 0
    likely = [index for index, name in enumerate(names) if _TIME_COLUMN.search(name)]
    if len(likely) == 1:
        return likely[0]
    raise source.error(
        line,
        f"it has {len(cells)} columns ({', '.join(names or cells)[:200]}); keep only the task"
        " times, with a decimal point, or choose their column with --column",
    )


def _seconds_in(unit: str) -> float:
    try:
        return parse_duration(f"1 {unit}")
    except InputError:
        raise InputError(f"{unit!r} is not a unit of time; expected ns, us, ms, s or min") from None


def _seconds(source: Source, line: int, text: str, scale: float) -> float:
    try:
        seconds = float(text) * scale
    except ValueError:
        try:
            seconds = parse_duration(text)
        except InputError:
            seconds = math.nan
    if not 0 <= seconds <= MAX_TRACE_SECONDS:
        raise source.error(
            line, f"{text[:80]!r} is not a task's time; expected one such as 0.25 or 250ms"
        )
    return seconds
