"""How the latest jobs fared against their targets, from their stored rows."""

import time

from neartime.model.runlog import OUTCOME_NAMES, RunLog
from neartime.model.targets import Terms
from neartime.report.summary import Summary, summarize
from neartime.store.jobs import JobRow


def measure_targets(jobs: list[JobRow]) -> Summary:
    """Jobs that their users cancelled say nothing of the scheduler, so they are left out."""
    log = RunLog()
    for job in jobs:
        if job.state != "cancelled":
            terms = Terms(job.job_class, job.targets)
            number = log.add_job("", terms, job.starts)
            if job.ended is not None:
                outcome = OUTCOME_NAMES.index(job.state)
                log.end_job(number, job.ending.verdict, outcome, job.ended)
    return summarize(log, now=time.time())
