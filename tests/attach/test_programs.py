"""What Dask promises its users still holds on a steered cluster."""

import random
from itertools import pairwise
from operator import add, truediv
from statistics import mean

import dask
import pytest
from distributed import SchedulerPlugin, Status, get_worker, wait, worker_client

import neartime
from benchmarks.dask_programs import PROGRAMS
from tests.support import turnstile
from tests.support.running import until
from tests.support.turnstile import hold, names, step

VALIDATE = {"distributed.scheduler.validate": True}


def test_programs_give_the_same_results(start):
    client = start(3)
    expected = [program(client, 0) for program in PROGRAMS]
    client = start(3)  # a fresh one, which holds none of those results
    steering = neartime.attach(client)
    for number, program in enumerate(PROGRAMS):
        with neartime.target("60s" if number % 2 else None, name=program.__name__):
            assert program(client, 0) == expected[number], program.__name__
    assert steering.summary().jobs == len(PROGRAMS)
    assert {row["job"] for row in steering.runs()} == {program.__name__ for program in PROGRAMS}


class MostHeld(SchedulerPlugin):
    def __init__(self, scheduler):
        self.scheduler, self.most = scheduler, 0

    def transition(self, *args, **kwargs):
        held = sum(ts.state == "memory" for ts in self.scheduler.tasks.values())
        self.most = max(self.most, held)


@pytest.mark.parametrize("target", [None, "60s"])
def test_a_graph_is_worked_through_depth_first(start, target):
    client = start(2)
    neartime.attach(client)
    client.cluster.scheduler.add_plugin(watch := MostHeld(client.cluster.scheduler))
    level = [dask.delayed(abs)(number) for number in range(128)]
    while len(level) > 1:
        level = [dask.delayed(add)(*level[at : at + 2]) for at in range(0, len(level), 2)]
    with neartime.target(target):
        assert level[0].compute() == sum(range(128))
    assert watch.most < 32  # breadth first would hold 128


def test_a_worker_gets_one_short_task_ahead_and_urgent_work_passes_it(start):
    client = start()
    steering, scheduler = neartime.attach(client), client.cluster.scheduler
    turnstile.release("quick")
    until(lambda: is_short(client.submit(hold, "quick", pure=False), steering))
    turnstile.started.clear()
    bulk = client.map(hold, range(6))
    until(lambda: names() and len(scheduler.queued) == 4)
    with neartime.target("60s"):
        client.submit(step, "urgent").result()
    assert names()[1:] == ["urgent"]
    assert len(scheduler.queued) == 4
    turnstile.release_all()
    wait(bulk)
    rows = steering.runs()[-6:]
    assert all(row["start"] >= before["end"] for before, row in pairwise(rows))


def is_short(future, steering):
    future.result()
    return mean(row["end"] - row["start"] for row in steering.runs()) < 0.1


def test_a_clients_priorities_order_its_tasks_across_jobs(start):
    client = start()
    neartime.attach(client)
    futures = [client.submit(hold, "first")]
    until(names)
    futures += client.map(step, ["low1", "low2"], priority=-1)
    futures += [client.submit(step, "plain"), client.submit(step, "highest", priority=9)]
    futures += client.map(step, ["high1", "high2"], priority=5)
    until(lambda: len(client.cluster.scheduler.queued) == 6)
    turnstile.release("first")
    wait(futures)
    assert [name.rstrip("12") for name in names()[1:]] == [
        "highest", "high", "high", "plain", "low", "low",
    ]  # fmt: skip


def test_restrictions_hold_and_loose_ones_yield(start):
    client = start(3)
    steering = neartime.attach(client)
    address = client.cluster.workers[2].address
    pinned = client.submit(hold, "pinned", workers=[address])
    until(names)
    strict = client.map(step, range(6), workers=[address])
    loose = client.submit(step, "loose", workers=[address], allow_other_workers=True)
    nowhere = client.submit(step, "nowhere", workers=["tcp://127.0.0.1:1"])
    loose.result()
    assert "meets its restrictions" in str(steering.explain())
    turnstile.release("pinned")
    wait([pinned, *strict])
    assert {name for name, worker in turnstile.started if worker != 2} == {"loose"}
    assert not nowhere.done()


