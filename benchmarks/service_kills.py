"""The service killed again and again under a stream of submissions.

`--kills N` changes the number of kills from 100.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.pages import publish
from tests.support.service_kills import kill_under_load


def main() -> None:
    kills = int(sys.argv[sys.argv.index("--kills") + 1]) if "--kills" in sys.argv else 100
    with tempfile.TemporaryDirectory() as folder:
        verdict = kill_under_load(Path(folder), kills, seed=1)
    publish(
        __file__,
        "Kills of the service",
        f"The service got SIGKILL {kills} times at random moments, some while it was starting, as"
        f" clients submitted and cancelled. Of {verdict.acknowledged:,} acknowledged jobs,"
        f" {verdict.interrupted:,} were unfinished at a kill. Jobs that were lost, made twice,"
        " ended twice, run again after succeeding or left with wrong output:"
        f" {len(verdict.faults)}.",
        *verdict.faults[:20],
    )
    sys.exit(1 if verdict.faults else 0)


if __name__ == "__main__":
    main()
