"""The tables that describe a simulation: its data, its workloads, its faults and its length."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from neartime.formats.config.fields import (
    Duration,
    Fraction,
    Rate,
    Size,
    Slots,
    Speeds,
    Table,
    Targets,
    Text,
)
from neartime.model.errors import InputError
from neartime.model.limits import (
    MAX_BLOCKS,
    MAX_CV,
    MAX_REPLICAS,
    MAX_SIMULATED_TASKS,
    MAX_TASKS_PER_JOB,
)

Distribution = Literal["exponential", "lognormal", "pareto", "constant", "geometric"]


def _sensible(value: float) -> float:
    if not 1e-9 <= value <= 1e9:
        raise InputError(f"{value:g} is out of range; expected from 1e-9 to 1e9")
    return value


_Time = Annotated[Duration, AfterValidator(_sensible)]
_Positive = Annotated[float, AfterValidator(_sensible)]
_Blocks = Annotated[int, Field(ge=1, le=MAX_BLOCKS)]
_FanOut = Annotated[int, Field(ge=1, le=MAX_TASKS_PER_JOB)]
Places = Annotated[list[Text], Field(min_length=1)] | Text  # nodes, host ranges, racks or zones


class _Checked(Table):
    def _exclusive(self, key: str, *others: str) -> None:
        for other in others:
            if {key, other} <= self.model_fields_set:
                raise InputError(f"{key!r} and {other!r} can't both be given; remove one")


class Settings(_Checked):
    load: _Positive | None = None
    tasks: Annotated[int, Field(ge=1, le=MAX_SIMULATED_TASKS)] | None = None
    duration: _Time | None = None
    warmup: Annotated[float, Field(ge=0, lt=1)] | None = None
    tick: _Time | None = None
    guess: Speeds = Field(default_factory=Speeds)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._exclusive("tasks", "duration")
        return self


class HotSet(Table):
    blocks: _Blocks
    reads: Annotated[float, Field(gt=0, lt=1)]
    on: Places | None = None


class Moves(Table):
    every: _Time
    share: Fraction = 1.0


class Data(_Checked):
    blocks: _Blocks | None = None
    replicas: Annotated[int, Field(ge=1, le=MAX_REPLICAS)] = 3
    placement: Literal["random", "hdfs"] = "random"
    on: Places | None = None
    holders: Annotated[list[Places], Field(min_length=1, max_length=MAX_BLOCKS)] | None = None
    weights: list[_Positive] | None = None
    zipf: Annotated[float, Field(ge=0, le=10)] = 0.0
    hot: HotSet | None = None
    moves: Moves | None = None
    size: Size = 128 * 2**20
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._exclusive("holders", "blocks", "replicas", "placement", "on", "hot", "moves")
        self._exclusive("weights", "zipf")
        self._exclusive("hot", "zipf")
        if self.weights is not None and len(self.weights) != len(self.holders or ()):
            counts = f"{len(self.weights)} weights and {len(self.holders or ())} lists of holders"
            raise InputError(f"it has {counts}; expected one weight for each list")
        return self


class Tasks(_Checked):
    """What a stage runs. A workload of one stage has these keys itself."""

    tasks: Annotated[list[_FanOut], Field(min_length=1)] | _FanOut = 1
    work: _Time = 1.0
    distribution: Distribution | None = None
    cv: Annotated[float, Field(gt=0, le=MAX_CV)] | None = None
    shape: Annotated[float, Field(gt=1, le=1000)] | None = None
    samples: Text | None = None
    column: Text | int = ""  # of the samples
    unit: str = ""
    data: str | None = None
    output: Size = 0
    slots: Slots = 1
    memory: Size = 0
    estimate: Duration = 0.0
    pausable: bool = True
    repeatable: bool = False

    @model_validator(mode="after")
    def _check_work(self) -> Self:
        self._exclusive("samples", "distribution", "work")
        if self.samples is None and (self.column or self.unit):
            raise InputError("'column' and 'unit' describe 'samples', which is missing")
        for key, distribution in (("cv", "lognormal"), ("shape", "pareto")):
            if (key in self.model_fields_set) != (self.distribution == distribution):
                raise InputError(f'{key!r} and distribution = "{distribution}" go together')
        return self


class Stage(Tasks):
    name: Text
    after: list[Text] = Field(default=[])
    follows: Text | None = None

    @property
    def parents(self) -> tuple[str, ...]:
        return (*self.after, self.follows) if self.follows else tuple(self.after)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._exclusive("follows", "tasks")
        return self


class Bursts(Table):
    peak: Annotated[float, Field(gt=1, le=1e6)]  # times the mean rate
    length: _Time
    share: Annotated[float, Field(gt=0, le=1)] = 0.5  # of all jobs


class Workload(Tasks):
    name: Text | None = None
    job_class: Text | None = Field(None, alias="class")
    target: Targets = ()
    share: _Positive = 1.0
    rate: Annotated[Rate, AfterValidator(_sensible)] | None = None
    bursts: Bursts | None = None
    stage: list[Stage] = Field(default=[])

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._exclusive("share", "rate")
        if self.job_class and self.target:
            raise InputError("'class' and 'target' can't both be given; remove one")
        if self.stage and (misplaced := sorted(self.model_fields_set & set(Tasks.model_fields))):
            raise InputError(f"it has stages, so {misplaced[0]!r} belongs in one of them")
        return self


class Fault(_Checked):
    kind: Literal["crash", "drain", "slow"] = "crash"
    on: Places | None = None
    at: Duration | None = None
    every: _Time | None = None
    lasts: _Time | None = None
    factor: Annotated[float, Field(gt=1, le=1e6)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.at is None) == (self.every is None):
            raise InputError("expected either 'at', for one fault, or 'every', for random ones")
        if self.at is not None and self.on is None:
            raise InputError("a fault with 'at' needs 'on', the nodes that it strikes")
        if self.every is not None and self.lasts is None:
            raise InputError("a fault with 'every' needs 'lasts', or no node would be left")
        if (self.factor is None) == (self.kind == "slow"):
            raise InputError("'factor' and kind = \"slow\" go together")
        return self


class ScenarioTables(Table):
    simulation: Settings = Field(default_factory=Settings)
    data: dict[str, Data] = Field(default={})
    workload: list[Workload] = Field(default=[])
    fault: list[Fault] = Field(default=[])
