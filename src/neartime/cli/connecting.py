"""What the service's client commands share: how they find it, and what they complete."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from neartime.cli.answers import json_option
from neartime.cli.parsing import stacked
from neartime.cli.service_options import state_option
from neartime.model.errors import InputError
from neartime.service.client import Client, connect

_TOKEN_FILE_BYTES = 4096
_options = stacked(
    state_option,
    click.option("--url", metavar="URL", help="The service's address. By default $NEARTIME_URL."),
    click.option(
        "--token-file",
        type=Path,
        metavar="FILE",
        help="Read the token here. By default $NEARTIME_TOKEN, or the owner's from the state.",
    ),
    click.option("--ca-file", type=Path, metavar="FILE", help="Trust this certificate for HTTPS."),
    json_option,
)


def client_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags. The command gets `service` and `as_json`."""

    @wraps(command)
    def with_service(*arguments: Any, **options: Any) -> Any:
        with _connect(options) as service:
            return command(*arguments, service=service, **options)

    return _options(with_service)


def complete_job(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    def items(service: Client) -> dict[str, str]:
        return {str(job.id): f"{job.name!r}, {job.state}" for job in service.jobs()}

    return _complete(context, start, items)


def complete_node(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    return _complete(context, start, lambda service: {n.name: n.rack for n in service.nodes()})


def _complete(
    context: click.Context, start: str, items: Callable[[Client], dict[str, str]]
) -> list[CompletionItem]:
    try:
        with _connect(dict(context.params)) as service:
            found = items(service)
    except InputError:
        return []
    return [CompletionItem(k, help=help) for k, help in found.items() if k.startswith(start)]


def _connect(options: dict[str, Any]) -> Client:
    """Takes its flags out of `options`."""
    url, state, file, ca_file = (options.pop(k) for k in ("url", "state", "token_file", "ca_file"))
    return connect(url, state=state, token=file and _read_token(file), ca_file=ca_file)


def _read_token(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            token = file.read(_TOKEN_FILE_BYTES).strip()
    except OSError as error:
        raise InputError(f"--token-file: can't read {str(path)!r}: {error.strerror}") from None
    if not token:
        raise InputError(f"--token-file: {str(path)!r} is empty")
    return token
