import pytest

from neartime import InputError
from neartime.jobs.ledger import MAX_LOSSES, MAX_REMAKES
from neartime.model.reasons import Verdict
from neartime.model.runlog import CANCELLED, DONE, FAILED, LOST, REFUSED
from neartime.model.work import Input
from tests.support.desk import Desk, step


@pytest.fixture
def desk():
    return Desk()


def test_a_stage_waits_for_all_of_its_parents_and_reads_their_outputs(desk):
    job = desk.take(step("sum", after=["a", "b"]), step("a", 2), step("b"))
    desk.end("a/0")
    desk.end("b/0", on="n2")
    assert desk.names() == ["a/1"]

    desk.end("a/1")

    assert set(desk.find("sum/0").inputs) == {Input(("n1",), 20), Input(("n2",), 10)}
    desk.end("sum/0")
    assert job.outcome == DONE


def test_a_follower_starts_as_its_counterpart_ends_and_is_skipped_if_that_fails(desk):
    job = desk.take(step("align", 3), step("check", 3, follows="align"))

    desk.end("align/1", on="n7")
    desk.end("align/2", FAILED)

    assert desk.names() == ["align/0", "check/1"]
    assert desk.find("check/1").inputs == (Input(("n7",), 10),)
    assert desk.causes[job.id, "check", 2] == "align/2 did not succeed"


def test_a_failure_skips_what_depends_on_it_and_nothing_else(desk):
    job = desk.take(step("a"), step("none", 0, ["a"]), step("c", 1, ["none"]), step("other"))

    desk.end("a/0", FAILED)
    desk.end("other/0")

    assert desk.settled == {"a/0": "failed", "c/0": "skipped", "other/0": "done"}
    assert job.outcome == FAILED


def test_failures_use_up_retries_and_losses_do_not(desk):
    desk.take(step("a", retries=1))
    for outcome in (LOST, FAILED, LOST):
        desk.end("a/0", outcome)
    assert desk.names() == ["a/0"]

    desk.end("a/0", FAILED)

    assert desk.settled == {"a/0": "failed"}


def test_a_task_that_takes_down_one_node_after_another_fails(desk):
    job = desk.take(step("a"))
    for _ in range(MAX_LOSSES):
        desk.end("a/0", LOST, cause="n1 left")

    assert "lost 4 times; the last time, n1 left" in desk.causes[job.id, "a", 0]


def lose_together(desk, times):
    for attempt in (attempt for _ in range(times) for attempt in desk.out.copy()):
        desk.end(attempt, LOST)


def test_such_a_task_does_not_take_its_neighbours_last_chance(desk):
    desk.take(step("a", 3))
    lose_together(desk, MAX_LOSSES - 1)
    for name, outcome in (("a/0", DONE), ("a/1", LOST), ("a/2", DONE)):
        assert desk.names() == [name]
        desk.end(name, outcome)

    assert desk.settled == {"a/0": "done", "a/1": "failed", "a/2": "done"}


def test_tasks_that_await_their_last_chance_can_be_cancelled(desk):
    job = desk.take(step("a", 3))
    lose_together(desk, MAX_LOSSES - 1)

    desk.ledger.cancel_task(0.0, job.stages[0], 1)
    assert desk.settled == {"a/1": "cancelled"}
    desk.ledger.cancel(0.0, job)
    desk.end("a/0", CANCELLED)

    assert (desk.closed, desk.out) == ([job], [])


@pytest.mark.parametrize("link", [{"after": ["a"]}, {"follows": "a"}])
def test_an_output_is_made_again_if_its_node_was_replaced_under_the_same_name(desk, link):
    job = desk.take(step("a"), step("b", **link))
    desk.end("a/0", on="n1")

    desk.ledger.lose_outputs(job, {"n1"})
    desk.end("b/0", LOST)
    desk.end("a/0", on="n1")
    desk.end("b/0", LOST)  # for some other reason, now that the output is back

    assert desk.names() == ["b/0"]


def test_only_a_window_of_a_large_stage_is_out_at_once():
    desk = Desk(window=3)
    desk.take(step("a", 10))
    desk.end("a/1")

    assert desk.names() == ["a/0", "a/2", "a/3"]


