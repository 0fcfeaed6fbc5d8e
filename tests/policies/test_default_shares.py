from collections import Counter

import pytest

from neartime.model.targets import Terms
from neartime.model.topology import Node
from tests.support.playground import engine_on, job, nodes, of, play, rows_of, slot_seconds


def test_a_small_job_gets_half_the_slots_from_a_big_one():
    rows = play(nodes(2, 2), [job("big", 400, 0.5), job("small", 8, 0.5, at=2.1)])

    assert max(row.end for row in of(rows, "small")) == pytest.approx(4.5)


def test_backlogged_jobs_get_equal_slot_time_whatever_their_task_length():
    lengths = {"short": 0.2, "middle": 0.5, "long": 1.0}
    jobs = [job(name, round(100 / seconds), seconds) for name, seconds in lengths.items()]
    rows = play(nodes(3, 2), jobs)

    for name in lengths:
        assert slot_seconds(of(rows, name), 0, 30) / 180 == pytest.approx(1 / 3, abs=0.05)


def test_a_small_job_is_not_stuck_behind_many_big_ones():
    big = [job(f"big{number}", 40, 1.0) for number in range(100)]
    rows = play(nodes(4, 4), [*big, job("small", 2, 1.0, at=10.5)], checked=False)

    assert max(row.end for row in of(rows, "small")) < 30


def test_owners_share_by_weight_however_many_jobs_they_send():
    many = [job("many", 100, 1.0, terms=Terms(owner="ann")) for _ in range(5)]
    one = job("one", 500, 1.0, terms=Terms(owner="bob", share=3.0))
    rows = play(nodes(2, 4), [*many, one])

    assert slot_seconds(of(rows, "one"), 5, 45) / (8 * 40) == pytest.approx(0.75, abs=0.05)


def test_sharing_does_not_cost_locality():
    cluster = nodes(4)
    jobs = [job(f"on-{node.name}", 50, 1.0, on=[node.name]) for node in cluster]
    rows = play(cluster, jobs)

    assert sum(row.level == "local" for row in rows) / len(rows) > 0.9


def test_a_node_that_joins_is_shared_fairly_from_its_first_tasks():
    engine = engine_on(nodes(1))
    engine.at(0.5, lambda engine: engine.add_worker(Node("new", slots=11)))
    jobs = [
        job("first", 50, 9.0, terms=Terms(owner="ann")),
        job("second", 50, 9.0, terms=Terms(owner="bob", share=2.0)),
    ]
    started = Counter(row.job for row in rows_of(engine.run(jobs)) if row.start < 1)

    assert started == {"first": 4, "second": 8}
