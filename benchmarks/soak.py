"""A service under steady mixed load: its memory, open files, threads and disk must stay flat.

`--minutes N` changes the length from 20.
"""

import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.pages import publish, table
from tests.support.service import Served

KEEP = ("--keep-jobs", "500", "--keep-output", "4MiB")
ROUND_SECONDS = 2.0
# The most that the last quarter may exceed the second.
ALLOWED = {"Memory (MiB)": 3, "Open files": 3, "Threads": 3, "Disk (MiB)": 3, "Files on disk": 20}


def one_round(served: Served, web: httpx.Client, number: int) -> int:
    """A little of all that a service does. Returns the number of jobs."""
    stages = [
        {"name": "make", "count": 2, "command": ["head", "-c", "50000", "/dev/zero"]},
        {"name": "sum", "after": "make", "command": ["cksum", "{inputs}"]},
    ]
    doomed = served.submit("sleep", "60", count=3)
    jobs = [
        served.submit("sleep", "0.3", count=3, name=f"bulk-{number}", key=f"key-{number}"),
        served.submit("echo", "hello", count=4, target="p99 < 2s"),
        served.submit("true", target=f"{1000 + number}ms"),
        served.submit(stage=stages),
        served.submit("false", retries=1),
        served.submit(shell="echo {index} > {out}", outputs={"out": "out.txt"}, force=True),
        *(served.submit("echo", "again") for _ in range(3)),
    ]
    served.client.explain(doomed)
    served.client.cancel(doomed)
    for job in [doomed, *jobs]:
        served.client.output(job)
    for path in ("/metrics", "/dashboard", f"/dashboard/jobs/{jobs[3].id}"):
        web.get(path).raise_for_status()
    return len(jobs) + 1


def sample(served: Served) -> dict[str, float]:
    process = psutil.Process(served.process.pid)
    sizes = []
    for path in served.state.rglob("*"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    figures = [process.memory_info().rss / 2**20, process.num_fds(), process.num_threads()]
    return dict(zip(ALLOWED, [*figures, sum(sizes) / 2**20, len(sizes)], strict=True))


def main() -> None:
    minutes = float(sys.argv[sys.argv.index("--minutes") + 1]) if "--minutes" in sys.argv else 20
    quarters: list[list[dict[str, float]]] = [[], [], [], []]
    jobs = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Served(Path(folder), "--slots", "4", *KEEP) as served,
    ):
        web = httpx.Client(
            base_url=served.url, headers={"Authorization": f"Bearer {served.token}"}, timeout=60,
            trust_env=False,
        )  # fmt: skip
        began = time.monotonic()
        while (seconds := time.monotonic() - began) < minutes * 60:
            jobs += one_round(served, web, jobs)
            time.sleep(max(0.0, began + seconds + ROUND_SECONDS - time.monotonic()))
            quarters[int(seconds / (minutes * 15))].append(sample(served))
    medians = {
        name: [statistics.median(figures[name] for figures in quarter) for quarter in quarters]
        for name in ALLOWED
    }
    grown = [name for name, row in medians.items() if row[3] - row[1] > ALLOWED[name]]
    publish(
        __file__,
        "Soak of the service",
        f"One service ran {jobs:,} jobs in {minutes:g} minutes: stages, retries, cancellations,"
        " named outputs, large output, and ever new names, keys and targets. Their logs, the"
        f" metrics and the dashboard were read throughout. It ran with `{' '.join(KEEP)}`, so that"
        " pruning began in the first quarter. Each figure is the median over a quarter of the run.",
        table(
            ["", "First", "Second", "Third", "Last"],
            [[name, *(f"{value:.1f}" for value in row)] for name, row in medians.items()],
        ),
        f"Still growing: {', '.join(grown)}." if grown else "None kept growing.",
    )
    sys.exit(1 if grown else 0)


if __name__ == "__main__":
    main()
