"""The flag that `serve`, `token` and the service's clients share."""

from pathlib import Path

import click

state_option = click.option(
    "--state",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The service's state folder. By default $NEARTIME_STATE, or ~/.local/state/neartime.",
)
