"""Urgent searches arriving on top of bulk compression, once under fifo and once under neartime.

The files are archives of Python's own standard library, spread over a rehearsal cluster.
"""

import json
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from neartime.model.units import format_duration, format_size

POLICIES = ("fifo", "neartime")
NODES = ("node-1", "node-2", "node-3", "node-4")
ARCHIVES = 16
ARCHIVE_BYTES = 1_500_000
WORDS = (
    "async", "await", "buffer", "class", "encoding", "except", "import", "lambda", "locale",
    "pickle", "raise", "return", "signal", "socket", "thread", "yield",
)  # fmt: skip
SECONDS_BETWEEN_SEARCHES = 0.25
TARGET = "p99 < 1s"

CLUSTER = f"""
[racks]
rack1 = ["node-[1-2]"]
rack2 = ["node-[3-4]"]

[nodes]
rehearsal = true
slots = 1
data = "data/{{node}}"

[bandwidth]
rack = "100MB/s"
remote = "20MB/s"

[class.bulk]

[class.search]
target = "{TARGET}"
"""
# The tasks are Python too, so that the demo needs nothing else. Some builds of it lack lzma.
PYTHON = (sys.executable, "-I", "-S", "-c")
PACKER = "lzma" if find_spec("_lzma") else "zlib"
COMPRESS = (
    f"import sys, {PACKER}; _, source, packed = sys.argv;"
    f"open(packed, 'wb').write({PACKER}.compress(open(source, 'rb').read()))"
)
SEARCH = "import sys; _, word, path = sys.argv; print(open(path, 'rb').read().count(word.encode()))"


def spread_library(folder: Path) -> int:
    """Pack the library's sources into archives, one holder each. Returns their bytes."""
    library = Path(sysconfig.get_path("stdlib"))
    sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    supply = cycle(sources)
    for number in range(ARCHIVES):
        path = folder / "data" / NODES[number % len(NODES)] / f"part-{number:02}.tar"
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, "w", dereference=True) as archive:
            while archive.offset < ARCHIVE_BYTES:
                source = next(supply)
                archive.add(source, str(source.relative_to(library)))
    return sum(path.stat().st_size for path in folder.rglob("*.tar"))


def jobs_file() -> Iterator[str]:
    yield CLUSTER
    yield f"""
[[job]]
name = "compress"
class = "bulk"
each = "*.tar"
outputs = {{ packed = "packed/{{/}}.{PACKER}" }}
command = {json.dumps([*PYTHON, COMPRESS, "{}", "{packed}"], ensure_ascii=False)}
"""
    for number, word in enumerate(WORDS, start=2):
        yield f"""
[[job]]
name = "search-{word}"
class = "search"
at = {number * SECONDS_BETWEEN_SEARCHES}
each = "part-0[0-3].tar"
command = {json.dumps([*PYTHON, SEARCH, word, "{}"], ensure_ascii=False)}
"""


def run(folder: Path, policy: str) -> tuple[dict[str, Any], list[bytes]]:
    """The summary, and everything that the tasks printed and wrote."""
    flags = ["--policy", policy, "--force", "--json", "--stdout", "counts.txt"]
    command = [sys.executable, "-m", "neartime", "run", "jobs.toml", *flags]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if ran.returncode:
        raise click.ClickException(f"the run under {policy} failed:\n{ran.stderr}")
    written = [folder / "counts.txt", *sorted((folder / "packed").iterdir())]
    return json.loads(ran.stdout)["results"][0], [path.read_bytes() for path in written]


def figures(summary: dict[str, Any]) -> dict[str, str | Text]:
    search, bulk = summary["classes"]["search"], summary["classes"]["bulk"]
    met = search["targets"][0]["met"]
    return {
        "Search, median": format_duration(search["p50"]),
        "Search, p99": format_duration(search["p99"]),
        f"Target {TARGET}": Text("met", "bold green") if met else Text("missed", "bold red"),
        "Compression, all files": format_duration(bulk["mean"]),
        "Tasks run beside their data": f"{summary['locality']['local']:.0%}",
        "Fetched from other nodes": format_size(sum(summary["fetched_bytes"].values())),
        "Pauses": str(summary["pauses"]),
    }


def side_by_side(summaries: dict[str, dict[str, Any]]) -> Table:
    table = Table("", box=box.SIMPLE_HEAD)
    columns = [figures(summary) for summary in summaries.values()]
    for policy in summaries:
        table.add_column(policy, justify="right", min_width=10)
    for label in columns[0]:
        table.add_row(label, *(column[label] for column in columns))
    return table


@click.command(help=__doc__)
@click.option("--svg", type=Path, metavar="FILE", help="Also save the result as a picture.")
def main(svg: Path | None) -> None:
    console = Console(record=True, highlight=False, width=76)
    with tempfile.TemporaryDirectory(prefix="neartime-demo-") as name:
        folder = Path(name)
        size = spread_library(folder)
        (folder / "jobs.toml").write_text("".join(jobs_file()), encoding="utf-8")
        console.print(
            f"[bold]Rehearsal cluster[/]: {len(NODES)} nodes in 2 racks, all on this machine,"
            " with real\nfiles and transfers over emulated links.\n"
            f"{format_size(size)} of Python's library is compressed while {len(WORDS)} searches"
            " arrive."
        )
        summaries, outputs = {}, {}
        for policy in POLICIES:
            click.echo(f"Running under {policy}...", err=True)
            summaries[policy], outputs[policy] = run(folder, policy)
    console.print(side_by_side(summaries))
    if outputs["fifo"] != outputs["neartime"]:
        raise click.ClickException("the two runs gave different outputs")
    console.print("Both runs gave the same outputs, byte for byte.")
    if svg:
        # Without its web fonts, the picture fetches nothing.
        picture = re.sub(
            r"\s*@font-face \{.*?\}", "", console.export_svg(title="make demo"), flags=re.S
        )
        svg.write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