def test_a_resource_is_never_overdrawn_and_its_queue_blocks_no_other_task(start):
    client = start(threads=2, resources={"GPU": 1})
    steering = neartime.attach(client)
    scarce = client.map(hold, ["a", "b", "c"], resources={"GPU": 1})
    until(names)
    other = client.submit(hold, "other")
    until(lambda: "other" in names())
    last = client.submit(step, "last")
    until(lambda: client.cluster.scheduler.queued)
    assert len(names()) == 2
    assert "[slots-full]" in str(steering.explain())
    turnstile.release_all()
    wait([*scarce, other, last])
    assert steering.summary().tasks == 5


def flaky(failures):
    step("try")
    assert len(names()) > failures
    return "made"


def test_retries_and_errors_are_dasks_and_are_recorded(start):
    client = start(settings=VALIDATE)
    steering = neartime.attach(client)
    assert client.submit(flaky, 2, retries=2).result() == "made"
    assert [row["outcome"] for row in steering.runs()] == ["failed", "failed", "done"]
    with pytest.raises(ZeroDivisionError):
        dask.delayed(abs)(dask.delayed(truediv)(1, 0)).compute(optimize_graph=False)
    story = steering.explain()
    assert story.state == "failed"
    assert [task.stage for task in story.tasks if "ZeroDivision" in task.cause] == ["truediv"]


def fibonacci(number):
    if number < 2:
        return number
    with worker_client() as client:
        return sum(client.gather(client.map(fibonacci, [number - 1, number - 2])))


class Tally:
    total = 0

    def add(self, number):
        self.total += number
        return self.total


def test_tasks_that_wait_for_tasks_and_actors_work_on_one_thread(start):
    client = start()
    neartime.attach(client)
    with neartime.target("60s"):
        assert client.submit(fibonacci, 6).result() == 8
    tally = client.submit(Tally, actor=True).result()
    assert [tally.add(2).result(), tally.add(3).result()] == [2, 5]


def test_lost_results_are_made_again(start):
    client = start(2, settings=VALIDATE)
    steering = neartime.attach(client)
    made = client.submit(step, "made")
    wait(made)
    readers = client.map(hold, range(5), [made] * 5)
    until(lambda: len(names()) == 3)
    scheduler = client.cluster.scheduler
    client.cluster.scale(3)
    client.wait_for_workers(3)
    for number in (0, 1):
        address = client.cluster.workers[number].address
        client.sync(scheduler.remove_worker, address, stimulus_id="test")
    turnstile.release_all()
    assert client.gather(readers) == list(range(5))
    assert made.result() == "made"
    assert steering.summary().lost_attempts >= 2


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_survive_cancelling_and_reattaching(start, seed):
    saturation = {"distributed.scheduler.worker-saturation": [1.0, 1.1, "inf"][seed]}
    client, dice = start(3, settings=saturation), random.Random(seed)
    pins = [None, None, *([worker.address] for worker in client.cluster.workers.values())]
    known = {client.submit(abs, 1): (1, None)}
    for turn in range(150):
        if turn % 30 == 0:
            neartime.detach(client)
            steering = neartime.attach(client)
        inputs, pin = dice.choices(list(known), k=2), dice.choice(pins)
        with neartime.target(dice.choice([None, "1s", "60s"])):
            future = client.submit(add_here, *inputs, turn, workers=pin)
            doomed = client.map(add_here, [future] * 3, inputs[:1] * 3, range(3), pure=False)
        known[future] = (sum(known[each][0] for each in inputs), pin)
        del doomed
    for future, (total, pin) in list(known.items())[1:]:
        assert future.result()[0] == total
        assert pin is None or [future.result()[1]] == pin
    core = client.cluster.scheduler.plugins["neartime"].steering.host.core
    until(lambda: steering.summary() and not any(lane.jobs for lane in core.shares.lanes))
    assert core.cluster.free == 3
    assert not core.waiting


def add_here(left, right, salt):
    values = (each if isinstance(each, int) else each[0] for each in (left, right))
    return sum(values), get_worker().address


def test_restricted_tasks_spread_to_a_worker_that_joins_or_resumes(start):
    client = start(2)
    steering, paused = neartime.attach(client), client.cluster.workers[1]
    paused.loop.add_callback(setattr, paused, "status", Status.paused)
    until(lambda: len(client.cluster.scheduler.running) == 1)
    futures = client.map(hold, range(6), workers=["127.0.0.1"])
    until(names)
    paused.loop.add_callback(setattr, paused, "status", Status.running)
    until(lambda: len(names()) == 2)
    client.cluster.scale(3)
    until(lambda: len(names()) == 3)
    turnstile.release_all()
    assert client.gather(futures) == list(range(6))
    assert len(steering.runs()) == 6
