"""A job worked out against the files that there are: every task's inputs and outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from posixpath import normpath
from typing import NamedTuple, overload

from neartime.formats.config.jobs import JobRequest, StageTable
from neartime.live.commands.placeholders import fill, input_forms
from neartime.live.commands.shelf import Listing
from neartime.live.commands.task import Assignment, Command, placeholder_values, stdout_name
from neartime.live.files.patterns import Pattern
from neartime.live.files.refs import FileRef
from neartime.model.levels import LOCAL
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec

TaskKey = tuple[str, int]  # its stage and its index
# The files of the task that this one follows, which it gets whether it names them or not.
LEADER_FILES = "@"
_LOCAL_EVERYWHERE = TaskSpec()


class Positions:
    """Tasks numbered through a whole job, stage after stage, which is the order of its output."""

    def __init__(self, sizes: Mapping[str, int], first: int = 0) -> None:
        self._firsts = dict(zip(sizes, accumulate(sizes.values(), initial=first), strict=False))

    def of(self, task: TaskKey) -> int:
        return self._firsts[task[0]] + task[1]


class Product(NamedTuple):
    """A file that an earlier task of the job will make."""

    stage: str
    task: int
    name: str


# A string is a path on the shared file system, or an item that is no file.
Source = str | FileRef | Product


def name_of(source: Source) -> str:
    return source if isinstance(source, str) else source.name


@dataclass(eq=False)
class StagePlan:
    table: StageTable
    command: Command
    needs: Needs
    size: int
    subjects: Sequence[Source] = ()  # what `each` or `items` gave, one for each task
    patterns: Sequence[Pattern] = ()
    leader: "StagePlan | None" = field(default=None, repr=False)
    after: Sequence["StagePlan"] = field(default=(), repr=False)
    named: dict[str, list[Sequence[Source]]] = field(default_factory=dict)  # by key, then task
    gathers: bool = False  # whether it uses {inputs}
    is_read: bool = False  # whether a later stage reads what it makes

    @property
    def name(self) -> str:
        return self.table.name

    @cached_property
    def root(self) -> "StagePlan":
        """The first stage of its chain."""
        return self.leader.root if self.leader else self

    @cached_property
    def wildcard_names(self) -> tuple[str, ...]:
        return self.root.patterns[0].wildcards if self.root.patterns else ()

    @property
    def has_input(self) -> bool:
        return bool(self.subjects or self.leader)

    def label(self, index: int) -> str:
        """The input that the task's chain began with, if any."""
        return name_of(self.root.subjects[index]) if self.root.subjects else ""

    def wildcards(self, index: int) -> dict[str, str]:
        if not self.wildcard_names:
            return {}
        matches = (pattern.match(self.label(index)) for pattern in self.root.patterns)
        return next(match for match in matches if match is not None)

    def name_values(self, index: int) -> dict[str, Sequence[str]]:
        """What placeholders stand for in the names of the task's inputs and outputs."""
        values: dict[str, Sequence[str]] = {"index": (str(index),)}
        values |= {name: (text,) for name, text in self.wildcards(index).items()}
        stage = self.leader
        while stage and not stage.table.outputs:
            stage = stage.leader
        subject = stage.products(index)[0].name if stage else self.label(index)
        return values | input_forms(subject) if subject else values

    def outputs(self, index: int) -> dict[str, str]:
        if not self.table.outputs:
            return {}
        values = self.name_values(index)
        return {key: normpath(fill(text, values)) for key, text in self.table.outputs.items()}

    def products(self, index: int) -> list[Product]:
        """Its named outputs, or else its standard output."""
        names = list(self.outputs(index).values()) or [stdout_name(self.name, index)]
        return [Product(self.name, index, name) for name in names]

    def own_files(self, index: int) -> dict[str, Sequence[Source]]:
        """Its inputs by placeholder, apart from {inputs}."""
        files: dict[str, Sequence[Source]] = {}
        if self.subjects:
            files[""] = (self.subjects[index],)
        elif self.leader:
            made = self.leader.products(index)
            files = {"": made[:1], LEADER_FILES: made}
            keys = zip(self.leader.table.outputs, made, strict=False)
            files |= {key: (product,) for key, product in keys if key not in self.table.outputs}
        for key, by_task in self.named.items():
            files[key] = by_task[index]
        return files

    def files(self, index: int) -> dict[str, Sequence[Source]]:
        files = self.own_files(index)
        if self.gathers:
            files["inputs"] = self.gathered if self.after else files[LEADER_FILES]
        return files

    @cached_property
    def gathered(self) -> list[Product]:
        return [
            product
            for stage in self.after
            for index in range(stage.size)
            for product in stage.products(index)
        ]

    def readable(self, index: int) -> str:
        """The task's command, with files under their own names."""
        task = Assignment(index, {}, self.wildcards(index))
        paths = {key: list(map(name_of, group)) for key, group in self.files(index).items()}
        paths |= {key: [name] for key, name in self.outputs(index).items()}
        return self.command.readable(placeholder_values(task, paths, self.needs.slots))

    def task_spec(self, index: int) -> TaskSpec:
        sources = [*self.subjects[index : index + 1]]
        for by_task in self.named.values():
            sources += by_task[index]
        refs = {source.name: source for source in sources if isinstance(source, FileRef)}
        if not refs:
            return _LOCAL_EVERYWHERE
        inputs = [ref.as_input() for ref in refs.values()]
        if self.needs.max_level == LOCAL:
            # Only an original will do, and under this name the core knows of no cached copy.
            inputs = [Input(item.holders, item.size, f"./{item.name}") for item in inputs]
        return TaskSpec(inputs=tuple(inputs))


class _TaskSpecs(Sequence[TaskSpec]):
    """Made on demand, since the ledger looks at only a window of a huge stage."""

    def __init__(self, stage: StagePlan) -> None:
        self._stage = stage

    def __len__(self) -> int:
        return self._stage.size

    @overload
    def __getitem__(self, index: int) -> TaskSpec: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[TaskSpec]: ...
    def __getitem__(self, index: int | slice) -> TaskSpec | Sequence[TaskSpec]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._stage.task_spec(chosen)
        return [self._stage.task_spec(each) for each in chosen]


@dataclass(eq=False)
class JobPlan:
    request: JobRequest
    by_dependency: dict[str, StagePlan]  # every stage behind those that it waits for
    listing: Listing  # with the request, all that it takes to make this plan again

    @property
    def is_shared(self) -> bool:
        """No node has a data folder, so all see the job's folder."""
        return self.listing.is_shared

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def folder(self) -> Path:
        return self.request.folder

    @cached_property
    def stages(self) -> list[StagePlan]:
        """In the order written."""
        return [self.by_dependency[table.name] for table in self.request.table.stages]

    @property
    def sizes(self) -> dict[str, int]:
        """Each stage's number of tasks, in the order written."""
        return {stage.name: stage.size for stage in self.stages}

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    def tasks(self) -> Iterator[tuple[StagePlan, int]]:
        return ((stage, index) for stage in self.stages for index in range(stage.size))

    def spec(self) -> JobSpec:
        stages = tuple(
            StageSpec(s.name, _TaskSpecs(s), s.needs, s.table.awaited, s.table.follows)
            for s in self.stages
        )
        return JobSpec(self.name, stages, self.request.table.at, self.request.terms)
