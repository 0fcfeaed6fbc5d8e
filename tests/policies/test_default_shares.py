from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


def ends(rows):
    return {row.job: row.end for row in sorted(rows, key=lambda row: row.end)}


def test_short_jobs_that_are_alike_end_one_by_one():
    burst = [job(f"j{number}", 8, 1.0, kind="scan") for number in range(5)]

    assert ends(play(nodes(2, 2), burst)) == {"j0": 2, "j1": 4, "j2": 6, "j3": 8, "j4": 10}


def test_short_jobs_together_take_no_more_than_their_shares():
    short = [job(f"j{number}", 24, 1.0, at=0.5, kind="scan") for number in range(3)]
    rows = play(nodes(2, 4), [job("big", 400, 1.0, kind="scan"), *short])

    assert slot_seconds(of(rows, "big"), 1, 5) == 8 / 4 * 4


@pytest.mark.parametrize("unlike", [{"kind": "other"}, {"terms": Terms(owner="bob")}])
def test_short_jobs_of_another_kind_or_owner_lend_no_turns(unlike):
    second = job("second", 8, 1.0, at=0.5, **{"kind": "scan"} | unlike)
    rows = play(nodes(2, 2), [job("first", 12, 1.0, kind="scan"), second])

    assert slot_seconds(of(rows, "second"), 1, 3) == 4


def test_a_task_says_to_which_job_it_lends_its_turns():
    engine = engine_on(nodes(2))
    for name in ("first", "second"):
        engine.submit(job(name, 4, 1.0, kind="scan"))

    why = engine.core.why_waiting(list(engine.core.waiting.values())[-1])

    assert why.code == "like-job" and "first" in why.text


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(2, 12), min_size=2, max_size=8))
def test_lending_turns_never_lengthens_the_mean_or_the_whole(sizes):
    def burst(kind):
        jobs = [job(f"j{n}", size, 1.0, kind=kind or f"k{n}") for n, size in enumerate(sizes)]
        return ends(play(nodes(2, 2), jobs))

    pooled, shared = burst("scan"), burst(None)

    assert sum(pooled.values()) <= sum(shared.values())
    assert max(pooled.values()) == max(shared.values())


def test_owners_that_have_gone_are_forgotten_and_one_that_stays_keeps_its_account():
    stays = job("stays", 1, 1e6, terms=Terms(owner="stays"))
    passing = [job("j", 1, 0.5, at=n, terms=Terms(owner=f"client-{n}")) for n in range(2_500)]
    engine = engine_on(nodes(2), checked=False)
    engine.feed([stays, *passing])

    assert len(engine.core.shares.owners) <= 1_000
    assert engine.core.shares.owners["stays"].held == 1
