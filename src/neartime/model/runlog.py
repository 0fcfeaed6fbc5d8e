"""The record of a run, live or simulated, from which every table, summary and page is made.

Rows are packed, because a simulation holds ten million. `struct.iter_unpack` reads them one by
one, and `numpy.frombuffer` reads them as columns.
"""

import struct
from typing import Final, get_args

from neartime.model.reasons import Promise, Verdict
from neartime.model.targets import Terms

# How a stretch on a slot, a task or a job ended.
DONE: Final = 0
PAUSED: Final = 1  # stretches only
FAILED: Final = 2
LOST: Final = 3  # stretches only: the worker or an input went away
CANCELLED: Final = 4
SKIPPED: Final = 5  # tasks only: one that it waited for did not succeed
REFUSED: Final = 6  # jobs only: turned away at submission
UNFINISHED: Final = 7
OUTCOME_NAMES: Final = (
    "done", "paused", "failed", "lost", "cancelled", "skipped", "refused", "unfinished",
)  # fmt: skip

PROMISES: Final[tuple[Promise, ...]] = get_args(Promise)

# Column -> struct code. `job` is a row of the jobs, and `stage`, `worker` and `terms` index the
# log's lists. `fetch` is the seconds that the task spent on its inputs, in its last stretch.
STRETCH_COLUMNS: Final = {
    "job": "i", "stage": "i", "task": "i", "worker": "i", "level": "b", "outcome": "b",
    "arrived": "d", "start": "d", "end": "d", "fetch": "f", "slots": "h",
}  # fmt: skip
# `in_lane` is false for a job that ran as best effort, whatever it asked for.
JOB_COLUMNS: Final = {
    "terms": "i", "arrived": "d", "promise": "b", "in_lane": "?", "outcome": "b", "end": "d",
}  # fmt: skip

STRETCH: Final = struct.Struct("<" + "".join(STRETCH_COLUMNS.values()))
JOB: Final = struct.Struct("<" + "".join(JOB_COLUMNS.values()))

_pack_stretch: Final = STRETCH.pack
_pack_job: Final = JOB.pack
_ENDING: Final = struct.Struct("<" + "".join(list(JOB_COLUMNS.values())[2:]))
_pack_ending: Final = _ENDING.pack_into
_ENDING_BYTES: Final = _ENDING.size
_PROMISE_CODES: Final = {promise: code for code, promise in enumerate(PROMISES)}
_JOB_BYTES: Final = JOB.size


class RunLog:
    def __init__(self) -> None:
        self.stretches = bytearray()
        self.jobs = bytearray()
        self.job_count = 0
        self._forgotten = 0  # jobs
        self.job_names: dict[int, str] = {}  # generated jobs have none, to save memory
        # Each maps a value to its index, so `list(...)` of it maps back.
        self.stages: dict[str, int] = {}
        self.workers: dict[str, int] = {}
        self.terms: dict[Terms, int] = {}
        self._latest_terms: Terms | None = None
        self._latest_index = 0
        # What only a live run measures.
        self.fetched_bytes = [0, 0, 0, 0]  # by level
        self.peak_memory: dict[tuple[int, str], int] = {}  # by job and stage

    def job_name(self, job: int) -> str:
        return self.job_names.get(job) or f"j{job + 1}"

    def forget(self) -> None:
        """Drop all rows, for a session that never ends. Only new stretches can be read after it."""
        self._forgotten = self.job_count
        self.stretches, self.jobs = bytearray(), bytearray()
        self.job_names, self.stages, self.workers, self.terms = {}, {}, {}, {}
        self.peak_memory = {}
        self._latest_terms = None

    def add_job(self, name: str, terms: Terms, arrived: float) -> int:
        job = self.job_count
        self.job_count = job + 1
        if name:
            self.job_names[job] = name
        if terms is not self._latest_terms:
            self._latest_terms = terms
            self._latest_index = self.terms.setdefault(terms, len(self.terms))
        self.jobs += _pack_job(self._latest_index, arrived, 0, True, UNFINISHED, arrived)
        return job

    def end_job(self, job: int, verdict: Verdict, outcome: int, end: float) -> None:
        rows_end = (job + 1 - self._forgotten) * _JOB_BYTES
        if rows_end > 0:
            promise, in_lane = _PROMISE_CODES[verdict.promise], verdict.treatment == "lane"
            _pack_ending(self.jobs, rows_end - _ENDING_BYTES, promise, in_lane, outcome, end)

    def add_stretch(
        self,
        job: int,
        stage: str,
        task: int,
        worker: str,
        level: int,
        outcome: int,
        arrived: float,
        start: float,
        end: float,
        fetch: float,
        slots: int = 1,
    ) -> None:
        if outcome == PAUSED and end == start:
            return  # paused at the instant that it started, it never held the slot
        stage_index = _index(self.stages, stage)
        worker_index = _index(self.workers, worker)
        self.stretches += _pack_stretch(
            job, stage_index, task, worker_index, level, outcome, arrived, start, end, fetch, slots
        )


def _index(names: dict[str, int], name: str) -> int:
    index = names.get(name)
    if index is None:
        index = names[name] = len(names)
    return index
