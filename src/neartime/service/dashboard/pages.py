"""The dashboard's HTML. All of it is made here, where the templates escape users' text."""

import hashlib
import time
from base64 import b64encode
from functools import cache
from importlib.resources import files
from itertools import groupby, islice
from typing import Any, Final

from fastapi import Response
from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup

from neartime.report.page.render import templates
from neartime.service.dashboard.targets import measure_targets
from neartime.service.errors import Refusal
from neartime.service.explaining import explain
from neartime.service.output import Cursor, Piece, read_output
from neartime.service.replies import PRIVATE
from neartime.service.service import Service

JOBS_SHOWN: Final = 25  # unfinished ones, and as many that have ended
NODES_SHOWN: Final = 400
JOBS_MEASURED: Final = 1_000
OUTPUT_SHOWN_BYTES: Final = 64 << 10
_OUTPUT_PAGES: Final = 20


def shell_page(status: int) -> Response:
    page, script_hash = _shell()
    policy = (
        f"default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'unsafe-inline';"
        " connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none';"
        " frame-ancestors 'none'"
    )
    return Response(page, status, PRIVATE | {"Content-Security-Policy": policy}, "text/html")


async def overview(service: Service) -> dict[str, str]:
    """By the id of the element that each part fills."""
    nodes = sorted(await service.nodes(), key=lambda node: node.rack)
    timeline = await service.history.timeline()
    latest = service.jobs.latest(JOBS_SHOWN)
    unfinished = [job.row for job in islice(service.active.values(), JOBS_SHOWN)]
    rows = {row.id: row for row in [*unfinished, *latest]}
    jobs = sorted(map(service.status, rows.values()), key=lambda job: (bool(job.ended), -job.id))
    racks = [(rack, list(own)) for rack, own in groupby(nodes[:NODES_SHOWN], lambda n: n.rack)]
    waiting = len(service.active)
    is_rehearsal = service.session.embedded and service.session.topology.rehearsal

    def render() -> dict[str, str]:
        targets = measure_targets(service.jobs.latest_with_targets(JOBS_MEASURED))
        parts = _parts()
        return {
            "tiles": parts.tiles(nodes, waiting, targets),
            "nodes": parts.nodes(racks, len(nodes) - NODES_SHOWN, is_rehearsal),
            "targets": parts.targets(targets, JOBS_MEASURED),
            "timeline": parts.recent(timeline),
            "jobs": parts.jobs(jobs, waiting, time.time()),
        }

    return await service.in_thread(render)


async def job_panel(service: Service, id: int, with_output: bool) -> dict[str, str]:
    job = service.status(service.find(id))
    text = (await explain(service, id))["text"]
    pieces: list[Piece] = []
    note = "Only its owner may read it."
    if with_output:
        try:
            pieces, note = await _first_output(service, id)
        except Refusal as refusal:
            note = f"{str(refusal).capitalize()}."
    blocks = [
        (f"{stage}/{task}", stream, _lines(b"".join(piece.data for piece in own)))
        for ((stage, task), stream), own in groupby(pieces, lambda p: (p.task, p.stream))
    ]
    return {"panel": await service.in_thread(_parts().panel, job, text.split("\n"), blocks, note)}


async def _first_output(service: Service, id: int) -> tuple[list[Piece], str]:
    pieces: list[Piece] = []
    cursor: Cursor | None = Cursor()
    for _ in range(_OUTPUT_PAGES):
        room = OUTPUT_SHOWN_BYTES - sum(len(piece.data) for piece in pieces)
        if cursor is not None and room > 0:
            more, cursor = await read_output(service, id, cursor, False, room)
            pieces += more
    if cursor is not None:
        return pieces, f"This is only the beginning. For all of it, run: neartime logs {id}"
    return pieces, "" if pieces else "Nothing has been printed."


def _lines(data: bytes) -> list[str]:
    text = data.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n")
    return text.expandtabs().split("\n")


@cache
def _templates() -> Environment:
    report = templates()
    assert report.loader is not None
    return report.overlay(loader=ChoiceLoader([PackageLoader(__package__, "."), report.loader]))


def _parts() -> Any:
    return _templates().get_template("parts.html").module


@cache
def _shell() -> tuple[str, str]:
    script = files(__package__).joinpath("dashboard.js").read_text(encoding="utf-8")
    page = _templates().get_template("shell.html").render(script=Markup(script))
    return page, b64encode(hashlib.sha256(script.encode()).digest()).decode()
