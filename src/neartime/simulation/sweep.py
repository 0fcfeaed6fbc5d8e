"""`neartime.simulate`: policies × loads × seeds on one scenario or trace."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final

from msgspec.structs import replace

from neartime.model.errors import InputError
from neartime.model.limits import MAX_RUNS
from neartime.model.runlog import RunLog
from neartime.model.units import parse_rate
from neartime.model.work import JobSpec
from neartime.policies.registry import DEFAULT_POLICY, load_policy
from neartime.report.summary import Summary, merge
from neartime.simulation.loading import File, Files, check_count, load_source
from neartime.simulation.runners import Trial, open_runner
from neartime.simulation.source import Progress, Source

if TYPE_CHECKING:
    from distributed import Client

Amounts = str | float | Iterable[str | float] | None

COMPARISON_SEEDS: Final = 3
MAX_SEED: Final = 2**63


class Results(list[Summary]):
    """A summary for each policy and load. Printed, it is the command's table."""

    log: RunLog | None = None  # only of a single run
    notes: Sequence[str] = ()  # what the readers skipped or assumed

    def __str__(self) -> str:
        from neartime.report.terminal import plain_text

        return plain_text(self)


def simulate(
    scenario: File | Mapping[str, Any] | None = None,
    *,
    cluster: Files = None,
    trace: File | None = None,
    locations: File | None = None,
    workers: int | None = None,
    slots: int | None = None,
    cutoff: str | float | None = None,
    target: str | Iterable[str] = (),
    policy: str | Iterable[str] = DEFAULT_POLICY,
    load: Amounts = None,
    rate: Amounts = None,
    seed: int = 0,
    seeds: int | None = None,
    dask: "Client | str | None" = None,
) -> Results:
    """Simulate, as `neartime simulate` does with the flags of these names.

    `scenario` is a file, or its tables as a dictionary. Give a list for a flag that repeats.
    """
    source = load_source(
        scenario, cluster=cluster, trace=trace, locations=locations, workers=workers, slots=slots,
        cutoff=cutoff, targets=as_list(target),
    )  # fmt: skip
    return Sweep(source, policy, load, rate, seed, seeds).run(dask)


class Sweep:
    """The runs that were asked for, all checked before any starts."""

    def __init__(
        self,
        source: Source,
        policy: str | Iterable[str] = DEFAULT_POLICY,
        load: Amounts = None,
        rate: Amounts = None,
        seed: int = 0,
        seeds: int | None = None,
    ) -> None:
        if source.cluster_is_assumed and not source.is_endless:
            raise InputError("the trace needs a cluster: give --workers N or --cluster FILE")
        loads, rates = _amounts("--load", load, _parse_load), _amounts("--rate", rate, parse_rate)
        if loads and rates:
            raise InputError("--load and --rate both set the rate of jobs; give one")
        policies = list(dict.fromkeys(as_list(policy))) or [DEFAULT_POLICY]
        points = len(policies) * (len(loads or rates) or 1)
        if seeds is None:
            seeds = COMPARISON_SEEDS if points > 1 and source.is_endless else 1
        check_count("--seed", seed, MAX_SEED, least=0)
        check_count("--seeds", seeds, MAX_RUNS)
        if points * seeds > MAX_RUNS:
            raise InputError(f"that is {points * seeds:,} runs, and the limit is {MAX_RUNS:,}")
        paces = [source.pace(load=each) for each in loads] + [source.pace(rate=r) for r in rates]
        paces = paces or [source.pace()]
        for pace in paces:
            source.check(pace)
        for name in policies:
            load_policy(name)
        self.source = source
        self.seeds = seeds
        self.trials = [
            Trial(name, pace, seed + offset)
            for name in policies
            for pace in paces
            for offset in range(seeds)
        ]

    def run(
        self, dask: "Client | str | None" = None, progress: Progress = lambda _: None
    ) -> Results:
        results = Results()
        results.notes = self.source.config.notes
        if len(self.trials) == 1 and dask is None:
            results.log, summary = self.source.run(*self.trials[0], progress)
            results.append(summary)
            return results
        with open_runner(dask, len(self.trials)) as runner:
            summaries = runner(self.source, self.trials, progress)
        for first in range(0, len(summaries), self.seeds):
            results.append(merge(summaries[first : first + self.seeds]))
        return results

    def jobs(self, log: RunLog) -> Iterator[JobSpec]:
        """The jobs of the single run that made the log, under their names there."""
        _, pace, seed = self.trials[0]
        for number, job in zip(
            range(log.job_count), self.source.jobs(pace.rate, seed), strict=False
        ):
            yield replace(job, name=log.job_name(number))


def as_list(values: Amounts) -> list[str]:
    """One value or several, as they would be typed."""
    if values is None:
        return []
    return (
        list(map(str, values))
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [str(values)]
    )


def amount(flag: str, given: str | float, parse: Callable[[str], float]) -> float:
    try:
        number = parse(str(given))
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
    if not 1e-9 <= number <= 1e9:
        raise InputError(f"{flag}: {given!r} is out of range; expected from 1e-9 to 1e9")
    return number


def _amounts(flag: str, given: Amounts, parse: Callable[[str], float]) -> list[float]:
    """Each is a value, or a range `first:last:step`."""
    amounts: list[float] = []
    for text in as_list(given):
        numbers = [amount(flag, part, parse) for part in text.split(":")]
        if len(numbers) == 1:
            amounts += numbers
            continue
        if len(numbers) != 3 or numbers[1] < numbers[0]:
            raise InputError(f"{flag}: {text!r} is not a range; expected first:last:step, rising")
        first, last, step = numbers
        count = math.floor((last - first) / step + 1e-9) + 1
        if count > MAX_RUNS:
            raise InputError(f"{flag}: {text!r} has {count:,} steps; the limit is {MAX_RUNS:,}")
        amounts += [float(f"{first + index * step:.12g}") for index in range(count)]
    return list(dict.fromkeys(amounts))


def _parse_load(text: str) -> float:
    expected = "expected a fraction of capacity, such as 0.8, 80% or 0.5:0.95:0.05"
    try:
        load = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"{text!r} is not a load; {expected}") from None
    if load > 10:
        raise InputError(f"{text!r} is over 10 times the capacity; {expected}")
    return load
