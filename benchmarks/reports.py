"""How long the summary, the runs table and the report take, beside pandas on the same rows."""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.pages import compare, publish, table
from neartime.formats.runs_table import HEADER, write_runs
from neartime.model.columns import CHUNK_ROWS, JOB_ROW, STRETCH_ROW
from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import OUTCOME_NAMES, PAUSED, RunLog
from neartime.model.targets import Terms, parse_targets
from neartime.model.topology import Node
from neartime.model.units import format_duration, format_size
from neartime.report.page.render import write_page
from neartime.report.summary import summarize

NODES = [Node(f"w{number}", f"rack{number // 40}") for number in range(5000)]
CLASSES = [Terms("web", parse_targets("p99 < 2s")), Terms("etl", parse_targets("60s")), Terms()]
FIRST_SUMMARY = """
import time
from neartime.model.runlog import RunLog
from neartime.model.targets import Terms
log = RunLog()
log.add_stretch(log.add_job("", Terms(), 0), "main", 0, "w1", 0, 0, 0, 0, 1, 0)
start = time.perf_counter()
import numpy
middle = time.perf_counter()
from neartime.report.summary import summarize
str(summarize(log))
print(time.perf_counter() - start, middle - start)
"""


def make_log(size):
    """One-task jobs in three classes, of which one misses its target."""
    random = np.random.default_rng(1)
    log = RunLog()
    log.job_count = size
    log.stages = {"main": 0}
    log.terms = {terms: index for index, terms in enumerate(CLASSES)}
    log.workers = {node.name: index for index, node in enumerate(NODES[:size])}
    for first in range(0, size, CHUNK_ROWS):
        numbers = np.arange(first, min(first + CHUNK_ROWS, size))
        count = len(numbers)
        jobs, rows = np.zeros(count, JOB_ROW), np.zeros(count, STRETCH_ROW)
        jobs["terms"], jobs["in_lane"] = numbers % len(CLASSES), True
        rows["job"], rows["worker"], rows["slots"] = numbers, numbers % len(NODES), 1
        rows["level"] = random.choice(len(LEVEL_NAMES), count, p=[0.85, 0.1, 0, 0.05])
        rows["outcome"][::100] = PAUSED
        jobs["arrived"] = rows["arrived"] = numbers / 4000
        rows["start"] = rows["arrived"] + random.exponential(0.1, count)
        jobs["end"] = rows["end"] = rows["start"] + random.exponential(1, count)
        log.jobs += jobs.tobytes()
        log.stretches += rows.tobytes()
    return log


def best_time(action, *arguments):
    times = []
    while len(times) < 3 and sum(times) < 3:
        start = time.perf_counter()
        action(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def pandas_summary(log):
    import pandas as pd

    jobs = pd.DataFrame(np.frombuffer(log.jobs, JOB_ROW))
    by_class = (jobs["end"] - jobs["arrived"]).groupby(jobs["terms"])
    levels = pd.Series(np.frombuffer(log.stretches, STRETCH_ROW)["level"])
    return by_class.mean(), by_class.quantile([0.5, 0.99]), levels.value_counts(normalize=True)


def pandas_table(log):
    import pandas as pd

    frame = pd.DataFrame(np.frombuffer(log.stretches, STRETCH_ROW))
    frame["class"] = np.frombuffer(log.jobs, JOB_ROW)["terms"][frame["job"]]
    frame["job"] = "j" + (frame["job"] + 1).astype(str)
    for column, names in {
        "stage": log.stages,
        "class": [terms.job_class for terms in log.terms],
        "worker": log.workers,
        "level": LEVEL_NAMES,
        "outcome": OUTCOME_NAMES,
    }.items():
        frame[column] = pd.Categorical.from_codes(frame[column], list(names))
    return frame[HEADER.strip().split(",")].round(6)


def arrow_runs(path, log):
    import pyarrow as pa
    from pyarrow import csv

    csv.write_csv(pa.Table.from_pandas(pandas_table(log), preserve_index=False), path)


PEERS = {
    "Summary": "pandas: only means, percentiles and locality",
    "Runs table": "pyarrow `write_csv`",
}


def timings(size, folder):
    log, runs, page = make_log(size), folder / "runs.csv", folder / "report.html"
    summary = summarize(log, nodes=NODES)
    seconds = {
        "Summary": best_time(lambda: summarize(log, nodes=NODES)),
        "pandas: only means, percentiles and locality": best_time(pandas_summary, log),
        "Runs table": best_time(write_runs, runs, log),
        "pandas `to_csv`": best_time(lambda: pandas_table(log).to_csv(runs, index=False)),
        "pyarrow `write_csv`": best_time(arrow_runs, runs, log),
        "Report, from the summary": best_time(write_page, page, [summary]),
    }
    for ours, peer in PEERS.items():
        compare("reports", f"{ours.lower()}, {size:,} tasks", peer, seconds[peer] / seconds[ours])
    cells = {name: format_duration(value) for name, value in seconds.items()}
    return cells | {"Size of the report": format_size(page.stat().st_size)}


def ten_million():
    log = make_log(10_000_000)
    start = time.perf_counter()
    summarize(log, nodes=NODES)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return (
        f"A log of ten million jobs and as many stretches takes"
        f" {(len(log.jobs) + len(log.stretches)) / 1e6:.0f} MB. Summarising it takes"
        f" {format_duration(seconds)}, and the whole process peaks at {peak / 1e6:.0f} MB."
    )


def first_summary():
    command = [sys.executable, "-c", FIRST_SUMMARY]
    whole, numpy = min(
        tuple(map(float, subprocess.check_output(command).split())) for _ in range(5)
    )
    return (
        f"In a new process, the summary of one task is printed after {format_duration(whole)},"
        f" imports included. NumPy's import is {format_duration(numpy)} of that, which a live run"
        " has paid already, because Dask imports it."
    )


def main():
    # In a process of its own, and first, so that the peak is its own.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        largest = pool.submit(ten_million).result()
    with tempfile.TemporaryDirectory() as folder:
        small, large = (timings(size, Path(folder)) for size in (1000, 1_000_000))
    publish(
        __file__,
        "Speed of summaries, runs tables and reports",
        "The logs are synthetic: one-task jobs in three classes on 5,000 workers, with one target"
        " missed. The summary also finds where that class's time went, and prepares the heat map"
        " and the timeline, which the pandas row does not. Each time is the best of up to three.",
        table(["", "1,000 tasks", "1,000,000 tasks"], [(k, small[k], large[k]) for k in small]),
        largest,
        first_summary(),
    )


if __name__ == "__main__":
    main()
