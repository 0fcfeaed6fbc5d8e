"""The service: submissions a second, the time of `submit`, a large store, and idling."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import psutil

import neartime
from benchmarks.pages import publish, table
from neartime.store.database import Database
from neartime.store.folder import StateFolder
from tests.support.service import Served

CLIENTS = 20
LOAD_SECONDS = 20
IDLE_SECONDS = 20
STORED = (1_000, 100_000)


def median_seconds(action: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def succeed(served: Served, *arguments: str) -> None:
    served.run(*arguments).check_returncode()


def submit_for_a_while(served: Served) -> list[float]:
    seconds = []
    deadline = time.monotonic() + LOAD_SECONDS
    with neartime.connect(state=served.state) as client:
        while (began := time.monotonic()) < deadline:
            client.submit(["true"], folder=served.folder)
            seconds.append(time.monotonic() - began)
    return seconds


def under_load(folder: Path) -> list[list[str]]:
    with Served(folder) as served:
        (folder / "jobs.toml").write_text('[[job]]\ncommand = ["true"]\n')
        command = median_seconds(lambda: succeed(served, "submit", "--", "true"), 15)
        file = median_seconds(lambda: succeed(served, "submit", "jobs.toml"), 15)
        python = median_seconds(lambda: subprocess.run([sys.executable, "-c", ""], check=True), 15)

        began = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            waits = [s for own in pool.map(submit_for_a_while, [served] * CLIENTS) for s in own]
        acknowledged = time.monotonic() - began
        while served.client.jobs(1, unfinished=True):
            time.sleep(0.2)
        finished = time.monotonic() - began
        assert all(job.state == "done" for job in served.client.jobs(None))

        process = psutil.Process(served.process.pid)
        family = [process, *process.children(recursive=True)]
        before = sum(sum(each.cpu_times()[:2]) for each in family)
        time.sleep(IDLE_SECONDS)
        idle = (sum(sum(each.cpu_times()[:2]) for each in family) - before) / IDLE_SECONDS
    percentiles = statistics.quantiles(waits, n=100)
    return [
        [f"Submissions acknowledged, {CLIENTS} clients", f"{len(waits) / acknowledged:.0f}/s"],
        ["Wait for each, p50 and p99", f"{percentiles[49]:.3f} s, {percentiles[98]:.3f} s"],
        ["Those jobs run to their end", f"{len(waits) / finished:.0f}/s"],
        ["`neartime submit -- true`", f"{command:.3f} s"],
        ["`neartime submit jobs.toml`", f"{file:.3f} s"],
        ["`python -c ''`, for comparison", f"{python:.3f} s"],
        ["Idle afterwards, share of a core", f"{idle:.2%}"],
    ]


def fill(served: Served, jobs: int) -> None:
    """Run a job with a target and one without, and copy their records."""
    with served:
        for target in (None, "p99 < 2s"):
            served.client.wait(served.submit("echo", "hello", target=target))
    with closing(Database(StateFolder(served.state))) as database:
        database.change(
            "WITH RECURSIVE numbers(n) AS (SELECT 3 UNION SELECT n + 1 FROM numbers WHERE n < ?)"
            " INSERT INTO jobs SELECT n, name, owner, 'key-' || n, digest, job_class, targets,"
            " stages, submitted, starts, state, ended, ending, printed, recipe"
            " FROM numbers JOIN jobs ON id = 1 + n % 2",
            [jobs],
        )
        database.change(
            "INSERT INTO tasks SELECT id, position, stage, task, tasks.state, cause, node, attempt,"
            " reasons, stdout, stderr FROM jobs JOIN tasks ON job = 1 WHERE id > 2"
        ).result()


def with_stored(folder: Path, jobs: int) -> dict[str, float]:
    served = Served(folder)
    fill(served, jobs)
    starts = []
    for _ in range(5):
        starts.append(median_seconds(lambda: served.start().client.jobs(1), 1))
        served.stop()
    with served:
        assert served.client.jobs(1)[0].id == jobs
        headers = {"Authorization": f"Bearer {served.token}"}
        web = httpx.Client(base_url=served.url, headers=headers, trust_env=False)
        return {
            "Start-up, to the first reply": statistics.median(starts),
            "`neartime jobs`": median_seconds(lambda: succeed(served, "jobs"), 15),
            "The dashboard": median_seconds(lambda: web.get("/dashboard").raise_for_status(), 100),
        }


def in_new_folder(measure: Callable[..., object], *arguments: object):
    with tempfile.TemporaryDirectory() as folder:
        return measure(Path(folder), *arguments)


def main() -> None:
    load = in_new_folder(under_load)
    few, many = (in_new_folder(with_stored, jobs) for jobs in STORED)
    publish(
        __file__,
        "The service",
        f"Each client submits `true` as a job of its own for {LOAD_SECONDS} s, and waits for the"
        " acknowledgement, which comes after the disk has the job. The clients are threads of one"
        " Python process on the same machine, and the jobs run meanwhile. Times are medians.",
        table(["Measure", "Result"], load),
        "## A large store",
        "The stored jobs are copies of two that ran, one of them with a target.",
        table(
            ["Measure", *(f"{jobs:,} jobs" for jobs in STORED), "Ratio"],
            [
                [
                    name,
                    f"{few[name]:.3f} s",
                    f"{many[name]:.3f} s",
                    f"{many[name] / few[name]:.2f}×",
                ]
                for name in few
            ],
        ),
    )


if __name__ == "__main__":
    main()
