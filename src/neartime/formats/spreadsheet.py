"""CSV in which users' names stay text when a spreadsheet opens it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final, TextIO

Cell = str | float | bool | None

# The four signs that start a formula, and their full-width forms.
_FORMULA: Final = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\r\n]")
# Some spreadsheets also split at semicolons or tabs.
_NEEDS_QUOTES: Final = re.compile(r'[",;\t\r\n]')


def text_cell(text: str) -> str:
    """A name as a CSV field, behind an apostrophe if it would otherwise be a formula."""
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def open_csv(path: Path | str) -> TextIO:
    return Path(path).open("w", encoding="utf-8", errors="backslashreplace", newline="")


def write_csv(path: Path | str, rows: Iterable[Sequence[Cell]]) -> None:
    with open_csv(path) as file:
        file.writelines(",".join(map(_cell, row)) + "\n" for row in rows)


def _cell(value: Cell) -> str:
    if isinstance(value, str):
        return text_cell(value)
    return "" if value is None else str(value).lower()
