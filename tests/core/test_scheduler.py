"""The core by itself, with a driver that only takes notes."""

from random import Random

import pytest

from neartime.core.driver import Driver
from neartime.core.invariants import check_core
from neartime.core.scheduler import REPLACEMENT_GRACE_SECONDS, Core
from neartime.core.state import NEVER, Job, Task
from neartime.model.levels import LOCAL
from neartime.model.runlog import CANCELLED, DONE, FAILED, LOST
from neartime.model.targets import Terms, parse_targets
from neartime.model.topology import Node
from neartime.model.work import Input, Needs
from neartime.policies.registry import load_policy
from tests.support.playground import nodes

GIB = 1 << 30


class Desk(Driver):
    def __init__(self, cluster, policy="neartime"):
        self.calls, self.ends, self.count = [], {}, 0
        self.core = Core(self, load_policy(policy), (1, 0.5, 0.2, 0.1), Random(0), explains=True)
        self.core.add_workers(0.0, cluster)

    def start(self, task):
        self.calls.append(("start", task))

    def pause(self, task):
        self.calls.append(("pause", task))

    def resume(self, task):
        self.calls.append(("resume", task))

    def stop(self, task):
        self.calls.append(("stop", task))

    def record(self, task, outcome, start, end, fetch):
        assert start <= end

    def ended(self, task, outcome, cause):
        assert task not in self.ends
        self.ends[task] = (outcome, cause)

    def submit(self, count=1, at=0.0, target=None, inputs=(), **needs):
        terms = Terms(targets=parse_targets(target))
        job = Job(self.count, f"job{self.count}", terms, count, at)
        self.core.open_job(at, job)
        tasks = [
            Task(self.count + n, job, "main", n, Needs(**needs), inputs, at, at + terms.limit)
            for n in range(count)
        ]
        self.count += count
        self.core.submit(at, tasks)
        self.core.advance(at)
        check_core(self.core)
        return tasks


@pytest.mark.parametrize("policy", ["neartime", "fifo"])
def test_a_task_too_large_for_every_node_fails_at_once_with_the_best_offer(policy):
    cluster = [Node("small", slots=4, memory=8 * GIB), Node("big", slots=16, memory=64 * GIB)]
    desk = Desk(cluster, policy)
    (task,) = desk.submit(slots=8, memory=128 * GIB)

    cause = "it needs 8 slots and 128GiB, and the best offer is 16 slots and 64GiB on big"
    assert desk.ends == {task: (FAILED, cause)}


def test_an_input_that_no_node_holds_is_named_at_once():
    desk = Desk(nodes(2))
    (task,) = desk.submit(inputs=(Input(("gone",), name="a.log"),))

    assert desk.ends[task] == (LOST, "no node holds 'a.log'; it was on gone")


@pytest.mark.parametrize("comes_back", [True, False])
def test_tasks_wait_briefly_for_their_only_holder_to_come_back(comes_back):
    desk = Desk(nodes(2))
    _, waiting = desk.submit(2, inputs=(Input(("n1",), name="a.log"),), max_level=LOCAL)
    desk.core.remove_worker(1.0, "n1")
    assert desk.core.why_waiting(waiting).code == "no-worker"
    if comes_back:
        desk.core.add_workers(2.0, [Node("n1")])
    desk.core.advance(1.0 + REPLACEMENT_GRACE_SECONDS)

    assert (("start", waiting) in desk.calls) == comes_back
    assert (waiting in desk.ends) != comes_back


def test_a_cancelled_task_keeps_its_slot_until_it_is_really_gone():
    desk = Desk(nodes(1))
    first, second = desk.submit(2)
    desk.core.cancel(1.0, first)
    assert desk.calls == [("start", first), ("stop", first)]

    desk.core.finish(2.0, first, CANCELLED)
    assert desk.calls[-1] == ("start", second)


def test_a_finish_that_races_a_pause_ends_the_task_once():
    desk = Desk(nodes(1))
    (bulk,) = desk.submit()
    (urgent,) = desk.submit(at=1.0, target="1s")
    desk.core.finish(1.001, bulk)
    desk.core.finish(1.002, bulk, FAILED)
    desk.core.finish(1.1, urgent)

    assert desk.calls == [("start", bulk), ("pause", bulk), ("start", urgent)]
    assert desk.ends[bulk] == (DONE, "")


def test_a_draining_node_finishes_its_task_and_takes_no_other():
    desk = Desk([Node("n1", "rack"), Node("n2", "rack")])
    on_n1 = (Input(("n1",)),)
    (running,) = desk.submit(inputs=on_n1)
    desk.core.drain(1.0, "n1")
    desk.core.finish(2.0, running)
    (later,) = desk.submit(at=3.0, inputs=on_n1)

    assert desk.ends == {running: (DONE, "")}
    assert later.worker.name == "n2"


def test_waiting_tasks_give_distinct_reasons():
    full = Desk(nodes(1, 2))
    *_, for_a_slot = full.submit(3)
    assert full.core.why_waiting(for_a_slot).code == "slots-full"

    full.submit(7)
    assert full.core.why_waiting(for_a_slot).code == "share"

    near = Desk(nodes(2))
    _, for_the_holder = near.submit(2, inputs=(Input(("n1",)),))
    reason = near.core.why_waiting(for_the_holder)
    assert reason.code == "nearer-slot"
    assert 0 < reason.facts["opens_in"] < NEVER


def test_a_remote_start_records_its_facts_and_the_runner_up():
    desk = Desk(nodes(2))
    _, task = desk.submit(2, inputs=(Input(("n1",)),), estimate=1.0)
    desk.core.advance(100.0)

    (reason,) = task.story
    assert reason.code == "level-opened"
    assert reason.facts["level"] == "remote"
    assert reason.facts["slowdown"] == 10
    assert (reason.facts["runner_up"], reason.facts["runner_up_free_slots"]) == ("n1", 0)


def test_a_pause_records_who_caused_it():
    desk = Desk(nodes(1))
    (bulk,) = desk.submit()
    (urgent,) = desk.submit(at=1.0, target="1s")

    assert bulk.story[-1].facts["by"] == urgent.label()


def test_a_policy_cannot_double_book_a_slot():
    desk = Desk(nodes(1))
    first, second = desk.submit(2)

    with pytest.raises(ValueError, match="has no room there"):
        desk.core.start(second, first.worker)
