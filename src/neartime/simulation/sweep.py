"""`neartime.simulate`: policies × loads × seeds on one scenario or trace."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final

from msgspec.structs import replace

from neartime.model.errors import InputError
from neartime.model.limits import MAX_RUNS
from neartime.model.runlog import RunLog
from neartime.model.units import parse_rate
from neartime.model.work import JobSpec
from neartime.policies.registry import DEFAULT_POLICY, load_policy
from neartime.report.merging import merge
from neartime.report.values import Summary
from neartime.simulation.arguments import (
    Amounts,
    amounts,
    as_list,
    check_count,
    check_seed,
    parse_load,
)
from neartime.simulation.loading import File, Files, load_source
from neartime.simulation.runners import Trial, open_runner
from neartime.simulation.source import Progress, Source

if TYPE_CHECKING:
    from distributed import Client

COMPARISON_SEEDS: Final = 3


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
        cutoff=cutoff, targets=as_list(target), streams=True,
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
        loads, rates = amounts("--load", load, parse_load), amounts("--rate", rate, parse_rate)
        if loads and rates:
            raise InputError("--load and --rate both set the rate of jobs; give one")
        policies = list(dict.fromkeys(as_list(policy))) or [DEFAULT_POLICY]
        points = len(policies) * (len(loads or rates) or 1)
        if seeds is None:
            seeds = COMPARISON_SEEDS if points > 1 and source.is_endless else 1
        check_seed(seed)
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
        self.source.read_whole()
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
