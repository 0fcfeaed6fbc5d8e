"""The `neartime` command."""

import atexit
import errno
import gc
import os
import sys
from importlib.machinery import ExtensionFileLoader
from importlib.util import find_spec

import click

from neartime import __version__
from neartime.cli.exits import BAD_INPUT, INTERRUPTED, PIPE_CLOSED
from neartime.cli.parsing import LazyGroup
from neartime.model.errors import InputError

# Name -> the module that defines a click command of that name, and its line in the help.
COMMANDS = {
    "run": ("run", "Run real work and wait for it."),
    "show": ("show", "Print what was understood from a cluster file."),
    "simulate": ("simulate", "Simulate policies on a scenario or a trace."),
    "plan": ("plan", "Work out capacity, task budgets or cluster size."),
    "serve": ("serve", "Run the scheduler as a shared service."),
    "submit": ("client", "Send a job to the service."),
    "jobs": ("client", "List the service's jobs."),
    "wait": ("client", "Wait for jobs to end."),
    "logs": ("client", "Print a job's output."),
    "cancel": ("client", "Cancel jobs."),
    "explain": ("client", "Say why a job's tasks wait, or ran where they did."),
    "drain": ("client", "Stop giving work to a node."),
    "token": ("token", "Manage who may use the service."),
    "node": ("node", "Answer JSON scheduling messages on standard input."),
}


class _Main(LazyGroup):
    """Turns what ends any command into its exit code."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            try:
                return super().invoke(ctx)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except InputError as error:
            click.echo(f"neartime: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ENOSPC):
                raise
            # What is still buffered would fail again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if error.errno == errno.EPIPE:
                ctx.exit(PIPE_CLOSED)
            raise click.ClickException(f"can't write: {error.strerror}") from None


def version() -> str:
    core = find_spec("neartime.core.scheduler")
    compiled = core is not None and isinstance(core.loader, ExtensionFileLoader)
    return f"{__version__} ({'compiled' if compiled else 'interpreted'} core)"


@click.group(cls=_Main, table=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(version(), message="neartime %(version)s")
def main() -> None:
    """Run jobs near their data and on time."""
    # Collecting garbage while libraries load, and again at exit, took a third of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # NumPy's threads would only spin here. Tasks are given a setting of their own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
