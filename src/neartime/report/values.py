"""What a summary holds. Times are seconds, and None stands wherever a figure has no meaning."""

from typing import Any

from msgspec import Struct, structs, to_builtins

Interval = tuple[float, float]


class StageTime(Struct, frozen=True):
    """Mean seconds of the task that ended a stage last, over a sample of late jobs."""

    stage: str
    jobs: int
    waiting: float
    fetching: float
    paused: float
    running: float

    @property
    def parts(self) -> dict[str, float]:
        return {
            "waiting": self.waiting,
            "fetching": self.fetching,
            "paused": self.paused,
            "running": self.running,
        }

    @property
    def seconds(self) -> float:
        return sum(self.parts.values())


class TargetResult(Struct, frozen=True):
    target: str
    percentile: float
    seconds: float
    measured: float | None  # None if that percentile falls on a job that never succeeded
    met: bool
    late: int  # jobs over the limit, and all that did not succeed
    interval: Interval | None = None
    time_went: tuple[StageTime, ...] = ()  # only if it was missed


class JobCounts(Struct, frozen=True):
    """A class's jobs after the warm-up."""

    jobs: int  # those that succeeded, which the mean and the percentiles describe
    failed: int
    cancelled: int
    refused: int
    unfinished: int
    demoted: int  # had a target, and ran as best effort
    promised: int
    promises_kept: int

    @property
    def submitted(self) -> int:
        return self.jobs + self.failed + self.cancelled + self.refused + self.unfinished


COUNTS = JobCounts.__struct_fields__


class ClassResult(JobCounts, frozen=True):
    mean: float | None
    p50: float | None
    p99: float | None
    max: float | None
    targets: tuple[TargetResult, ...]
    intervals: dict[str, Interval]  # 95% confidence, for mean, p50 and p99 of several seeds


class StageMemory(Struct, frozen=True):
    job: str
    stage: str
    bytes: int


class Heat(Struct, frozen=True):
    """The percentage of slots in use, for each group of workers and each slice of the run."""

    start: float
    end: float
    rows: tuple[tuple[str, bytes], ...]


class Bar(Struct, frozen=True):
    """A stretch on a slot, or with `on_slot` false, the pause that followed one."""

    task: str
    job_class: str
    level: str
    outcome: str
    start: float
    end: float
    lane: int
    on_slot: bool = True


class Track(Struct, frozen=True):
    worker: str
    lanes: int
    bars: tuple[Bar, ...]


class Timeline(Struct, frozen=True):
    """Everything that some of the workers did between `start` and `end`."""

    start: float
    end: float
    tracks: tuple[Track, ...]
    whole: bool


class Drawings(Struct, frozen=True):
    """What the page draws and the JSON leaves out. Its size does not grow with the run."""

    histograms: dict[str, dict[int, int]]  # by class; see `report.histogram`
    heat: Heat | None
    timeline: Timeline | None


class Summary(Struct, frozen=True):
    """One policy at one load. With several seeds, counts are their totals."""

    policy: str
    load: float | None
    stable: bool
    seeds: int
    jobs: int
    tasks: int
    warmup_jobs: int
    seconds: float
    utilisation: float | None
    pauses: int
    failed_attempts: int
    lost_attempts: int
    locality: dict[str, float]
    fetched_bytes: dict[str, int]
    peak_memory: tuple[StageMemory, ...]
    classes: dict[str, ClassResult]
    drawings: Drawings

    @property
    def missed(self) -> list[tuple[str, TargetResult]]:
        """Each missed target, with the name of its class."""
        return [
            (name, target)
            for name, result in self.classes.items()
            for target in result.targets
            if not target.met
        ]

    @property
    def met(self) -> bool:
        return not self.missed

    @property
    def has_latencies(self) -> bool:
        """A trace replayed at its own pace keeps them, even if its backlog grew."""
        return self.stable or any(result.mean is not None for result in self.classes.values())

    def as_dict(self) -> dict[str, Any]:
        """Its entry in the output of `--json`."""
        fields = structs.asdict(self)
        del fields["drawings"]
        entry: dict[str, Any] = to_builtins(fields)
        return entry

    def __str__(self) -> str:
        from neartime.report.terminal import plain_text

        return plain_text([self])

    def __repr__(self) -> str:
        return f"<Summary of {self.policy}: {self.jobs} jobs, {len(self.missed)} targets missed>"
