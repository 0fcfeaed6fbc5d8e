import json
import math

import msgspec

from neartime.model.reasons import Reason, Verdict
from neartime.model.topology import Node, Topology
from neartime.model.work import Input, JobSpec, StageSpec, TaskSpec
from neartime.policies.registry import load_policy
from neartime.report.explain import MAX_GROUPS, JobStory, TaskStory, explain_job
from neartime.simulation.engine import Engine


def started(level):
    return Reason(1.5, "chosen", "The policy chose it.", {"level": level, "waited": 0.25})


def test_a_remote_task_shows_the_facts_that_the_core_recorded():
    engine = Engine(Topology((Node("a"), Node("b"))), load_policy("fifo"), explains=True)
    engine.submit(JobSpec("scan", (StageSpec("main", [TaskSpec(5, (Input(("a",)),))] * 2),)))
    engine.run_until(1)
    (task,) = engine.core.cluster.by_name["b"].running
    story = TaskStory(task.stage, task.index, "running", tuple(task.story))
    assert "worker: b; level: remote; waited: 0s" in str(story)
    assert "slowdown: 2×; runner-up: a; runner-up free slots: " in str(story)
    assert story.as_dict()["reasons"][0]["facts"] == task.story[0].facts


def test_a_small_job_tells_its_verdict_and_every_task():
    verdict = Verdict("impossible", "best-effort", "One task takes 2s.")
    tasks = [
        TaskStory("main", 0, "done", (started("rack"),)),
        TaskStory("main", 1, "failed", cause="exit 3\x1b[0m"),
    ]
    assert str(explain_job("scan", "failed", verdict, tasks)).splitlines() == [
        "Job scan: failed (tasks: 1 done, 1 failed)",
        "Its target is impossible. One task takes 2s. It runs as best effort.",
        "main/0: done",
        "  at 1.500s: The policy chose it. [chosen]",
        "    level: rack; waited: 250ms",
        r"main/1: failed: exit 3\x1b[0m",
    ]


def test_a_huge_job_is_grouped_by_reason():
    def tasks():
        for index in range(10_000):
            yield TaskStory("main", index, "done", (started("remote" if index == 7 else "local"),))
        yield TaskStory("add", 0, "waiting", count=1_000_000)

    story = explain_job("scan", "running", tasks=tasks())
    assert [(task.task, task.count) for task in story.tasks] == [(0, 9_999), (7, 1), (0, 1_000_000)]
    assert story.states == {"done": 10_000, "waiting": 1_000_000}
    assert "main/0 and 9,998 more tasks like it: done" in str(story)


def test_a_failure_is_not_crowded_out_by_many_stages():
    tasks = [TaskStory(f"s{number}", 0, "done", count=2) for number in range(100)]
    story = explain_job("dag", "failed", tasks=[*tasks, TaskStory("last", 0, "failed")])
    assert (len(story.tasks), story.tasks[-1].stage) == (MAX_GROUPS, "last")
    assert story.omitted + sum(task.count for task in story.tasks) == 201


def test_json_is_strict_and_reads_back():
    reason = Reason(0.0, "paused", "For b\udcff.", {"slack": math.inf, "by": "b\udcff"})
    story = explain_job("a", "running", tasks=[TaskStory("main", 0, "paused", (reason,))])
    again = msgspec.convert(json.loads(json.dumps(story.as_dict(), allow_nan=False)), JobStory)
    assert again.tasks[0].reasons[0].facts == {"slack": None, "by": "b\udcff"}
    assert "slack: none" in str(again)
