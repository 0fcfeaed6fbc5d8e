"""Jobs as the scheduler sees them, live or simulated: stages of tasks that read inputs."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from neartime.model.errors import InputError, suggest
from neartime.model.levels import REMOTE
from neartime.model.targets import BEST_EFFORT, Terms

ONLY_STAGE = "main"  # the name of the stage of a job that has just one


class Input(Struct, frozen=True, gc=False):
    """Data that a task reads. With no holders it is local everywhere."""

    holders: tuple[str, ...]
    size: int = 1
    name: str = ""  # the core follows the copies of a named input as they come and go


class TaskSpec(Struct, frozen=True, gc=False):
    work: float = 0.0  # seconds at local speed: a simulation's truth, which no policy sees
    inputs: tuple[Input, ...] = ()
    output_size: int = 0  # simulated bytes left on the node, which draw the next stage there


class Needs(Struct, frozen=True, gc=False):
    """What every task of a stage needs and allows."""

    kind: str = ""  # tasks of one kind share their learned time and slowdowns
    slots: int = 1
    memory: int = 0
    estimate: float = 0.0  # the user's guess of a task's seconds; 0: learn it
    max_level: int = REMOTE
    pausable: bool = True
    repeatable: bool = False  # safe to run twice at once
    retries: int = 0


class StageSpec(Struct, frozen=True, gc=False):
    name: str
    tasks: Sequence[TaskSpec]
    needs: Needs = Needs()
    after: tuple[str, ...] = ()  # stages that must end whole first
    follows: str = ""  # a stage of as many tasks: each task here waits for its counterpart only

    @property
    def parents(self) -> tuple[str, ...]:
        return (*self.after, self.follows) if self.follows else self.after


class JobSpec(Struct, frozen=True, gc=False):
    name: str
    stages: tuple[StageSpec, ...]
    at: float = 0.0
    terms: Terms = BEST_EFFORT


def parents_by_name(stages: Iterable[tuple[str, tuple[str, ...]]]) -> dict[str, tuple[str, ...]]:
    """From each stage's name and parents. Refuses two stages of one name."""
    by_name: dict[str, tuple[str, ...]] = {}
    for name, parents in stages:
        if name in by_name:
            raise InputError(f"two stages are named {name!r}")
        by_name[name] = parents
    return by_name


def dependency_order(parents: dict[str, tuple[str, ...]]) -> list[str]:
    """Stage names with every stage behind its parents. Refuses unknown names and cycles."""
    for stage, names in parents.items():
        for name in names:
            if name not in parents:
                hint = suggest(name, parents)
                raise InputError(f"stage {stage!r} waits for an unknown stage {name!r}. {hint}")
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InputError(f"stages wait for each other: {' -> '.join(error.args[1])}") from None
