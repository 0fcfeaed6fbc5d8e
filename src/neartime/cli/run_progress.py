"""Telling how a run is going: one live line on a terminal, and plain lines anywhere else."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from neartime.cli.run_output import OrderedOutput
from neartime.live.commands.job import TaskEnd
from neartime.live.commands.plan import JobPlan
from neartime.model.runlog import CANCELLED, DONE, FAILED, SKIPPED
from neartime.model.units import format_duration
from neartime.report.words import count, printable
from neartime.store.printed import tail

_BAR_CELLS = 20
_REDRAW_SECONDS = 0.1
_FIRST_LINE_SECONDS = 5.0
_LONGEST_SILENCE_SECONDS = 60.0
_TAIL_BYTES = 1000
_TAIL_LINES = 5
# Past this many, a failure gets one line, and skipped tasks only a count.
_TOLD_IN_FULL = 20


class _Failure(NamedTuple):
    """As `--json` gives it."""

    job: str
    stage: str
    task: int
    input: str
    node: str
    cause: str
    stderr: str  # its end


class Tally:
    """How the tasks have ended so far."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.outcomes: Counter[int] = Counter()
        self.up_to_date = 0
        # Both by position in the run's output.
        self._failures: dict[int, _Failure] = {}
        self._skipped: dict[int, str] = {}

    def add(self, position: int, plan: JobPlan, end: TaskEnd) -> None:
        self.outcomes[end.outcome] += 1
        self.up_to_date += not end.ran
        if end.outcome == FAILED:
            stderr = tail(end.stderr, _TAIL_BYTES).decode(errors="replace")
            self._failures[position] = _Failure(*_task(plan, end), end.node, end.cause, stderr)
        elif end.outcome == SKIPPED and len(self._skipped) < _TOLD_IN_FULL:
            self._skipped[position] = f"{_task_name(*_task(plan, end))} skipped: {end.cause}"

    def counts(self, running: int = 0) -> str:
        others = {
            "up to date": self.up_to_date,
            "running": running,
            "failed": self.outcomes[FAILED],
            "skipped": self.outcomes[SKIPPED],
            "cancelled": self.outcomes[CANCELLED],
        }
        done = f"{self.outcomes[DONE] - self.up_to_date:,} of {count(self.total, 'task')} done"
        return ", ".join([done, *(f"{n:,} {state}" for state, n in others.items() if n)])

    def failures(self) -> list[dict[str, object]]:
        """For `--json`."""
        return [failure._asdict() for _, failure in sorted(self._failures.items())]

    def setbacks(self) -> Iterator[str]:
        for number, (_, failure) in enumerate(sorted(self._failures.items())):
            where = f" on {failure.node}" if failure.node else ""
            yield f"{_task_name(*failure[:4])} failed{where}: {failure.cause}"
            if number < _TOLD_IN_FULL:
                yield from (f"  | {line}" for line in failure.stderr.splitlines()[-_TAIL_LINES:])
        yield from (line for _, line in sorted(self._skipped.items()))
        if untold := self.outcomes[SKIPPED] - len(self._skipped):
            yield f"{count(untold, 'more task')} skipped"


def _task(plan: JobPlan, end: TaskEnd) -> tuple[str, str, int, str]:
    return plan.name, end.stage, end.index, plan.by_dependency[end.stage].label(end.index)


def _task_name(job: str, stage: str, index: int, input: str) -> str:
    return f"{job}/{stage}/{index}" + (f" ({input})" if input else "")


class Progress:
    def __init__(self, tally: Tally, output: OrderedOutput) -> None:
        self._tally = tally
        self._output = output
        self._is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._is_drawn = False
        self._beside_ours = [
            stream
            for stream in output.ends_in_mid_line
            if os.path.sameopenfile(stream.fileno(), sys.stderr.fileno())
        ]
        self.due = _REDRAW_SECONDS if self._is_live else _FIRST_LINE_SECONDS

    def show(self, now: float, running: int) -> None:
        if now < self.due:
            return
        tally = self._tally
        text = f"{tally.counts(running)}, {format_duration(round(now))}"
        if not self._is_live:
            self.due = now + min(max(now / 2, _FIRST_LINE_SECONDS), _LONGEST_SILENCE_SECONDS)
            self.say(f"neartime: {text}")
            return
        self.due = now + _REDRAW_SECONDS
        # Drawing would wipe out a task's unfinished last line.
        if not self._is_mid_line():
            filled = _BAR_CELLS * tally.outcomes.total() // tally.total
            line = f"[{'#' * filled:-<{_BAR_CELLS}}] {text}"
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            _write(f"\r{line[: width - 1]}\x1b[K")
            self._is_drawn = True

    def clear(self) -> None:
        if self._is_drawn:
            _write("\r\x1b[K")
            self._is_drawn = False

    def say(self, line: str) -> None:
        self.make_room()
        _write(printable(line) + "\n")

    def make_room(self) -> None:
        """Leave the cursor at the start of an empty line."""
        self.clear()
        if self._is_mid_line():
            _write("\n")
            for stream in self._beside_ours:
                self._output.ends_in_mid_line[stream] = False

    def _is_mid_line(self) -> bool:
        return any(self._output.ends_in_mid_line[stream] for stream in self._beside_ours)


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