def test_a_cancelled_job_ends_when_its_tasks_have_stopped(desk):
    job = desk.take(step("a"), step("b", after=["a"]))
    desk.ledger.cancel(1.0, job)
    assert desk.cancelled == desk.out and not desk.closed

    desk.end("a/0", CANCELLED)

    assert job.outcome == CANCELLED
    assert desk.settled == {"a/0": "cancelled", "b/0": "cancelled"}


def test_a_refused_job_is_recorded_as_refused(desk):
    job = desk.take(step("a"), target="1s")
    desk.ledger.judged(0.0, job, Verdict("at risk", "refused"))
    desk.end("a/0", CANCELLED, on="")

    assert job.outcome == REFUSED


def test_tasks_that_were_done_before_do_not_run_and_their_outputs_are_read(desk):
    kept = (Input(("old",), 5),)
    job = desk.take(step("a", 2), step("b", after=["a"]), done={("a", 0): kept}, target="9s")
    assert desk.names() == ["a/1"]
    assert [part.tasks for part in job.outline] == [1, 1]

    desk.end("a/1")

    assert kept[0] in desk.find("b/0").inputs


def test_a_long_chain_needs_no_recursion(desk):
    chain = [step(f"s{n}", n % 2, [f"s{n - 1}"] if n else []) for n in range(5000)]
    job = desk.take(*chain, target="1h")

    desk.end("s1/0", FAILED)

    assert job.outcome == FAILED


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([step("a"), step("a")], "two stages are named 'a'"),
        ([step("count"), step("b", after=["cuont"])], "Did you mean 'count'"),
        ([step("a", after=["b"]), step("b", after=["a"])], "wait for each other"),
        ([step("a", 2), step("b", 3, follows="a")], "has 3 tasks"),
    ],
)
def test_a_malformed_job_starts_nothing(desk, stages, message):
    with pytest.raises(InputError, match=message):
        desk.take(*stages)
    assert not desk.out and desk.ledger.log.job_count == 0


def test_a_lost_output_is_made_again_once_for_all_its_readers(desk):
    job = desk.take(step("a", 2), step("b", 3, ["a"]))
    desk.end("a/0", on="lost")
    desk.end("a/1")
    desk.gone.add("lost")
    desk.end("b/0", LOST, on="")
    desk.end("b/1", LOST, on="")
    assert desk.names() == ["a/0", "b/2"]

    desk.end("a/0", on="n2")
    desk.end("b/2", LOST, on="")  # heard of only after the repair

    assert desk.names() == ["b/0", "b/1", "b/2"]
    assert {item.holders for task in desk.out for item in task.inputs} == {("n1",), ("n2",)}
    for attempt in desk.out.copy():
        desk.end(attempt)
    assert job.outcome == DONE


def test_remaking_goes_back_as_far_as_outputs_are_missing(desk):
    job = desk.take(step("a"), step("b", follows="a"), step("c", after=["b"]))
    desk.end("a/0", on="lost")
    desk.end("b/0", on="lost")
    desk.gone.add("lost")

    desk.end("c/0", LOST, on="lost")
    desk.end("b/0", LOST, on="")
    for name in ("a/0", "b/0", "c/0"):
        desk.end(name)

    assert job.outcome == DONE


def test_readers_fail_with_the_cause_if_an_output_cannot_be_made_again(desk):
    job = desk.take(step("a"), step("b", after=["a"]))
    desk.end("a/0", on="lost")
    desk.gone.add("lost")
    desk.end("b/0", LOST, on="")

    desk.end("a/0", LOST, on="", cause="no node holds 'x.log'")

    assert desk.settled == {"a/0": "done", "b/0": "failed"}
    assert "a/0 could not make it again: no node holds 'x.log'" in desk.causes[job.id, "b", 0]


@pytest.mark.parametrize(("times", "outcome"), [(MAX_REMAKES, DONE), (MAX_REMAKES + 1, FAILED)])
def test_a_task_is_not_blamed_for_the_nodes_that_lose_its_output(desk, times, outcome):
    job = desk.take(step("a"), step("b", after=["a"]))
    desk.gone.add("lost")
    for _ in range(times):
        desk.end("a/0", on="lost")
        desk.end("b/0", LOST, on="")
    for name in ("a/0", "b/0") if outcome == DONE else ():
        desk.end(name)

    assert job.outcome == outcome
