from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model.runlog import CANCELLED, DONE, FAILED, LOST
from neartime.model.work import Input
from tests.support.desk import Desk, step


def random_stages(random):
    stages = []
    for number in range(random.randint(1, 7)):
        after = [stage.name for stage in stages if random.random() < 0.35]
        leader = random.choice(stages) if stages and random.random() < 0.35 else None
        tasks = len(leader.tasks) if leader else random.randint(0, 4)
        needs = {"retries": random.randint(0, 1), "repeatable": random.random() < 0.5}
        follows = leader.name if leader else ""
        stages.append(step(f"s{number}", tasks, after, follows, estimate=0.1, **needs))
    random.shuffle(stages)
    return stages


def awaited(stages, name, index):
    stage = stages[name]
    for parent in stage.after:
        yield from (f"{parent}/{number}" for number in range(len(stages[parent].tasks)))
    if stage.follows:
        yield f"{stage.follows}/{index}"


def play(desk, job, random, mishaps):
    """End attempts in a random order, with nodes leaving and whatever else `mishaps` names."""
    stages = {stage.name: stage for stage in job.spec.stages}
    node = 0
    for now in range(5000):
        if not desk.out:
            return
        attempt = random.choice(desk.out)
        assert all(
            desk.settled[name] == "done" for name in awaited(stages, attempt.stage, attempt.index)
        )
        event = random.choice(mishaps) if random.random() < 0.3 else "done"
        if attempt in desk.cancelled and random.random() < 0.7:
            desk.end(attempt, CANCELLED, now)
        elif any(not desk.is_held(item) for item in attempt.inputs):
            desk.end(attempt, LOST, now, on="")
        elif event == "node" and node < 2:
            desk.gone.add(f"n{node}")
            node += 1
        elif event == "lag":
            desk.ledger.running(now, attempt, f"n{node}")
            desk.ledger.advance(now + 0.9)
        elif event == "cancel" and random.random() < 0.2:
            desk.ledger.cancel(now, job)
        elif event == "cancel" and (stage := random.choice(job.stages)).size:
            desk.ledger.cancel_task(now, stage, random.randrange(stage.size))
        else:
            outcome = {"fail": FAILED, "lose": LOST}.get(event, DONE)
            desk.end(attempt, outcome, now, f"n{node}", 0.1)
            desk.ledger.ended(now, attempt, FAILED)  # a repeated report
    raise AssertionError("the job never ends")


def submit(random):
    desk = Desk(window=random.choice([1, 2, 100]))
    stages = random_stages(random)
    tasks = [(stage.name, index) for stage in stages for index in range(len(stage.tasks))]
    by_name = {stage.name: stage for stage in stages}
    done = {}
    for name, index in sorted(tasks) if random.random() < 0.4 else []:
        finished = {f"{stage}/{number}" for stage, number in done}
        if random.random() < 0.7 and finished.issuperset(awaited(by_name, name, index)):
            done[name, index] = (Input(("n0",)),)
    return desk, desk.take(*stages, target=random.choice([None, "9s"]), done=done), tasks, done


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.integers(0, 10**9))
def test_whatever_happens_every_task_settles_once_and_the_job_ends(seed):
    random = Random(seed)
    desk, job, tasks, _ = submit(random)

    play(desk, job, random, ["fail", "lose", "node", "lag", "cancel"])

    assert desk.closed == [job]
    assert set(desk.settled) == {f"{name}/{index}" for name, index in tasks}
    assert (job.outcome == DONE) == (set(desk.settled.values()) <= {"done"})


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, 10**9))
def test_lost_nodes_and_second_copies_never_fail_a_job(seed):
    random = Random(seed)
    desk, job, _, done = submit(random)

    play(desk, job, random, ["node", "lag"])

    assert job.outcome == DONE
    if not desk.gone:
        assert not {(attempt.stage, attempt.index) for attempt in desk.sent} & set(done)
