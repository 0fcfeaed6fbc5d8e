from collections import Counter

import pytest

from neartime.model.levels import ZONE
from neartime.model.targets import Terms
from neartime.model.topology import Node
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec
from tests.support.playground import engine_on, job, nodes, of, play, rows_of


def remote_costs(slowdown):
    return (1.0, 1 / slowdown, 1 / slowdown, 1 / slowdown)


def two_zones():
    return [Node(f"{zone}{n}", f"{zone}/rack{n % 2}") for zone in "ab" for n in range(4)]


def makespan(rows):
    return max(row.end for row in rows)


def test_other_nodes_help_when_distance_is_cheap():
    rows = play(nodes(4), [job("scan", 40, 1.0, on=["n1"])], speeds=remote_costs(2))

    assert {row.worker for row in rows} == {"n1", "n2", "n3", "n4"}
    assert makespan(rows) <= 17


@pytest.mark.parametrize("seconds", [0.01, 1.0, 100.0])
def test_tasks_wait_for_the_holder_when_distance_is_dear(seconds):
    rows = play(nodes(4), [job("scan", 40, seconds, on=["n1"])], speeds=remote_costs(50))

    assert {row.level for row in rows} == {"local"}


def test_a_cost_that_was_guessed_too_low_is_paid_once_per_node():
    rows = play(
        nodes(4), [job("scan", 100, 1.0, on=["n1"])], speeds=remote_costs(50), guess=remote_costs(2)
    )

    assert sum(row.level == "remote" for row in rows) <= 6


def test_a_rack_mate_wins_over_a_busy_holder_and_a_remote_node():
    cluster = [Node("far", "rack2"), Node("holder", "rack1"), Node("mate", "rack1")]
    jobs = [job("busy", 1, 30.0, on=["holder"]), job("read", 1, 1.0, at=1.0, on=["holder"])]
    (row,) = of(play(cluster, jobs, speeds=(1.0, 1 / 2, 1 / 9, 1 / 9)), "read")

    assert (row.worker, row.level) == ("mate", "rack")
    assert row.start < 3


def test_work_spills_to_another_zone_only_where_that_helps():
    speeds = (1.0, 0.9, 0.7, 0.25)
    few = play(two_zones(), [job("few", 4, 1.0, on=["a0", "a1"])], speeds=speeds)
    many = play(two_zones(), [job("many", 40, 1.0, on=["a0", "a1"])], speeds=speeds)
    confined = job("many", 40, 1.0, on=["a0", "a1"], terms=Terms(max_level=ZONE))
    kept = play(two_zones(), [confined], speeds=speeds)

    assert {row.worker[0] for row in few} == {row.worker[0] for row in kept} == {"a"}
    assert {row.worker[0] for row in many} == {"a", "b"}
    assert makespan(many) < makespan(kept)


def test_a_copy_counts_as_a_replica_for_tasks_that_are_waiting():
    engine = engine_on(nodes(2), speeds=remote_costs(100))
    tasks = [TaskSpec(1.0, (Input(("n1",), name="hot"),))] * 20
    engine.at(0.5, lambda engine: engine.core.add_copy(0.5, "hot", "n2"))
    rows = rows_of(engine.run([JobSpec("read", (StageSpec("read", tasks),))]))

    assert Counter((row.worker, row.level) for row in rows) == {
        ("n1", "local"): 10,
        ("n2", "local"): 10,
    }


def test_a_task_with_several_inputs_runs_where_most_of_its_bytes_are():
    inputs = (Input(("n1",), 10), Input(("n2",), 1000), Input(("n3",), 10))
    rows = play(nodes(3), [JobSpec("join", (StageSpec("join", [TaskSpec(1.0, inputs)]),))])

    assert [row.worker for row in rows] == ["n2"]


def test_a_large_shared_reference_does_not_draw_every_task_to_its_holder():
    reference = Input(("n1",), 3000, "reference")
    tasks = [TaskSpec(1.0, (Input((f"n{1 + n % 4}",), 1000), reference)) for n in range(40)]
    rows = play(nodes(4), [JobSpec("align", (StageSpec("align", tasks, Needs()),))])

    assert sum(row.worker == f"n{1 + row.task % 4}" for row in rows) >= 30


def test_slowdowns_are_learned_for_each_kind_of_task():
    engine = engine_on(nodes(4), speeds=remote_costs(4), guess=remote_costs(2))
    engine.run([job("scan", 400, 1.0, on=["n1"])])

    assert engine.core.estimates.kind("scan").slowdowns[3] == pytest.approx(4, rel=0.05)
    assert engine.core.estimates.kind("other").slowdowns[3] == 2


def test_every_idle_node_helps_once_the_holder_has_stalled():
    jobs = [
        job("stuck", 1, 1000.0, on=["n1"]),
        job("scan", 5, 1.0, at=0.5, on=["n1"], kind="stuck", estimate=1.0),
    ]
    rows = of(play(nodes(6), jobs, speeds=remote_costs(10)), "scan")

    assert len({row.worker for row in rows}) == 5
    assert makespan(rows) < 40


def test_a_short_queue_at_a_holder_that_is_getting_on_is_left_to_it():
    rows = play(nodes(4), [job("scan", 16, 1.0, on=["n1"])], speeds=remote_costs(10))

    assert makespan(rows) <= 16


def test_a_short_task_is_not_as_patient_as_the_long_ones_around_it():
    jobs = [
        job("long", 1, 3600.0, on=["n1"], known=True),
        job("short", 1, 0.01, at=1.0, on=["n1"], known=True),
    ]
    (row,) = of(play(nodes(2), jobs), "short")

    assert row.start < 1.1


def two_racks():
    return [Node(f"{rack}{number}", rack) for rack in "ab" for number in range(3)]


def reads_of_one_file(count):
    task = TaskSpec(1.0, (Input(("a0",), name="hot"),))
    return JobSpec("scan", (StageSpec("scan", [task] * count, Needs(estimate=1.0)),))


def test_a_file_comes_into_a_rack_once():
    rows = play(two_racks(), [reads_of_one_file(120)], speeds=(1.0, 0.8, 0.25, 0.25))

    assert Counter(row.level for row in rows) == {"remote": 1, "rack": 4, "local": 115}


def test_a_task_says_that_it_waits_for_the_copy():
    engine = engine_on(two_racks(), speeds=(1.0, 0.8, 0.25, 0.25))
    engine.submit(reads_of_one_file(400))
    engine.run_until(0.0)
    *_, waiting = engine.core.waiting.values()

    assert engine.core.why_waiting(waiting).code == "copy-coming"


def test_a_stalled_fetch_does_not_keep_its_rack_waiting_for_ever():
    engine = engine_on(two_racks(), speeds=(1.0, 0.8, 0.25, 0.25))
    for number in range(3):
        engine.slow_down(f"b{number}", 1000)
    rows = rows_of(engine.run([reads_of_one_file(400)]))

    assert sorted(row.start for row in rows if row.level == "remote")[:2] == [0, 16]


def test_the_end_of_a_batch_stays_near_when_that_is_sooner():
    jobs = [job("own", 12, 1.0, on=["b0", "b1", "b2"]), job("far", 18, 1.0, on=["a0"])]
    rows = play(two_racks(), jobs, speeds=(1.0, 0.8, 0.25, 0.25))

    assert makespan(rows) == 7.5 and "remote" not in {row.level for row in rows}
