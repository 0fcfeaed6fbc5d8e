"""A job made of Dask tasks, and the stages that are read off their graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Final

from distributed.scheduler import TaskState

from neartime.core.state import Job
from neartime.live.steering.news import Subscriber
from neartime.model.outline import Step
from neartime.model.reasons import MAX_STORIES, NO_TARGET, Reason
from neartime.model.runlog import CANCELLED, DONE, FAILED, OUTCOME_NAMES
from neartime.model.work import Needs
from neartime.report.explain import JobStory, TaskStory, explain_job

UNFINISHED_STATES: Final = frozenset({"waiting", "queued", "no-worker", "processing"})


class Entry:
    """A Dask task's place in a job, from its submission to its result."""

    __slots__ = ("index", "job", "position", "reasons", "seconds", "seconds_after", "stage")

    def __init__(self, job: GraphJob, stage: str, index: int, position: int) -> None:
        self.job = job
        self.stage = stage
        self.index = index
        self.position = position  # in Dask's order, which goes depth first
        # On an idle cluster: its step, and the longest path after that. Only with a target.
        self.seconds = self.seconds_after = 0.0
        self.reasons: tuple[Reason, ...] = ()  # of the attempts that have ended


class GraphJob:
    def __init__(self, job: Job, subscriber: Subscriber | None, lends: bool) -> None:
        self.job = job
        self.subscriber = subscriber
        self.lends = lends  # whether urgent tasks may run beside its own
        self.verdict = NO_TARGET
        self.refusal: Exception | None = None  # with which each of its tasks fails
        self.in_block = False  # more graphs may come
        self.entries: dict[TaskState, Entry] = {}
        self.end = job.arrived  # of its latest task
        self._needs: dict[str, Needs] = {}
        self._sizes: Counter[str] = Counter()
        self._outcomes: set[int] = set()
        self._told: list[TaskStory] = []
        self._untold: dict[tuple[str, int], list[int]] = {}  # the first index, and the count

    def needs(self, stage: str) -> Needs:
        if stage not in self._needs:
            # Names such as "sum" say little, so work under other terms is another kind.
            terms = self.job.terms
            kind = f"dask/{terms.job_class or terms.limit}/{stage}"
            self._needs[stage] = Needs(kind, pausable=self.lends)
        return self._needs[stage]

    def enter(self, ts: TaskState, position: int) -> Entry:
        stage = ts.prefix.name
        entry = self.entries[ts] = Entry(self, stage, self._sizes[stage], position)
        self._sizes[stage] += 1
        return entry

    def settle(self, ts: TaskState, outcome: int, cause: str, now: float) -> None:
        entry = self.entries.pop(ts)
        self._outcomes.add(outcome)
        self.end = now
        if self.subscriber is None:
            return
        if len(self._told) < (2 * MAX_STORIES if outcome == FAILED else MAX_STORIES):
            state = OUTCOME_NAMES[outcome]
            self._told.append(TaskStory(entry.stage, entry.index, state, entry.reasons, cause))
        else:
            self._untold.setdefault((entry.stage, outcome), [entry.index, 0])[1] += 1

    def outcome(self) -> int:
        if self._outcomes <= {DONE}:
            return DONE
        return CANCELLED if self._outcomes <= {DONE, CANCELLED} else FAILED

    def story(self, state: str, under_way: Iterable[TaskStory] = ()) -> JobStory:
        untold = (
            TaskStory(stage, first, OUTCOME_NAMES[outcome], count=count)
            for (stage, outcome), (first, count) in self._untold.items()
        )
        return explain_job(self.job.name, state, self.verdict, [*self._told, *untold, *under_way])

    def outline(self, tasks: list[TaskState]) -> tuple[tuple[Step, ...], list[int]]:
        """The steps of tasks that come behind their dependencies, and the step of each task.

        Tasks of one name may depend on each other, so a step is those of one name and depth.
        """
        keys: dict[TaskState, tuple[int, str]] = {}
        parents: dict[tuple[int, str], set[tuple[int, str]]] = {}
        for ts in tasks:
            before = {keys[dependency] for dependency in ts.dependencies if dependency in keys}
            keys[ts] = (1 + max(before, default=(0, ""))[0], ts.prefix.name)
            parents.setdefault(keys[ts], set()).update(before)
        sizes = Counter(keys.values())
        positions = {key: position for position, key in enumerate(sorted(sizes))}
        steps = tuple(
            Step(self.needs(key[1]), sizes[key], tuple(positions[p] for p in parents[key]))
            for key in positions
        )
        return steps, [positions[keys[ts]] for ts in tasks]


def upstream(roots: Iterable[TaskState], wanted: Callable[[TaskState], bool]) -> list[TaskState]:
    """The wanted tasks that lead to these through wanted tasks, each behind its dependencies."""
    found: list[TaskState] = []
    seen: set[TaskState] = set()
    path: list[TaskState] = []
    unvisited: list[Iterator[TaskState]] = [iter(roots)]
    while unvisited:
        ts = next(unvisited[-1], None)
        if ts is None:
            unvisited.pop()
            if path:
                found.append(path.pop())
        elif ts not in seen and wanted(ts):
            seen.add(ts)
            path.append(ts)
            unvisited.append(iter(ts.dependencies))
    return found
