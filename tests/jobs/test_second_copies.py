from collections import Counter

import pytest
from msgspec.structs import replace

from neartime.model.runlog import DONE, FAILED
from neartime.model.work import JobSpec
from tests.support.desk import Desk, step
from tests.support.playground import engine_on, job, nodes, rows_of, stage


def with_a_slow_node(spec, count=8):
    engine = engine_on(nodes(count))
    engine.slow_down("n1", 30)
    run = engine.submit(spec)
    return run, rows_of(engine.run([]))


@pytest.mark.parametrize("target", ["15s", None])
def test_a_repeatable_task_on_a_slow_node_gets_a_copy_and_one_result_is_kept(target):
    run, rows = with_a_slow_node(job("scan", 40, 1.0, target=target, repeatable=True))

    assert run.end < 15
    assert Counter(row.task for row in rows if row.outcome == "done") == Counter(range(40))
    assert [row.outcome for row in rows if row.worker == "n1"] == ["cancelled"]
    assert len(rows) == 41


def test_other_tasks_get_no_copy_and_still_no_backlog_forms_there():
    run, rows = with_a_slow_node(job("scan", 40, 1.0, target="15s"))

    assert len(rows) == 40 and run.end == 30
    assert sum(row.worker == "n1" for row in rows) == 1


def test_a_slow_task_that_does_not_threaten_the_target_is_left_alone():
    _, rows = with_a_slow_node(job("scan", 40, 1.0, target="60s", repeatable=True))

    assert len(rows) == 40


def test_with_nowhere_else_to_run_the_first_copy_finishes():
    run, rows = with_a_slow_node(job("one", 1, 1.0, target="9s", repeatable=True, known=True), 1)

    assert run.outcome == DONE and [row.outcome for row in rows] == ["done"]


@pytest.mark.parametrize("recovers", ["n1", "n2"])
def test_a_copy_that_must_avoid_the_free_node_does_not_block_the_copy_behind_it(recovers):
    engine = engine_on(nodes(2))
    engine.slow_down("n1", 1000)
    engine.slow_down("n2", 1000)
    # Both lag, so each copy waits for the other's node. Then one of the nodes recovers.
    run = engine.submit(job("scan", 2, 1.0, target="20s", repeatable=True, known=True))
    engine.at(50.0, lambda engine: engine.slow_down(recovers, 1))
    engine.finish()

    assert run.end < 55


def test_time_spent_paused_is_not_lagging():
    engine = engine_on(nodes(2))
    bulk = job("bulk", 1, 1.0, repeatable=True, known=True)

    rows = rows_of(engine.run([bulk, job("urgent", 2, 5.0, at=0.5, target="6s")]), "bulk")

    assert [row.outcome for row in rows] == ["paused", "done"]


def copied_task():
    desk = Desk()
    desk.take(step("a", repeatable=True, estimate=1))
    desk.ledger.running(0.0, desk.out[0], "slow")
    desk.ledger.advance(desk.ledger.next_wake())
    return desk, *desk.out


def test_copies_that_finish_together_leave_one_success():
    desk, first, second = copied_task()
    assert second.avoid == "slow"

    desk.end(second)
    desk.end(first)

    assert desk.cancelled == [first]
    assert [row.outcome for row in rows_of(desk.ledger.log)] == ["done", "cancelled"]


def test_a_failed_copy_does_not_fail_the_task():
    desk, first, second = copied_task()

    desk.end(second, FAILED)
    desk.end(first)

    assert desk.settled == {"a/0": "done"}


def test_a_job_survives_the_node_that_held_its_first_outputs():
    first = stage("map", 4, 1.0)
    first = replace(first, tasks=[replace(task, output_size=100) for task in first.tasks])
    engine = engine_on(nodes(2))
    run = engine.submit(JobSpec("j", (first, stage("reduce", 6, 4.0, after=["map"]))))
    engine.at(3.0, lambda engine: engine.remove_worker("n1"))

    rows = rows_of(engine.run([]))

    assert run.outcome == DONE
    assert sum(row.stage == "map" and row.start > 3 for row in rows) == 2
