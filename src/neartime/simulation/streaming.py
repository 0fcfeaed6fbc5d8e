"""A native trace replayed as it is read, which takes a fraction of the memory, and less time."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from neartime.formats.config.load import Config
from neartime.formats.traces import read_trace, stream_native
from neartime.model.targets import Terms
from neartime.model.work import JobSpec
from neartime.simulation.replay import Replay, note_undeclared
from neartime.simulation.source import Pace, Run


class _OutOfOrder(Exception):
    pass


class StreamedReplay(Replay):
    """It is read whole after all if anything but one run at its own pace is asked of it."""

    def __init__(self, config: Config, path: Path) -> None:
        super().__init__(config, [])
        self._path = path
        self._is_whole = False

    @cached_property
    def _jobs(self) -> list[JobSpec]:
        jobs = read_trace(self._path, self.config.classes, self.topology).jobs
        self._check_rooms(jobs)
        note_undeclared(self.config, self._path, {job.terms for job in jobs})
        self._is_whole = True
        return jobs

    def read_whole(self) -> None:
        self._paced(None)

    def run(self, *arguments: Any, **options: Any) -> Run:
        try:
            return super().run(*arguments, **options)
        except _OutOfOrder:
            self.read_whole()
            return super().run(*arguments, **options)

    def _chunks(self, pace: Pace) -> Iterator[tuple[list[JobSpec], float]]:
        if self._is_whole or pace.rate is not None:
            return super()._chunks(pace)
        return self._stream()

    def _stream(self) -> Iterator[tuple[list[JobSpec], float]]:
        terms: set[Terms] = set()
        times = [0.0]
        for jobs, share in stream_native(self._path, self.config.classes, self.topology):
            times = times[-1:] + [job.at for job in jobs]
            if times != sorted(times):
                raise _OutOfOrder
            self._check_rooms(jobs)
            terms.update([job.terms for job in jobs])
            yield jobs, share
        note_undeclared(self.config, self._path, terms)
