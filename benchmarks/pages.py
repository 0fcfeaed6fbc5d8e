"""Turns a benchmark's figures into its page of the manual."""

import os
import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from neartime.cli.main import version

PAGES = Path(__file__).parent.parent / "docs" / "benchmarks"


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
        (PAGES / f"{name.replace('_', '-')}.md").write_text(page, encoding="utf-8")
