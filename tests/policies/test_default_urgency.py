import pytest

from neartime.model.targets import Terms, parse_targets
from neartime.model.topology import Node
from neartime.model.work import JobSpec
from tests.support.playground import engine_on, job, nodes, of, play, rows_of, slot_seconds, stage

URGENT = Terms(targets=parse_targets("p99 < 2s"))


def test_each_step_of_an_urgent_chain_starts_at_once_beside_bulk_work():
    steps = (
        stage("one", 1, 0.1),
        stage("two", 1, 0.1, after=["one"]),
        stage("three", 1, 0.1, after=["two"]),
    )
    rows = play(nodes(2, 2), [job("bulk", 200, 1.0), JobSpec("chain", steps, 3.05, URGENT)])

    assert [row.start for row in of(rows, "chain")] == pytest.approx([3.05, 3.15, 3.25])
    assert slot_seconds(of(rows, "bulk"), 3.05, 3.35) == pytest.approx(3 * 0.3)


def test_every_start_is_the_most_urgent_task_waiting_when_a_node_joins():
    engine = engine_on(nodes(1))
    engine.at(0.5, lambda engine: engine.add_worker(Node("n2")))
    first = job("first", 1, 1.0, pausable=False)
    waiting = [
        job("bulk", 3, 0.2, at=0.1),
        job("soon", 3, 0.2, at=0.2, target="60s"),
        job("now", 3, 0.2, at=0.3, target="10s"),
    ]
    rows = sorted(rows_of(engine.run([first, *waiting])), key=lambda row: row.start)

    assert [row.job for row in rows[1:]] == ["now"] * 3 + ["soon"] * 3 + ["bulk"] * 3
    assert {row.worker for row in rows[1:]} == {"n1", "n2"}


def test_a_paused_task_resumes_on_its_worker_with_its_work_intact():
    rows = play(nodes(2), [job("bulk", 2, 5.0), job("urgent", 1, 0.5, at=1.0, target="2s")])

    (urgent,) = of(rows, "urgent")
    paused, resumed = [row for row in of(rows, "bulk") if row.worker == urgent.worker]
    assert (urgent.start, urgent.end) == (1.0, 1.5)
    assert (paused.outcome, paused.end) == ("paused", 1.0)
    assert (resumed.task, resumed.start, resumed.end) == (paused.task, 1.5, 5.5)


def test_the_task_with_the_most_slack_is_the_one_paused():
    jobs = [
        job("tight", 1, 5.0, target="10s"),
        job("loose", 1, 5.0, target="100s"),
        job("urgent", 1, 0.1, at=1.0, target="1s"),
    ]
    rows = play(nodes(1, 2), jobs)

    assert [row.job for row in rows if row.outcome == "paused"] == ["loose"]


def test_a_job_that_opts_out_is_never_paused():
    jobs = [job("bulk", 1, 5.0, pausable=False), job("urgent", 1, 0.1, at=1.0, target="1s")]
    rows = play(nodes(1), jobs)

    assert [(row.job, row.start) for row in rows] == [("bulk", 0.0), ("urgent", 5.0)]


@pytest.mark.parametrize("cause", ["declared", "measured"])
def test_nothing_starts_on_top_of_a_paused_task_when_memory_is_short(cause):
    engine = engine_on(nodes(1, memory=10))
    engine.core.cluster.by_name["n1"].short_of_memory = cause == "measured"
    memory = 6 if cause == "declared" else 0
    jobs = [
        job("bulk", 1, 5.0, memory=memory),
        job("urgent", 1, 0.1, at=1.0, target="1s", memory=memory),
    ]

    assert [row.start for row in rows_of(engine.run(jobs), "urgent")] == [5.0]


def test_time_spent_paused_is_not_learned_as_task_time():
    engine = engine_on(nodes(1))
    engine.run([job("bulk", 1, 2.0), job("urgent", 1, 3.0, at=1.0, target="9s")])

    assert engine.core.estimates.kind("bulk").seconds == pytest.approx(2.0)


@pytest.mark.parametrize("bulk_at", [0.0, 5.0])
@pytest.mark.parametrize("bulk_seconds", [0.02, 30.0])
def test_best_effort_keeps_a_small_share_under_endless_urgent_load(bulk_at, bulk_seconds):
    terms = Terms("hot", parse_targets("p99 < 2s"), overload="keep")
    urgent = [job("hot", 1, 0.25, at=0.01 + tick / 10, terms=terms) for tick in range(2000)]
    bulk = job("bulk", round(60 / bulk_seconds), bulk_seconds, at=bulk_at)
    rows = play(nodes(1, 2), [bulk, *urgent], checked=False)

    assert 0.01 < slot_seconds(of(rows, "bulk"), 20, 200) / (2 * 180) < 0.06


def test_a_task_that_outlasts_its_target_lets_the_paused_one_run_in_case_it_holds_a_lock():
    rows = play(nodes(1), [job("holder", 1, 5.0), job("blocked", 1, 60.0, at=1.0, target="2s")])

    assert of(rows, "holder")[-1].end == pytest.approx(15.0)


def test_a_reserve_keeps_slots_free_for_its_class():
    terms = Terms("hot", parse_targets("1s"), reserve=1)
    jobs = [job("bulk", 30, 1.0, pausable=False), job("hot", 1, 0.1, at=2.5, terms=terms)]
    rows = play(nodes(2, 2), jobs, reserves={"hot": 1})

    assert of(rows, "hot")[0].start == 2.5
    assert max(row.end for row in of(rows, "bulk")) == pytest.approx(10.0)
