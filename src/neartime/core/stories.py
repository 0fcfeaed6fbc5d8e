"""The facts behind each decision, written down as it is taken."""

from typing import Final

from neartime.core.state import Task, Worker
from neartime.model.levels import LEVEL_NAMES
from neartime.model.reasons import Fact, Reason

# A task that is paused for ever more keeps its start and its latest reasons.
MAX_REASONS: Final = 50


def note(task: Task, reason: Reason) -> None:
    if task.story is None:
        task.story = []
    if len(task.story) >= MAX_REASONS:
        del task.story[MAX_REASONS // 2]
    task.story.append(reason)


def start_facts(task: Task, worker: Worker, now: float) -> dict[str, Fact]:
    facts: dict[str, Fact] = {
        "worker": worker.name,
        "level": LEVEL_NAMES[task.level],
        "waited": now - task.arrived,
        "estimate": task.estimate() * task.slowdown_at(worker),
    }
    if task.holders:
        facts["holders"] = ", ".join([holder.name for holder in task.holders])
        facts["slowdown"] = task.slowdown_at(worker)
    others = [home for home in task.homes if home is not worker]
    if others:
        runner_up = max(others, key=lambda home: home.free / home.slots)
        facts["runner_up"] = runner_up.name
        facts["runner_up_free_slots"] = max(runner_up.free, 0)
    return facts
