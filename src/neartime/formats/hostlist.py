"""Slurm's host lists, such as `gpu[01-16,20],login`, in the order written.

No library fits: python-hostlist is under the GPL, and ClusterShell sorts the names, reads `!`, `&`
and `@` as operators, and refuses ranges that Slurm takes, such as `n[01-100]`.
"""

import re
from collections.abc import Iterable
from itertools import groupby, product
from math import prod

from neartime.model.errors import InputError
from neartime.model.limits import MAX_NAME_LENGTH, MAX_NODES

_ENTRY = re.compile(r"(?:[^\s,\[\]]++|\[[^\[\]]*+\])++|([\[\]])")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_SPAN = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})?", re.DOTALL)


def expand_hosts(hostlist: str, room: int = MAX_NODES) -> list[str]:
    """The names in a host list. More than `room` of them are refused before they are made."""
    names: list[str] = []
    for entry in _ENTRY.finditer(hostlist):
        if entry[1]:
            raise InputError(f"{hostlist[:80]!r} has a stray {entry[1]!r}; expected as in n[1-4,9]")
        names += _expand_entry(entry[0], room - len(names))
    return names


def _expand_entry(entry: str, room: int) -> Iterable[str]:
    if "[" not in entry and room > 0:
        return [entry]
    too_many = InputError(f"{entry[:80]!r} makes more than the limit of {MAX_NODES:,} nodes")
    if entry.count(",") >= room:
        raise too_many
    pieces = _BRACKETS.split(entry, maxsplit=MAX_NAME_LENGTH)
    if len("".join(pieces[::2])) + len(pieces) // 2 > MAX_NAME_LENGTH:
        raise InputError(f"{entry[:80]!r}... is longer than the limit of {MAX_NAME_LENGTH}")
    spans = [[_span(text) for text in piece.split(",")] for piece in pieces[1::2]]
    if prod(sum(len(numbers) for numbers, _ in choice) for choice in spans) > room:
        raise too_many
    parts = [[piece] for piece in pieces]
    parts[1::2] = [
        [str(number).zfill(width) for numbers, width in choice for number in numbers]
        for choice in spans
    ]
    return map("".join, product(*parts))


def _span(text: str) -> tuple[range, int]:
    """The numbers in `08-11`, and the width to pad them to."""
    span = _SPAN.fullmatch(text)
    if not span or int(span[1]) > int(span[2] or span[1]):
        raise InputError(f"[{text[:80]}] is not a range; expected rising numbers, as in n[1-4,9]")
    return range(int(span[1]), int(span[2] or span[1]) + 1), len(span[1])


def fold_hosts(names: Iterable[str]) -> list[str]:
    """Host lists that expand to exactly these names, in this order."""
    folded: list[str] = []
    split = (match.groups() for name in names if (match := _NUMBERED.fullmatch(name)))
    for (prefix, numbered), group in groupby(split, lambda parts: (parts[0], bool(parts[1]))):
        numbers = [number or "" for _, number in group]
        if numbered and len(numbers) > 1:
            folded.append(f"{prefix}[{_fold_numbers(numbers)}]")
        else:
            folded += [prefix + number for number in numbers]
    return folded


def _fold_numbers(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)
