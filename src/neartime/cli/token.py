"""`neartime token`: who may use the service. It works whether or not the service is running."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from neartime.cli.answers import json_option
from neartime.cli.service_options import state_option
from neartime.model.errors import InputError
from neartime.store.folder import StateFolder

if TYPE_CHECKING:
    from neartime.store.tokens import Tokens


@click.group()
def token() -> None:
    """Manage who may use the service.

    Whoever has a token can run any command as the service's user.
    """


@token.command()
@click.argument("name")
@click.option("--share", default=1.0, help="Their weight when slots are short. The owner's is 1.")
@state_option
@json_option
def add(name: str, share: float, state: Path | None, as_json: bool) -> None:
    """Make a colleague's token and print it. It can't be shown again."""
    with _tokens(state, may_create=True) as tokens:
        secret = tokens.add(name, share)
    click.echo(json.dumps({"name": name, "share": share, "token": secret}) if as_json else secret)


@token.command("list")
@state_option
@json_option
def list_tokens(state: Path | None, as_json: bool) -> None:
    """List the colleagues who have tokens."""
    with _tokens(state) as tokens:
        users = tokens.colleagues()
    if as_json:
        click.echo(json.dumps({"tokens": [{"name": u.name, "share": u.share} for u in users]}))
    for user in () if as_json else users:
        click.echo(f"{user.name}\tshare {user.share:g}")


@token.command()
@click.argument("name")
@state_option
def remove(name: str, state: Path | None) -> None:
    """Withdraw a colleague's token at once. Their jobs go on."""
    with _tokens(state) as tokens:
        tokens.remove(name)


@contextmanager
def _tokens(state: Path | None, may_create: bool = False) -> Iterator[Tokens]:
    from neartime.store.database import Database
    from neartime.store.tokens import Tokens

    folder = StateFolder(state)
    exists = os.path.exists(folder.database)  # noqa: PTH110 (it says no where Path would raise)
    if not exists and not may_create:
        raise InputError(f"there is no state in {folder.path}; name the service's with --state")
    with nullcontext() if exists else folder.held(), closing(Database(folder)) as database:
        yield Tokens(database)
