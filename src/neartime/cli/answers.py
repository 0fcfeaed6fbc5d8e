"""How the planners print what they found."""

from collections.abc import Iterable

import click


def print_answer(answer: object, lines: Iterable[str], as_json: bool) -> None:
    import msgspec

    from neartime.report.words import printable

    for line in [msgspec.json.encode(answer).decode()] if as_json else map(printable, lines):
        click.echo(line)
