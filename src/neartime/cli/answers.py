"""Printing an answer, as text or as JSON."""

from collections.abc import Iterable

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")


def print_answer(answer: object, lines: Iterable[str], as_json: bool) -> None:
    import msgspec

    from neartime.report.words import printable

    for line in [msgspec.json.encode(answer).decode()] if as_json else map(printable, lines):
        click.echo(line)
