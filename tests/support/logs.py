"""Run logs written by hand."""

from neartime.model.reasons import Verdict
from neartime.model.runlog import DONE, UNFINISHED, RunLog
from neartime.model.targets import Terms, parse_targets


def terms(job_class="", *targets):
    return Terms(job_class, parse_targets(targets))


def add_job(log, arrived, end, terms=Terms(), outcome=DONE, name="", verdict=Verdict()):  # noqa: B008
    job = log.add_job(name, terms, arrived)
    if outcome != UNFINISHED:
        log.end_job(job, verdict, outcome, end)
    return job


def add_stretch(log, job, start, end, outcome=DONE, **fields):
    usual = {"stage": "main", "task": 0, "worker": "w1", "level": 0, "arrived": start, "fetch": 0}
    log.add_stretch(job, outcome=outcome, start=start, end=end, **usual | fields)


def log_of(latencies, terms=Terms(), log=None, gap=1.0, **job):  # noqa: B008
    """One-task jobs that arrive `gap` seconds apart and start at once."""
    log = log or RunLog()
    for seconds in latencies:
        arrived = log.job_count * gap
        number = add_job(log, arrived, arrived + seconds, terms, **job)
        add_stretch(log, number, arrived, arrived + seconds, job.get("outcome", DONE))
    return log
