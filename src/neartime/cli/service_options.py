"""The flags that `serve`, `token` and the service's clients share."""

from pathlib import Path

import click

state_option = click.option(
    "--state",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The service's state folder. By default $NEARTIME_STATE, or ~/.local/state/neartime.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
