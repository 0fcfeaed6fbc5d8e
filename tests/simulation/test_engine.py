from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.core.heap import Entry, Heap
from neartime.model.levels import LOCAL, RACK, REMOTE
from neartime.model.runlog import CANCELLED, DONE, PAUSED, STRETCH, STRETCH_COLUMNS
from neartime.model.targets import Target, Terms
from neartime.model.topology import Node, Topology, flat_topology
from neartime.model.work import Input, JobSpec, StageSpec, TaskSpec
from neartime.policies.registry import load_policy
from neartime.simulation.engine import Engine

Row = namedtuple("Row", STRETCH_COLUMNS)
FIFO, DEFAULT = load_policy("fifo"), load_policy("neartime")
# Only `a` takes work, so a task's level follows from its holders.
ONE_WORKER = Topology(
    (Node("a", "r1"), Node("b", "r1", in_service=False), Node("c", "r2", in_service=False)),
    (1.0, 0.8, 0.5, 0.25),
)


def rows(log):
    return [Row(*row) for row in STRETCH.iter_unpack(log.stretches)]


def job(*tasks, **settings):
    return JobSpec("", (StageSpec("main", tasks),), **settings)


@pytest.mark.parametrize(
    ("inputs", "level", "seconds"),
    [
        ((), LOCAL, 2.0),
        ((Input(("a",)),), LOCAL, 2.0),
        ((Input(("b", "c")),), RACK, 2.5),
        ((Input(("c",)),), REMOTE, 8.0),
        ((Input(("a",), 300), Input(("c",), 100)), REMOTE, 0.75 * 2 + 0.25 * 8),
    ],
)
def test_time_follows_the_true_speeds_and_the_excess_is_fetching(inputs, level, seconds):
    engine = Engine(ONE_WORKER, FIFO, guess=(1.0, 1.0, 1.0, 1.0))
    (row,) = rows(engine.run([job(TaskSpec(2.0, inputs), at=1.0)]))
    assert (row.level, row.start) == (level, 1.0)
    assert (row.end - row.start, row.fetch) == pytest.approx((seconds, seconds - 2.0))


def test_a_paused_task_keeps_its_work():
    urgent = job(TaskSpec(1.0), at=4.0, terms=Terms("", (Target(2.0),)))
    log = Engine(flat_topology(1), DEFAULT).run([job(TaskSpec(10.0)), urgent])
    assert [(row.job, row.outcome, row.start, row.end) for row in rows(log)] == [
        (0, PAUSED, 0, 4),
        (1, DONE, 4, 5),
        (0, DONE, 5, 11),
    ]


def test_cancelling_frees_the_slot_at_once():
    engine = Engine(flat_topology(1), FIFO)
    long = engine.submit(job(TaskSpec(100.0), TaskSpec(100.0)))
    engine.at(3.0, lambda engine: engine.cancel(long))
    log = engine.run([job(TaskSpec(1.0), at=1.0)])
    assert [(row.outcome, row.end) for row in rows(log)] == [(CANCELLED, 3), (DONE, 4)]


def test_a_node_that_slows_down_slows_the_task_that_it_runs():
    engine = Engine(flat_topology(1), FIFO)
    engine.at(1.0, lambda engine: engine.slow_down("w1", 3.0))
    log = engine.run([job(TaskSpec(2.0), TaskSpec(1.0))])
    assert [row.end for row in rows(log)] == [4, 7]


def test_an_output_draws_the_next_stage_to_its_node():
    first = StageSpec("first", [TaskSpec(1.0, (Input(("w7",)),), output_size=100)])
    second = StageSpec("second", [TaskSpec(1.0)], after=("first",))
    log = Engine(flat_topology(20), DEFAULT).run([JobSpec("", (first, second))])
    assert list(log.workers) == ["w7"]
    assert [row.end for row in rows(log)] == [1, 2]


def test_feeding_stops_when_the_backlog_passes_its_limit():
    engine = Engine(flat_topology(1), FIFO)
    engine.feed((job(TaskSpec(2.0), at=float(n)) for n in range(1000)), max_backlog=10)
    assert engine.overloaded
    assert engine.log.job_count < 25


def test_slotted_service_is_geometric_at_every_level():
    works = np.random.default_rng(0).geometric(0.5, 4000)
    remote = (Input(("c",)),)
    log = Engine(ONE_WORKER, FIFO, tick=1.0).run(
        [job(*(TaskSpec(float(w), remote) for w in works))]
    )
    ticks = np.array([row.end - row.start for row in rows(log)])
    success = 0.5 * 0.25
    assert np.all(ticks == ticks.round())
    assert (ticks == 1).mean() == pytest.approx(success, abs=0.02)
    assert ticks.mean() == pytest.approx(1 / success, rel=0.05)
    assert ticks.var() == pytest.approx((1 - success) / success**2, rel=0.15)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.booleans())))
def test_the_heap_yields_what_is_left_by_key_and_then_in_order(items):
    heap, entries = Heap(), [Entry() for _ in items]
    for entry, (key, _) in zip(entries, items, strict=True):
        heap.add(entry, float(key))
    for entry, (_, removed) in zip(entries, items, strict=True):
        if removed:
            heap.remove(entry)
    for key, index in sorted((key, n) for n, (key, removed) in enumerate(items) if not removed):
        assert heap.next == key
        assert heap.take() is entries[index]
    assert heap.next == float("inf")
