"""Measured task times: one a line, or one column of a table."""

import csv
import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from neartime.formats.delimited import is_total
from neartime.formats.source import Source
from neartime.model.errors import InputError, suggest
from neartime.model.limits import MAX_SAMPLES, MAX_TRACE_SECONDS
from neartime.model.units import parse_duration

_UNIT_IN_NAME = re.compile(r"(?:^|[\W_])(ns|us|µs|ms|s|sec|seconds|min|minutes)\W*$", re.IGNORECASE)
_TIME_COLUMN = re.compile(r"service|duration|elapsed|run.?time", re.IGNORECASE)
_NUMBER = re.compile(r"[-+−]?(?:[.,]?[0-9][-+0-9.,a-zµ ]*|nan|inf)", re.IGNORECASE)
_SPACE_BEFORE_UNIT = re.compile(r"(?<=[0-9.]) (?=(?:[nuµm]?s|min)\b)")

_Row = tuple[int, list[str]]  # with its line number


def read_samples(path: Path | str, column: str = "", unit: str = "") -> list[float]:
    """Seconds. `column` is a name from the header, or a number from 1.

    A bare number is in `unit`, or else in the unit that ends the column's name, or else seconds.
    """
    source = Source(Path(path))
    names, first, rows = _split_header(source)
    width = len(names or first[1])
    index = _choose(source, names, first, column)
    if not unit and names and (named := _UNIT_IN_NAME.search(names[index])):
        unit = named[1]
    scale = _seconds_in(unit or "s")

    samples: list[float] = []
    for line, cells in chain([first], rows):
        if len(cells) > width:
            found = f"{len(cells)} values where {width} should be"
            raise source.error(line, f"it has {found}; write numbers with a point and no commas")
        if width > 1 and is_total(cells[0]):
            raise source.error(line, "a total is not a task's time; remove the row")
        if len(samples) == MAX_SAMPLES:
            raise source.error(line, f"more samples than the limit of {MAX_SAMPLES:,}")
        samples.append(_seconds(source, line, cells[index] if index < len(cells) else "", scale))
    if not any(samples):
        raise InputError(f"{path}: every time in it is zero")
    return samples


def _split_header(source: Source) -> tuple[list[str], _Row, Iterator[_Row]]:
    """The columns' names if it has any, the first row after them, and the rest."""
    rows = _rows(source)
    above: list[_Row] = []
    for first in rows:
        if any(_NUMBER.fullmatch(cell) for cell in first[1]):
            break
        above.append(first)
    else:
        raise InputError(f"{source.path}: it holds no task times; expected one a line, as in 0.25")
    if len(first[1]) == 1 and not _delimiter(source):
        return [" ".join(cells) for _, cells in above[-1:]], first, rows
    for position, (_, cells) in enumerate(above):
        if len(cells) >= len(first[1]):  # a narrower row is a title
            rows = chain(above[position + 1 :], [first], rows)
            return cells, next(rows), rows
    return [], first, rows


def _delimiter(source: Source) -> str:
    """The commonest in the first lines, or nothing where spaces part the columns."""
    head = re.sub(r"(?m)^\s*#.*", "", source.head[:2000])
    delimiter = max("|;\t,", key=head.count)
    return delimiter if delimiter in head else ""


def _rows(source: Source) -> Iterator[_Row]:
    delimiter = _delimiter(source)
    for number, line in source.lines():
        if line[0] == "#":
            continue
        if not delimiter:
            cells = _SPACE_BEFORE_UNIT.sub("", line).split()
        elif '"' in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            cells = line.split(delimiter)
        cells = [cell.strip().strip('"') for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _choose(source: Source, names: list[str], first: _Row, column: str) -> int:
    line, cells = first[0], names or first[1]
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
        f"it has {len(cells)} columns ({', '.join(cells)[:200]}); keep only the task"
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
