"""The service: submissions a second, the time of `submit`, a large store, and idling."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import httpx
import psutil

import neartime
from benchmarks import hyperqueue_peer
from benchmarks.pages import compare, publish, table
from neartime.store.database import Database
from neartime.store.folder import StateFolder
from tests.support.service import Served

CLIENTS = 20
LOAD_SECONDS = 20
IDLE_SECONDS = 20
STORED = (1_000, 100_000)
SEPARATE_JOBS = (10, 2_000)
HYPERQUEUE = f"""
for count in (1, *{SEPARATE_JOBS}):
    began = time.perf_counter()
    for _ in range(count):
        job = Job()
        job.program(["echo"], stdout=ends, stderr=None)
        client.submit(job)
    reader.read(count)
    print("seconds", time.perf_counter() - began)
"""


def median_seconds(action: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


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

        process = psutil.Process(served.process.pid)
        others, used = os.getloadavg()[0], cpu_seconds([process])
        began = time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            waits = [s for own in pool.map(submit_for_a_while, [served] * CLIENTS) for s in own]
        acknowledged = time.monotonic() - began
        while served.client.jobs(1, unfinished=True):
            time.sleep(0.2)
        finished, used = time.monotonic() - began, cpu_seconds([process]) - used
        assert all(job.state == "done" for job in served.client.jobs(None))

        family = [process, *process.children(recursive=True)]
        before = cpu_seconds(family)
        time.sleep(IDLE_SECONDS)
        idle = (cpu_seconds(family) - before) / IDLE_SECONDS
    percentiles = statistics.quantiles(waits, n=100)
    return [
        [f"Submissions acknowledged, {CLIENTS} clients", f"{len(waits) / acknowledged:.0f}/s"],
        ["Wait for each, p50 and p99", f"{percentiles[49]:.3f} s, {percentiles[98]:.3f} s"],
        ["Those jobs run to their end", f"{len(waits) / finished:.0f}/s"],
        ["The service's CPU time for each, to its end", f"{used / len(waits) * 1e3:.1f} ms"],
        ["`neartime submit -- true`", f"{command:.3f} s"],
        ["`neartime submit jobs.toml`", f"{file:.3f} s"],
        ["`python -c ''`, for comparison", f"{python:.3f} s"],
        ["Idle afterwards, share of a core", f"{idle:.2%}"],
        ["The machine's load average beforehand", f"{others:.1f}"],
    ]


def separate_jobs(served: Served, count: int) -> None:
    jobs = [served.client.submit(["echo"], folder=served.folder) for _ in range(count)]
    for job in jobs:
        assert served.client.wait(job).state == "done"


def beside_hyperqueue(folder: Path) -> list[str]:
    if not hyperqueue_peer.can_run():
        return []
    with Served(folder) as served:
        separate_jobs(served, 1)
        ours = [median_seconds(partial(separate_jobs, served, n), 1) for n in SEPARATE_JOBS]
    lines = subprocess.check_output(hyperqueue_peer.command(HYPERQUEUE), text=True).splitlines()
    _, *theirs = (float(line.split()[1]) for line in lines if line.startswith("seconds"))
    rows = [
        [f"{count:,}", f"{own:.3f} s", f"{peer:.3f} s",
         f"{compare('serve', f'{count:,} jobs', 'HyperQueue', peer / own):.2f}×"]
        for count, own, peer in zip(SEPARATE_JOBS, ours, theirs, strict=True)
    ]  # fmt: skip
    return [
        "## Beside HyperQueue",
        "One Python client submits `echo` as so many separate jobs to a running server, and then"
        " waits for them. Neartime syncs each job to the disk before it answers, and keeps its"
        " output. HyperQueue runs with no journal, and keeps no output.",
        table(["Jobs", "Neartime", "HyperQueue", "HyperQueue ÷ Neartime"], rows),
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


def in_turn(services: list[Served], action: Callable[[Served], object], times: int) -> list[float]:
    """Each one's median. They take turns, so that the machine's moods touch all alike."""
    rounds = [[median_seconds(partial(action, each), 1) for each in services] for _ in range(times)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def restart(served: Served) -> None:
    served.kill()
    served.start().client.jobs(1)


def with_stored(folder: Path) -> dict[str, list[float]]:
    with ExitStack() as stack:
        services = []
        for jobs in STORED:
            (folder / str(jobs)).mkdir()
            served = Served(folder / str(jobs))
            fill(served, jobs)
            services.append(stack.enter_context(served))
            assert served.client.jobs(1)[0].id == jobs
        web = stack.enter_context(httpx.Client(trust_env=False))

        def dashboard(served: Served) -> None:
            headers = {"Authorization": f"Bearer {served.token}"}
            web.get(f"{served.url}/dashboard", headers=headers).raise_for_status()

        return {
            "Restart, to the first reply": in_turn(services, restart, 5),
            "`neartime jobs`": in_turn(services, lambda served: succeed(served, "jobs"), 15),
            "The dashboard": in_turn(services, dashboard, 50),
        }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        load, stored = under_load(Path(folder)), with_stored(Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        peer = beside_hyperqueue(Path(folder))
    publish(
        __file__,
        "The service",
        f"Each client submits `true` as a job of its own for {LOAD_SECONDS} s, and waits for the"
        " acknowledgement, which comes after the disk has the job. The clients are threads of one"
        " Python process on the same machine, and the jobs run meanwhile. Times are medians.",
        table(["Measure", "Result"], load),
        *peer,
        "## A large store",
        "The stored jobs are copies of two that ran, one of them with a target.",
        table(
            ["Measure", *(f"{jobs:,} jobs" for jobs in STORED), "Ratio"],
            [
                [name, f"{few:.3f} s", f"{many:.3f} s", f"{many / few:.2f}×"]
                for name, (few, many) in stored.items()
            ],
        ),
    )


if __name__ == "__main__":
    main()
