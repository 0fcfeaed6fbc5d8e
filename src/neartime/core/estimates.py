"""Task times and level slowdowns, learned for each kind of task from those that finished."""

from typing import Final

from neartime.core.state import Kind
from neartime.model.levels import LOCAL
from neartime.model.topology import PerLevel

FIRST_GUESS_SECONDS: Final = 1.0
# Fetching is timed apart from working, so each task measures its slowdown well and the
# configured speed can yield quickly.
GUESS_WORTH_TASKS: Final = 0.5
MEMORY_TASKS: Final = 500  # older tasks fade, so that estimates follow a changing cluster
MAX_KINDS: Final = 10_000
_SHORTEST_SECONDS: Final = 1e-6


class Estimates:
    def __init__(self, speeds: PerLevel) -> None:
        self.guesses = [speeds[0] / speed for speed in list(speeds)]
        self.kinds: dict[str, Kind] = {}

    def kind(self, name: str) -> Kind:
        kind = self.kinds.get(name)
        if kind is None:
            if len(self.kinds) >= MAX_KINDS:
                del self.kinds[next(iter(self.kinds))]
            kind = self.kinds[name] = Kind(FIRST_GUESS_SECONDS, self.guesses.copy())
        return kind

    def learn(self, kind: Kind, level: int, seconds: float, fetch: float) -> None:
        """Take in a task that held a slot for `seconds`, of which `fetch` went on its inputs."""
        work = max(seconds - fetch, _SHORTEST_SECONDS)
        kind.finished += 1
        kind.seconds += (work - kind.seconds) / min(kind.finished, MEMORY_TASKS)
        if level == LOCAL:
            return
        kind.finished_at[level] += 1
        seen = min(kind.finished_at[level], MEMORY_TASKS)
        kind.fetching[level] += (fetch - kind.fetching[level]) / seen
        kind.working[level] += (work - kind.working[level]) / seen
        measured = 1.0 + kind.fetching[level] / kind.working[level]
        trust = seen / (seen + GUESS_WORTH_TASKS)
        kind.slowdowns[level] = trust * measured + (1.0 - trust) * self.guesses[level]
