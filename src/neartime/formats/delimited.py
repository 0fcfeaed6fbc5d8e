"""Rows of a CSV file, as spreadsheets and scripts write them."""

import csv
from collections.abc import Iterator
from itertools import islice

from neartime.formats.source import Source, numbered_lines


def _delimiter_of(head: str) -> str:
    """The commonest of comma, semicolon and tab in the first lines."""
    lines = [line for _, line in islice(numbered_lines(head), 20)]
    return max(",;\t", key="".join(lines).count)


def is_total(first_cell: str) -> bool:
    """Whether a row is the sum that a spreadsheet puts under the data."""
    return first_cell.lower() in ("total", "sum")


def read_rows(source: Source) -> Iterator[tuple[int, list[str]]]:
    """The rows that aren't empty, each with its line number. A cell doesn't span lines."""
    delimiter = _delimiter_of(source.head)
    for number, block in source.blocks():
        rows = csv.reader(block.split("\n"), delimiter=delimiter, skipinitialspace=True)
        try:
            for index, row in enumerate(rows):
                if rows.line_num != index + 1:
                    raise source.error(number + index, "a quote is not closed on its line")
                cells = list(map(str.strip, row))
                if any(cells):
                    yield number + index, cells
        except csv.Error as error:
            raise source.error(number + rows.line_num - 1, f"not valid CSV: {error}") from None
