"""`neartime.plan_size`: the fewest machines that meet the targets, and the most load they carry.

Both are searched for by simulation. A size passes only if each target is met by the whole of its
95% interval over the seeds; the interval of the answer reaches to where one is surely missed.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Final

from msgspec import Struct
from msgspec.structs import replace

from neartime.model.errors import InputError
from neartime.model.limits import MAX_CV, MAX_NODES, MAX_RUNS, MAX_TASKS_PER_JOB
from neartime.model.units import parse_duration, parse_rate
from neartime.policies.registry import DEFAULT_POLICY, load_policy
from neartime.report.merging import merge
from neartime.report.values import Summary
from neartime.simulation.arguments import amount, as_list, check_count, check_seed
from neartime.simulation.clusters import resized
from neartime.simulation.demand import Demand, OutOfReach, measure_demand
from neartime.simulation.loading import File, load_source
from neartime.simulation.runners import Runner, Trial, open_runner
from neartime.simulation.source import Pace, Progress, Source

if TYPE_CHECKING:
    from distributed import Client

SEEDS: Final = 4
_LOAD_STEPS: Final = 100
_EXPECTED_TRIALS: Final = 14  # for the progress bar


class Measurement(Struct, frozen=True):
    job_class: str
    target: str
    measured: float | None
    interval: tuple[float, float] | None


class MostLoad(Struct, frozen=True):
    """What a cluster can carry within the targets."""

    machines: int  # the declared cluster if there is one, and otherwise `needed`
    rate: float  # jobs per second
    load: float  # of its capacity
    rate_interval: tuple[float, float]


class Size(Struct, frozen=True):
    machines: int | None  # `needed` plus `spare`; None if no number of them is enough
    needed: int | None
    interval: tuple[int, int] | None  # of `needed`
    spare: int
    slots: int | None  # of the needed machines together
    rate: float | None  # jobs per second; None for a trace that arrives at once
    policy: str
    seeds: int
    data_placement: str
    utilisation: float | None = None
    targets: tuple[Measurement, ...] = ()  # on `needed`, or else on the most machines tried
    most_load: MostLoad | None = None
    out_of_reach: tuple[OutOfReach, ...] = ()
    most_tried: int | None = None  # only if that many were not enough


def plan_size(
    scenario: File | Mapping[str, Any] | None = None,
    *,
    rate: str | float | None = None,
    tasks: int | None = None,
    work: str | float | None = None,
    cv: float | None = None,
    target: str | Iterable[str] = (),
    spare: int = 0,
    policy: str = DEFAULT_POLICY,
    seed: int = 0,
    seeds: int = SEEDS,
    dask: "Client | str | None" = None,
    **files: Any,
) -> Size:
    """Size a cluster, as `neartime plan size` does with the flags of these names.

    `files` are those of `simulate`: cluster, workers, slots, trace, locations and cutoff.
    """
    scenario = described(scenario, files.get("trace"), tasks, work, cv)
    source = load_source(scenario, targets=as_list(target), **files)
    return Sizing(source, rate, spare, policy, seed, seeds).run(dask)


def described(
    scenario: File | Mapping[str, Any] | None,
    trace: File | None,
    tasks: int | None,
    work: str | float | None,
    cv: float | None,
) -> File | Mapping[str, Any] | None:
    """The scenario that was given, or else the one that the flags describe."""
    if scenario is not None or trace is not None:
        if (tasks, work, cv) != (None, None, None):
            raise InputError(
                "--tasks, --work and --cv describe jobs, and so does the file; give one"
            )
        return scenario
    if work is None:
        raise InputError(
            "describe the jobs, as in --rate 50/s --tasks 20 --work 200ms --target 'p99 < 3s',"
            " or give a scenario or a --trace"
        )
    check_count("--tasks", tasks, MAX_TASKS_PER_JOB)
    if cv is not None and not 0 <= cv <= MAX_CV:
        raise InputError(f"--cv: expected from 0 to {MAX_CV}, but found {cv}")
    workload: dict[str, Any] = {"tasks": tasks or 1, "work": amount("--work", work, parse_duration)}
    if cv == 0:
        workload["distribution"] = "constant"
    elif cv not in (None, 1):
        workload |= {"distribution": "lognormal", "cv": float(cv)}
    return {"workload": [workload]}


class Sizing:
    def __init__(
        self,
        source: Source,
        rate: str | float | None,
        spare: int,
        policy: str,
        seed: int,
        seeds: int,
    ) -> None:
        check_count("--spare", spare, MAX_NODES, least=0)
        check_seed(seed)
        check_count("--seeds", seeds, MAX_RUNS, least=2)
        load_policy(policy)
        if not any(terms.targets for terms in source.terms):
            raise InputError("no job has a target to size for; give one, as in --target 'p99 < 3s'")
        self._source = source
        self._spare = spare
        self._policy = policy
        self._seeds = range(seed, seed + seeds)
        self._pace = Pace(_rate_to_carry(source, rate), None, brief=True)
        source.check(self._pace)
        self._tried = 0

    def run(self, dask: "Client | str | None" = None, progress: Progress = lambda _: None) -> Size:
        source = self._source
        demand = measure_demand(source, self._pace.rate, self._seeds[0])
        size = Size(
            None, None, None, self._spare, None, self._pace.rate or source.own_rate, self._policy,
            len(self._seeds), source.data_placement, out_of_reach=demand.out_of_reach,
        )  # fmt: skip
        if demand.out_of_reach:
            return size
        with open_runner(dask, len(self._seeds)) as runner:
            return self._search(size, demand, partial(self._try, runner, progress))

    def _search(self, size: Size, demand: Demand, trial: Callable[[Source, Pace], Summary]) -> Size:
        source = self._source

        @cache
        def with_machines(count: int) -> Summary | None:
            try:
                smaller_or_larger = source.on(resized(source.topology, count))
            except InputError:
                return None  # too few to keep the nodes that the work is tied to
            return trial(smaller_or_larger, self._pace)

        nodes = source.topology.working_nodes
        widest = max(node.slots or 1 for node in nodes)
        too_few = math.floor(demand.busy_slots / widest)
        if too_few >= MAX_NODES:
            busy = f"the jobs keep {demand.busy_slots:,.0f} slots busy"
            raise InputError(f"{busy}, which takes more than the limit of {MAX_NODES:,} nodes")
        # With this many, jobs hardly ever meet, so more would not help.
        plenty = 16 * (demand.busy_slots + demand.largest_job) * len(nodes) / source.slots
        most = min(max(math.ceil(plenty), 2 * len(nodes)), MAX_NODES)
        step = max(1, too_few // 8)
        low, high = too_few, min(too_few + step, most)
        while not _surely_met(with_machines(high)):
            if high == most:
                return replace(size, targets=_measurements(with_machines(most)), most_tried=most)
            low, high, step = high, min(high + 2 * step, most), 2 * step
        needed = _first(low + 1, high, lambda count: _surely_met(with_machines(count)))
        # A trace ends, so it may get by with fewer slots than it keeps busy.
        least = too_few + 1 if source.is_endless else 1
        if needed == too_few + 1:
            needed = _first_below(needed, least, lambda count: _surely_met(with_machines(count)))
        fewest = _first_below(needed, least, lambda count: _maybe_met(with_machines(count)))
        summary = with_machines(needed)
        assert summary is not None
        sized = source.on(resized(source.topology, needed))
        return replace(
            size,
            machines=needed + self._spare,
            needed=needed,
            interval=(fewest, needed),
            slots=sized.slots,
            utilisation=summary.utilisation,
            targets=_measurements(summary),
            most_load=_most_load(sized if source.cluster_is_assumed else source, size.rate, trial)
            if size.rate
            else None,
        )

    def _try(self, runner: Runner, progress: Progress, source: Source, pace: Pace) -> Summary:
        trials = [Trial(self._policy, pace, seed) for seed in self._seeds]
        summaries = runner(source, trials, lambda _: None)
        self._tried += 1
        progress(self._tried / max(_EXPECTED_TRIALS, self._tried + 1))
        return merge(summaries)


def _rate_to_carry(source: Source, rate: str | float | None) -> float | None:
    if rate is not None:
        return amount("--rate", rate, parse_rate)
    if source.is_endless and source.cluster_is_assumed and not source.own_rate:
        raise InputError("say how often jobs arrive, as in --rate 50/s")
    return source.pace().rate


def _most_load(source: Source, rate: float, trial: Callable[[Source, Pace], Summary]) -> MostLoad:
    @cache
    def with_headroom(steps: int) -> Summary:
        return trial(source, source.pace(1 - steps / _LOAD_STEPS)._replace(brief=True))

    def carries(steps: int) -> bool:
        return _surely_met(with_headroom(steps))

    # The answer is usually a little above the rate that was sized for.
    start = min(max(math.ceil(_LOAD_STEPS * (1 - rate / source.capacity)), 1), _LOAD_STEPS - 1)
    surely = (
        _first(1, start, carries) if carries(start) else _first(start + 1, _LOAD_STEPS, carries)
    )
    maybe = _first_below(surely, 1, lambda steps: _maybe_met(with_headroom(steps)))
    low, high = (
        float(f"{source.capacity * (1 - steps / _LOAD_STEPS):.4g}") for steps in (surely, maybe)
    )
    machines = len(source.topology.working_nodes)
    return MostLoad(machines, low, (_LOAD_STEPS - surely) / _LOAD_STEPS, (low, high))


def _first(low: int, high: int, passes: Callable[[int], bool]) -> int:
    """The least that passes, given that `high` does."""
    return low + bisect_left(range(low, high), True, key=passes)


def _first_below(high: int, low: int, passes: Callable[[int], bool]) -> int:
    """The same, in fewer trials when it lies near `high`."""
    step = 1
    while high - step >= low and passes(high - step):
        high, step = high - step, 2 * step
    return _first(max(low, high - step + 1), high, passes)


def _surely_met(summary: Summary | None) -> bool:
    return _within(summary, end=1)


def _maybe_met(summary: Summary | None) -> bool:
    return _within(summary, end=0)


def _within(summary: Summary | None, end: int) -> bool:
    """Whether that end of every target's interval is in time. An unstable run has no intervals."""
    return summary is not None and all(
        target.interval is not None and target.interval[end] <= target.seconds
        for result in summary.classes.values()
        for target in result.targets
    )


def _measurements(summary: Summary | None) -> tuple[Measurement, ...]:
    return tuple(
        Measurement(name, target.target, target.measured, target.interval)
        for name, result in (summary.classes.items() if summary else ())
        for target in result.targets
    )
