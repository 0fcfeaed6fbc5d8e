"""Steer a cluster for its whole life: `dask scheduler --preload neartime.preload`."""

import click
from distributed import Scheduler

from neartime.formats.config.load import Config, load_config
from neartime.live.policy_text import PolicyText
from neartime.live.scheduler.plugin import NeartimePlugin
from neartime.model.errors import InputError
from neartime.policies.registry import DEFAULT_POLICY


def _read(context: click.Context, option: click.Parameter, value: str | None) -> object:
    # Dask only logs a preload's failure, but a bad option keeps it from starting.
    try:
        return load_config([value]) if option.name == "cluster" else PolicyText.read(value or "")
    except InputError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.option("--cluster", metavar="FILE", callback=_read, help="The nodes and classes.")
@click.option("--policy", metavar="NAME", default=DEFAULT_POLICY, callback=_read)
async def dask_setup(scheduler: Scheduler, cluster: Config, policy: PolicyText) -> None:
    await NeartimePlugin().preload(scheduler, policy, cluster)
