"""What scenarios and traces have in common: jobs for a cluster, at any rate, under any policy."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import ClassVar, Final, NamedTuple

from msgspec.structs import replace

from neartime.core.policy import PolicyFactory
from neartime.formats.config.load import Config
from neartime.formats.config.scenario import ScenarioTables
from neartime.formats.locations import Locations
from neartime.model.errors import InputError
from neartime.model.levels import LEVEL_NAMES, RACK, REMOTE, ZONE
from neartime.model.runlog import RunLog
from neartime.model.targets import Terms
from neartime.model.topology import Topology
from neartime.model.units import format_size
from neartime.model.work import JobSpec, Needs
from neartime.planning.mix import TaskType
from neartime.policies.registry import DEFAULT_POLICY, load_policy, wants_mix
from neartime.report.merging import without_latencies
from neartime.report.summary import summarize
from neartime.report.values import Summary
from neartime.simulation.clusters import Atlas
from neartime.simulation.engine import Engine
from neartime.simulation.faults import inject

Progress = Callable[[float], object]  # told the share that is done


class Pace(NamedTuple):
    rate: float | None  # jobs per second; None: a trace's own times
    load: float | None
    brief: bool = False  # a shorter run, for a search that makes many


class Run(NamedTuple):
    log: RunLog
    summary: Summary


class Source(ABC):
    NO_DATA: Final = "Tasks read no data, so every machine suits them equally."
    is_endless: ClassVar[bool]

    def __init__(self, config: Config, topology: Topology) -> None:
        self.config = config
        self.topology = topology
        self.cluster_is_assumed = False
        self.listing: Locations | None = None  # the files whose blocks a scenario reads
        self.tables = config.read(ScenarioTables)
        if not topology.working_nodes:
            raise InputError("the cluster has no node that takes work")
        self.slots = sum(node.slots or 1 for node in topology.working_nodes)
        self._sizes = {(node.slots or 1, node.memory) for node in topology.working_nodes}
        for number, fault in enumerate(self.tables.fault):
            self._check_places(("fault", number, "on"), fault.on)

    @property
    @abstractmethod
    def own_pace(self) -> Pace:
        """The pace when none is asked for."""

    @property
    @abstractmethod
    def own_rate(self) -> float | None:
        """Its jobs per second, if it has a rate that doesn't depend on the cluster."""

    @property
    @abstractmethod
    def terms(self) -> set[Terms]:
        """The classes and targets that its jobs have."""

    @property
    @abstractmethod
    def data_placement(self) -> str:
        """A sentence on where `on` puts the data."""

    @abstractmethod
    def mix(self, rate: float) -> list[TaskType]:
        """The task types at that many jobs per second."""

    @abstractmethod
    def jobs(self, rate: float | None, seed: int) -> Iterator[JobSpec]:
        """The jobs of a run in time order. A scenario's never end."""

    @abstractmethod
    def on(self, topology: Topology) -> "Source":
        """The same work on a larger or smaller cluster."""

    @abstractmethod
    def _play(
        self, engine: Engine, pace: Pace, seed: int, progress: Progress
    ) -> tuple[bool, float]:
        """Run the jobs. Returns whether the cluster kept up, and the share that was warm-up."""

    @cached_property
    def capacity(self) -> float:
        """The most jobs per second that the cluster can sustain, by the linear program."""
        from neartime.planning.capacity import Capacity  # a plain replay does without SciPy

        return Capacity(self.topology, self.mix(1.0)).scale

    def pace(self, load: float | None = None, rate: float | None = None) -> Pace:
        if rate is not None:
            return Pace(rate, float(f"{rate / self.capacity:.4g}"))
        load = load or self.tables.simulation.load
        return Pace(load * self.capacity, load) if load else self.own_pace

    def read_whole(self) -> None:  # noqa: B027 (most have nothing left to read)
        """Get ready for several runs."""

    @abstractmethod
    def check(self, pace: Pace) -> None:
        """Raise `InputError` if it can't be run at that pace."""

    def policy(self, text: str, pace: Pace) -> PolicyFactory:
        rate = wants_mix(text) and (pace.rate or self.own_rate or 1.0)
        return load_policy(text, self.mix(rate) if rate else ())

    def run(
        self,
        policy: str | PolicyFactory = DEFAULT_POLICY,
        load: float | Pace | None = None,
        seed: int = 0,
        progress: Progress = lambda _: None,
    ) -> Run:
        pace = load if isinstance(load, Pace) else self.pace(load)
        self.check(pace)
        settings, speeds = self.tables.simulation, self.topology.speeds
        rack, zone, remote = (
            getattr(settings.guess, LEVEL_NAMES[level]) or speeds[level]
            for level in (RACK, ZONE, REMOTE)
        )
        engine = Engine(
            self.topology,
            self.policy(policy, pace) if isinstance(policy, str) else policy,
            seed,
            guess=(1.0, rack, zone, remote),
            reserves=self.config.reserves,
            tick=settings.tick or 0.0,
        )
        inject(engine, self.tables.fault, self.topology, seed)
        engine.keeps_stages = False
        with _rare_collections(self.slots):
            stable, warmup = self._play(engine, pace, seed, progress)
        name = policy if isinstance(policy, str) else getattr(policy, "__name__", "custom")
        nodes = self.topology.nodes
        summary = summarize(engine.log, name, pace.load, nodes=nodes, warmup=warmup)
        if not stable:
            # A trace's figures at its own pace are facts, however its backlog grew.
            as_recorded = pace.rate is None
            summary = replace(summary, stable=False) if as_recorded else without_latencies(summary)
        return Run(engine.log, summary)

    def _check_places(self, key: tuple[str | int, ...], places: str | list[str] | None) -> None:
        try:
            if places is not None:
                self._atlas.find(places)
        except InputError as error:
            raise self.config.error(key, error) from None

    @cached_property
    def _atlas(self) -> Atlas:
        return Atlas(self.config.topology)

    def _check_room(self, needs: Needs) -> None:
        wide_enough = [memory for slots, memory in self._sizes if slots >= needs.slots]
        if not wide_enough:
            most = max(slots for slots, _ in self._sizes)
            raise InputError(f"a task needs {needs.slots} slots, and the largest node has {most}")
        if all(memory is not None and memory < needs.memory for memory in wide_enough):
            best = format_size(max(memory or 0 for memory in wide_enough))
            raise InputError(
                f"a task needs {format_size(needs.memory)}, and the best offer is {best}"
            )


@contextmanager
def _rare_collections(slots: int) -> Iterator[None]:
    """A run leaves few cycles, and at the usual thresholds would spend half its time on them."""
    usual = gc.get_threshold()
    # More objects than a busy cluster holds at once, so only garbage sets a collection off.
    gc.set_threshold(200_000 + 100 * slots, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
