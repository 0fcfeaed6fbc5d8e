"""Runs every benchmark, one at a time. Arguments, such as `--publish`, are passed to each."""

import subprocess
import sys
from pathlib import Path


def benchmarks():
    """A module is a benchmark if it publishes a page."""
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        if "from benchmarks.pages import" in path.read_text(encoding="utf-8"):
            yield path.stem


failed = [
    name
    for name in benchmarks()
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]).returncode
]
if failed:
    sys.exit(f"These did not finish: {', '.join(failed)}")
