"""Turns a benchmark's figures into its page of the manual."""

import os
import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import overview
from neartime.cli.main import version

PAGES = overview.DOCS / "benchmarks"

_ratios = []


def compare(interface: str, case: str, peer: str, ratio: float) -> float:
    """Note the peer's time over Neartime's for the overview, and return it."""
    _ratios.append({"interface": interface, "case": case, "peer": peer, "ratio": round(ratio, 4)})
    return ratio


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell) for cell in line) + " |" for line in lines)


def publish(module_file: str, title: str, *sections: str) -> None:
    """Print the page. With `--publish` on the command line, also write it into the manual."""
    name = Path(module_file).stem
    origin = (
        f"Made by `python -m benchmarks.{name} --publish` with Neartime {version()} and Python"
        f" {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores."
    )
    page = "\n\n".join([f"# {title}", *(section.strip() for section in sections), origin]) + "\n"
    print(page)
    if "--publish" in sys.argv:
        file = f"{name.replace('_', '-')}.md"
        (PAGES / file).write_text(page, encoding="utf-8")
        if _ratios:
            _write_overview(overview.record(file, _ratios))


def _write_overview(ratios: list[dict]) -> None:
    overview.plot(ratios)
    rows = [
        (r["interface"], f"[{r['case']}]({r['page']})", r["peer"], overview.shown(r["ratio"]))
        for r in ratios
    ]
    sections = [
        "# Beside the peers",
        "The peer's time over Neartime's, so above 1 Neartime is faster. Each case links to its"
        " method and its times. Publishing any of those pages rewrites this one.",
        "![The ratios of the table, as bars on a logarithmic scale](../images/benchmarks.svg)",
        table(("Interface", "Case", "Peer", "Ratio"), rows),
    ]
    (PAGES / "overview.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
