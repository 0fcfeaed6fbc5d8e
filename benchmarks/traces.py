"""Short and long jobs on the Yahoo and Google traces, beside the time with no waiting at all."""

import math
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.pages import publish, table
from neartime.model.columns import Columns
from neartime.simulation.loading import load_source
from tests.support.places import SHARED

FOLDER = SHARED / "traces" / "eagle"
LOAD = 0.8
# The middle of three seeds of Pigeon's own simulator on the Yahoo trace, with each master given
# only its own group's reserved workers.
AUTHORS = (27.3, 79.85, 233.0, 1300.0)
COLUMNS = ("Scheduler", "Short p50", "Short p90", "Short p99", "Long p50")


class Trace(NamedTuple):
    name: str
    path: Path
    cutoff: float
    workers: int | None  # None: as many as it loads to LOAD


YAHOO = Trace("Yahoo", FOLDER / "YH1_sub.tr", 90.5811, 4000)
GOOGLE = Trace("Google", FOLDER / "GOOG_subtrace.tr", 1129.532, None)


class Replay:
    def __init__(self, trace):
        settings = {"trace": trace.path, "cutoff": trace.cutoff}
        jobs = list(load_source(**settings).jobs(None, 0))
        works = [[task.work for task in job.stages[0].tasks] for job in jobs]
        self.is_short = np.array([job.terms.job_class == "short" for job in jobs])
        self.bound = self._figures(np.array([max(each) for each in works]))
        # Google's first few jobs come 17 hours before the rest, which would hide most of its load.
        early = len(jobs) // 100
        busy = sum(map(sum, works[early:])) / (jobs[-1].at - jobs[early].at)
        self.workers = trace.workers or round(busy / LOAD / 100) * 100
        self.load = busy / self.workers
        self.target = f"p99 < {math.ceil(2 * self.bound[2])}s"
        self.source = load_source(
            **settings, workers=self.workers, targets=[f"short={self.target}"]
        )

    def run(self, policy):
        log = self.source.run(policy).log
        jobs = np.concatenate([rows for _, rows in Columns(log).jobs()])
        return self._figures(jobs["end"] - jobs["arrived"])

    def _figures(self, times):
        short, long = times[self.is_short], times[~self.is_short]
        return np.array([*np.percentile(short, [50, 90, 99]), np.median(long)])


def section(trace):
    replay = Replay(trace)
    rows = {"No waiting: the bound": replay.bound}
    if trace is YAHOO:
        rows["Pigeon, its authors' simulator"] = np.array(AUTHORS)
    for policy in ("pigeon", "mslo", "neartime"):
        rows[f"`{policy}`"] = replay.run(policy)
    ours, pigeon = rows["`neartime`"], rows["`pigeon`"]
    findings = (
        f"The default's short p99 is {ours[2] / replay.bound[2]:.2f}× the bound, and `pigeon`'s"
        f" {pigeon[2] / replay.bound[2]:.2f}×. The default's long median is"
        f" {ours[3] / pigeon[3]:.2f}× `pigeon`'s."
    )
    if trace is YAHOO:
        gap = np.abs(pigeon / AUTHORS - 1).max()
        findings += f" Our `pigeon` differs from its authors' simulator by at most {gap:.1%}."
    return "\n\n".join(
        [
            f"## {trace.name}",
            f"`{trace.path.name}` on {replay.workers:,} workers, which it loads to"
            f" {replay.load:.2f}. The cutoff is {trace.cutoff} s, and short jobs have the target"
            f" `{replay.target}`.",
            table(COLUMNS, [[name, *(f"{x:,.1f}" for x in row)] for name, row in rows.items()]),
            findings,
        ]
    )


def main():
    if not (YAHOO.path.exists() and GOOGLE.path.exists()):
        sys.exit(f"This benchmark needs {YAHOO.path.name} and {GOOGLE.path.name} in {FOLDER}.")
    method = (
        "Job completion in simulated seconds, from one seed. A job is short if its"
        " mean task time is at most the cutoff. Every policy is told that mean, and no task's own"
        " time. Short jobs have a p99 target of twice the bound, and long jobs have none. `mslo`"
        " and the default pause tasks, which costs nothing in a simulation; Pigeon does not pause."
        " Load is work over the span of the arrivals, leaving out the first 1% of jobs."
        "\n\nThe traces are Yahoo's and Google's, in the format of the Hawk and Eagle simulators"
        " (Delgado et al.), as sliced in `traces/input` of `meghanat/megha_simulator`. The row for"
        " Pigeon's own simulator is a reference figure that this benchmark does not rerun. It has"
        " one fault mended: as published, each master also gets earlier groups' reserved workers."
    )
    publish(
        __file__, "Short and long jobs on public traces", method, *map(section, (YAHOO, GOOGLE))
    )


if __name__ == "__main__":
    main()
