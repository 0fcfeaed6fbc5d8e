"""Small hand-made clusters and jobs, played through the simulator with every invariant checked."""

from collections import namedtuple

from neartime.core.invariants import check_core
from neartime.model.levels import LEVEL_NAMES
from neartime.model.runlog import OUTCOME_NAMES, STRETCH, STRETCH_COLUMNS
from neartime.model.targets import Terms, parse_targets
from neartime.model.topology import DEFAULT_SPEEDS, Node, Topology
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec
from neartime.policies.registry import load_policy
from neartime.simulation.engine import Engine

Row = namedtuple("Row", STRETCH_COLUMNS)


def nodes(count, slots=1, **settings):
    return [Node(f"n{number}", slots=slots, **settings) for number in range(1, count + 1)]


def stage(name, count, seconds, on=(), after=(), known=False, **needs):
    inputs = (Input(tuple(on)),) if on else ()
    needs = Needs(**{"kind": name, "estimate": seconds if known else 0.0, **needs})
    return StageSpec(name, [TaskSpec(seconds, inputs)] * count, needs, tuple(after))


def job(name, count, seconds, at=0.0, target=None, terms=None, **settings):
    terms = terms or Terms(targets=parse_targets(target))
    return JobSpec(name, (stage(name, count, seconds, **settings),), at, terms)


def engine_on(cluster, policy="neartime", speeds=DEFAULT_SPEEDS, checked=True, **settings):
    check = (lambda engine: check_core(engine.core)) if checked else None
    return Engine(Topology(tuple(cluster), speeds), load_policy(policy), check=check, **settings)


def rows_of(log, job_name=None):
    stages, workers = list(log.stages), list(log.workers)
    rows = []
    for values in STRETCH.iter_unpack(log.stretches):
        cells = dict(zip(STRETCH_COLUMNS, values, strict=True))
        cells["job"] = log.job_name(cells["job"])
        cells["stage"] = stages[cells["stage"]]
        cells["worker"] = workers[cells["worker"]]
        cells["level"] = LEVEL_NAMES[cells["level"]]
        cells["outcome"] = OUTCOME_NAMES[cells["outcome"]]
        rows.append(Row(**cells))
    return [row for row in rows if job_name in (None, row.job)]


def play(cluster, jobs, **settings):
    """The runs table of the jobs, each run to its end."""
    engine = engine_on(cluster, **settings)
    log = engine.run(sorted(jobs, key=lambda spec: spec.at))
    assert not engine.open_jobs
    return rows_of(log)


def of(rows, job_name):
    return [row for row in rows if row.job == job_name]


def slot_seconds(rows, since=0.0, until=float("inf")):
    return sum(max(0.0, min(row.end, until) - max(row.start, since)) for row in rows)
