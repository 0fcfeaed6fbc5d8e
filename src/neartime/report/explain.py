"""Recorded reasons as plain words and as JSON. Nothing here works a decision out again.

`str()` of a story gives the words, `as_dict()` the JSON, and `msgspec.convert` reads that back.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Final

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from neartime.model.reasons import NO_TARGET, Fact, Reason, Verdict
from neartime.model.units import format_duration
from neartime.report.words import count, printable

# A job with more tasks than this has them grouped by reason.
MAX_SINGLE_TASKS: Final = 8
MAX_GROUPS: Final = 40

_SECONDS: Final = frozenset({"waited", "estimate", "slack", "paused_for", "opens_in"})
# When not every group can be shown, these states go first.
_TELLING_STATES: Final = ("failed", "waiting", "paused", "running")
_TREATMENTS: Final = {
    "lane": "",
    "best-effort": " It runs as best effort.",
    "refused": " It was refused.",
}


class _Story(Struct, frozen=True):
    def lines(self) -> Iterator[str]:
        raise NotImplementedError

    def as_dict(self) -> dict[str, Any]:
        """Strict JSON, in which an infinite fact is null."""
        plain: dict[str, Any] = json.loads(json.dumps(to_builtins(self)), parse_constant=_null)
        return plain

    def __str__(self) -> str:
        return "\n".join(map(printable, self.lines()))


class TaskStory(_Story, frozen=True):
    stage: str
    task: int
    state: str  # such as "waiting", "running", "paused", "done" or "failed"
    reasons: tuple[Reason, ...] = ()  # oldest first; for a waiting task, ending with why it waits
    cause: str = ""  # why it failed, was skipped or was cancelled
    count: int = 1  # the tasks that it stands for, itself included

    def lines(self) -> Iterator[str]:
        state = f"{self.state}: {self.cause}" if self.cause else self.state
        others = f" and {count(self.count - 1, 'more task')} like it" if self.count > 1 else ""
        yield f"{self.stage}/{self.task}{others}: {state}"
        for reason in self.reasons:
            yield f"  at {reason.at:.3f}s: {reason.text} [{reason.code}]"
            if reason.facts:
                yield "    " + "; ".join(_fact(name, fact) for name, fact in reason.facts.items())


class JobStory(_Story, frozen=True):
    job: str
    state: str
    verdict: Verdict
    states: dict[str, int]  # how many tasks are in each
    tasks: tuple[TaskStory, ...]
    omitted: int = 0  # tasks that no story stands for

    def lines(self) -> Iterator[str]:
        states = ", ".join(f"{number:,} {state}" for state, number in self.states.items())
        yield f"Job {self.job}: {self.state} (tasks: {states or 'none'})"
        if sentence := verdict_text(self.verdict):
            yield sentence
        for task in self.tasks:
            yield from task.lines()
        if self.omitted:
            yield f"{count(self.omitted, 'more task')} not shown."


def explain_job(
    job: str, state: str, verdict: Verdict = NO_TARGET, tasks: Iterable[TaskStory] = ()
) -> JobStory:
    """A job's story. `tasks` is read once, and only one story for each reason is kept."""
    first_few: list[TaskStory] = []
    examples: dict[object, TaskStory] = {}
    sizes: dict[object, int] = {}
    states: dict[str, int] = {}
    for task in tasks:
        if len(first_few) <= MAX_SINGLE_TASKS:
            first_few.append(task)
        path = frozenset((reason.code, reason.facts.get("level")) for reason in task.reasons)
        key = (task.stage, task.state, task.cause, path)
        examples.setdefault(key, task)
        sizes[key] = sizes.get(key, 0) + task.count
        states[task.state] = states.get(task.state, 0) + task.count
    if len(first_few) <= MAX_SINGLE_TASKS:
        return JobStory(job, state, verdict, states, tuple(first_few))

    ranked = sorted(
        sizes, key=lambda key: (examples[key].state not in _TELLING_STATES, -sizes[key])
    )
    kept = set(ranked[:MAX_GROUPS])
    groups = tuple(replace(task, count=sizes[key]) for key, task in examples.items() if key in kept)
    return JobStory(job, state, verdict, states, groups, sum(sizes[k] for k in ranked[MAX_GROUPS:]))


def verdict_text(verdict: Verdict) -> str:
    """What a job was told at submission. Empty if it has a target that nobody judged."""
    if verdict == NO_TARGET:
        return "It has no target, so it runs as best effort."
    answer = "" if verdict.promise == "none" else f"Its target is {verdict.promise}."
    return f"{answer} {verdict.why}".strip() + _TREATMENTS[verdict.treatment]


def _null(constant: str) -> None:
    return None


def _fact(name: str, fact: Fact) -> str:
    label = name.replace("runner_up", "runner-up").replace("_", " ")
    if fact is None:
        return f"{label}: none"
    if isinstance(fact, bool):
        return f"{label}: {'yes' if fact else 'no'}"
    if isinstance(fact, str):
        return f"{label}: {fact}"
    if name in _SECONDS or name.endswith("_seconds"):
        return f"{label.removesuffix(' seconds')}: {format_duration(fact)}"
    if name.endswith("slowdown"):
        return f"{label}: {fact:.3g}×"
    return f"{label}: {round(fact, 2):,}"
