"""A job's recipe: all that it takes to plan the very same tasks again, in a form that lasts."""

import json
import zlib
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, to_builtins

from neartime.formats.config.jobs import JobRequest, JobTable
from neartime.live.commands.expand import plan_again
from neartime.live.commands.job import Nodes
from neartime.live.commands.plan import JobPlan
from neartime.live.commands.shelf import Listing
from neartime.live.session import Session
from neartime.model.errors import InputError
from neartime.model.targets import Terms
from neartime.store.jobs import JobRow


class _Recipe(Struct):
    table: dict[str, Any]
    terms: Terms
    folder: str
    listing: Listing
    force: bool


def stored_form(
    plan: JobPlan, force: bool, key: str | None, digest: str, now: float
) -> tuple[JobRow, bytes]:
    name, table, terms, folder = plan.request
    row = JobRow(
        0, name, terms.owner, key, digest, terms.job_class, terms.targets, plan.sizes, now,
        now + table.at,
    )  # fmt: skip
    recipe = _Recipe(table.to_data(), terms, str(folder), plan.listing, force)
    # The standard library's JSON can spell file names that are not valid Unicode.
    return row, zlib.compress(json.dumps(to_builtins(recipe)).encode(), 1)


def replan(row: JobRow, stored: bytes, session: Session) -> tuple[JobPlan, bool]:
    """The plan, and whether it was forced. Blocks, and raises `InputError`."""
    try:
        recipe = convert(json.loads(zlib.decompress(stored)), _Recipe)
    except (zlib.error, ValueError) as error:
        raise InputError(f"its stored description is damaged ({error})") from None
    table = JobTable.from_data(recipe.table)
    request = JobRequest(row.name, table, recipe.terms, Path(recipe.folder))
    plan = plan_again(request, recipe.listing, Nodes(session), list(session.nodes.values()))
    if plan.sizes != row.stages:
        raise InputError("it no longer works out to the same tasks")
    return plan, recipe.force
