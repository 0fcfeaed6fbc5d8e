"""`neartime serve`: the scheduler as a long-lived service."""

from __future__ import annotations

import signal
import tempfile
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from neartime.cli.cluster_options import cluster_options
from neartime.cli.service_options import state_option
from neartime.cli.signals import on_signals
from neartime.model.errors import InputError
from neartime.model.units import parse_duration, parse_size
from neartime.store.folder import Address, StateFolder

DEFAULT_PORT = 8642
_SIGNAL_SECONDS = 0.25  # a signal that another thread catches is handled only when this one wakes


def _written(parse: Callable[[str], float]) -> Callable[[Any, Any, str], float]:
    def read(_: click.Context, option: click.Parameter, text: str) -> float:
        try:
            return parse(text)
        except InputError as error:
            raise click.BadParameter(str(error)) from None

    return read


@click.command(context_settings={"show_default": True})
@state_option
@click.option("--host", default="127.0.0.1", help="Beyond loopback, TLS is required.")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, help="0: a free one.")
@click.option("--tls-cert", type=Path, metavar="FILE", help="Serve HTTPS with this certificate.")
@click.option("--tls-key", type=Path, metavar="FILE", help="Its key, unless the one file has both.")
@cluster_options
@click.option(
    "--keep", default="30d", metavar="TIME", callback=_written(parse_duration),
    help="Forget a job so long after its end.",
)  # fmt: skip
@click.option(
    "--keep-jobs", default=200_000, metavar="N", type=click.IntRange(0, 10**9),
    help="Remember at most so many ended jobs.",
)  # fmt: skip
@click.option(
    "--keep-output", default="10GiB", metavar="SIZE", callback=_written(parse_size),
    help="Keep at most so much of what they printed.",
)  # fmt: skip
@click.option("--salvage", is_flag=True, help="Mend a damaged state, keep the original, and exit.")
def serve(
    state: Path | None,
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    cluster: tuple[Path, ...],
    dask: str | None,
    slots: int | None,
    policy: str | None,
    keep: float,
    keep_jobs: int,
    keep_output: int,
    salvage: bool,
) -> None:
    """Run the scheduler as a shared service, with an HTTP API and a dashboard.

    Tasks run as the user who runs this command, whoever submits them. To share it, give it an
    account of its own.

    Ctrl-C or SIGTERM stops it, and unfinished jobs go on when it is started again.
    """
    folder = StateFolder(state)
    if salvage:
        _salvage(folder)
        return
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")

    from neartime.formats.config.load import load_config
    from neartime.store.database import open_state

    config = load_config(cluster)
    with ExitStack() as stack:
        database = stack.enter_context(open_state(folder))

        # Imported only now, so that a mistake is told without waiting for Dask to load.
        from neartime.live.session import Session
        from neartime.service.events import log_event, structured_logs
        from neartime.service.server import Tls, listen, local_url, serving
        from neartime.service.service import Service
        from neartime.store.pruning import Keep
        from neartime.store.tokens import Tokens

        stack.enter_context(on_signals(signal.default_int_handler))
        tls = Tls(tls_cert.absolute(), tls_key) if tls_cert else None
        listener = stack.enter_context(listen(host, port, tls))
        url = local_url(listener, tls)
        tokens = Tokens(database)
        viewer = tokens.establish()
        tempfile.tempdir = str(folder.scratch)  # so that the next start clears what a crash leaves
        stack.enter_context(structured_logs())
        session = Session(config.topology, policy, dask, slots, config.reserves)
        stack.enter_context(session)
        service = Service(session, database, config.classes, Keep(keep, keep_jobs, keep_output))

        def stop(*_: object) -> None:
            service.is_stopping = True

        stack.enter_context(on_signals(stop))
        server = stack.enter_context(serving(service, tokens, listener, tls))
        folder.announce(Address(url, tls and str(tls.certificate)))
        click.echo(f"Serving at {url}\nDashboard: {url}/#token={viewer}")
        log_event("serving", url=url, state=str(folder.path), notes=config.notes)
        endings: list[Future[Any]] = [server, service.failure]
        while not service.is_stopping and not wait(endings, _SIGNAL_SECONDS, FIRST_COMPLETED).done:
            pass
        log_event("stopping", unfinished_jobs=len(service.active))
    if service.failure.done():
        failure = service.failure.result()
        raise click.ClickException(f"{failure}\nUnfinished jobs go on when it is started again.")


def _salvage(folder: StateFolder) -> None:
    from neartime.report.words import count
    from neartime.store.salvage import salvage

    try:
        original, rows, incomplete = salvage(folder)
    except OSError as error:
        raise InputError(f"can't salvage the state in {folder.path}: {error}") from None
    click.echo(f"Salvaged {count(rows['jobs'], 'job')} and {count(rows['tasks'], 'task')}.")
    losses = {
        "jobs": "Some jobs are lost.",
        "tasks": "Some tasks' records are lost; those of unfinished jobs will run again.",
        "tokens": "Some colleagues' tokens may be lost; see `neartime token list`.",
        "learned": "Some learned times are lost, and will be learned again.",
        "drained": "Nodes that were drained may take work again.",
    }
    click.echo("\n".join(losses[table] for table in incomplete) or "No record was unreadable.")
    click.echo(f"The original is kept in {original}. The service can be started now.")
