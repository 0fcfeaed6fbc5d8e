import json

import pytest

import neartime
from tests.support.running import until, write_files
from tests.support.service import Served

HOLD = "while [ ! -e go ]; do sleep 0.02; done"
TWO_RACKS = """
[racks]
near = ["holder"]
far = ["other"]

[nodes]
rehearsal = true
data = "data/{node}"

[speed]
remote = 0.25
"""


@pytest.fixture(scope="module")
def racks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("racks")
    write_files(folder, {"cluster.toml": TWO_RACKS, "data/other/x": ""})
    write_files(folder / "data/holder", {"in": "data\n", "small": "data\n"})
    with Served(folder, "--cluster", "cluster.toml") as served:
        yield served


def last_reason(served, job, task):
    stories = served.client.explain(job, task)["tasks"]
    return (stories[0]["reasons"] or [None])[-1]


def wait_until_running(served, job, tasks=1):
    until(lambda: served.client.job(job).tasks["running"] == tasks)


def test_waits_for_a_dependency_for_slots_and_for_a_share_are_told_apart(served):
    stages = [
        {"name": "first", "count": 4, "shell": HOLD},
        {"name": "second", "after": "first", "command": ["true"]},
    ]
    greedy = served.submit(stage=stages)
    wait_until_running(served, greedy, 3)
    other = served.submit("true")
    full = until(lambda: last_reason(served, other, "main/0"))
    share, dependency = (last_reason(served, greedy, task) for task in ("first/3", "second/0"))
    assert [each["code"] for each in (full, share, dependency)] == [
        "slots-full",
        "share",
        "dependency",
    ]
    assert all("starts when" in each["text"] for each in (full, share))
    assert "depends on first, and is released when" in dependency["text"]
    assert dependency["text"] in served.run("explain", greedy.id).stdout
    with pytest.raises(neartime.InputError, match="from first/0 to first/3"):
        served.client.explain(greedy, "first/4")


def test_a_wait_for_a_nearer_slot_and_a_remote_run_keep_their_facts(racks):
    blocker = racks.submit(shell="sleep 600; cat {}", each="in", max_level="local")
    wait_until_running(racks, blocker)
    hasty = racks.client.wait(racks.submit("wc", each="small", estimate="10ms"), 60)
    patient = racks.submit("cat", each="in", estimate="1h")
    waiting = until(lambda: last_reason(racks, patient, "main/0"))
    assert waiting["code"] == "nearer-slot"
    assert "looks farther in" in waiting["text"]
    racks.client.wait(racks.client.cancel(patient))
    racks.client.wait(racks.client.cancel(blocker))

    told = racks.run("explain", hasty.id).stdout
    racks.stop()
    racks.start()
    (task,) = json.loads(racks.run("explain", hasty.id, "--json").stdout)["tasks"]
    facts = task["reasons"][0]["facts"]
    assert (facts["worker"], facts["level"]) == ("other", "remote")
    assert (facts["runner_up"], facts["runner_up_free_slots"]) == ("holder", 0)
    assert "runner-up: holder" in told
    assert racks.run("explain", hasty.id).stdout == told


def test_a_drained_node_finishes_its_task_uncharged_and_stays_drained(racks):
    job = racks.submit(shell=f"echo >> starts; {HOLD}; cat {{}}", each="in", retries=0)
    wait_until_running(racks, job)
    assert racks.run("drain", "holder").stdout == "holder: 1 of 1 slot busy, draining\n"
    (racks.folder / "go").touch()
    assert racks.client.wait(job).tasks["done"] == 1
    assert (racks.folder / "starts").read_text() == "\n"
    racks.kill()
    racks.start()
    where = racks.submit(shell="echo $NEARTIME_NODE", count=4)
    assert racks.client.output(where) == b"other\n" * 4
    assert not racks.client.drain("holder", undo=True).draining


def test_who_paused_a_task_and_why_a_target_was_missed(served):
    bulk = served.submit("sleep", "600", count=3)
    wait_until_running(served, bulk, 3)
    urgent = served.submit("sleep", "0.4", name="urgent", target="300ms", estimate="10ms")
    assert served.client.wait(urgent).late
    assert "It gave its slot to urgent/main/0." in served.client.explain(bulk)["text"]
    explanation = served.client.explain(urgent)
    assert explanation["time_went"]["main"]["running"] >= 0.4
    assert "past its target of 300ms" in explanation["text"]


def test_an_impossible_target_is_told_at_submission(served):
    result = served.run("submit", "--target", "1s", "--estimate", "1h", "--", "true")
    assert "Its target is impossible" in result.stderr
