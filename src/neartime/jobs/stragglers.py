"""When a running task that is safe to repeat should get a second copy."""

from typing import Final, cast

from neartime.core.alarms import Alarms
from neartime.core.durations import History, unit
from neartime.core.state import NEVER
from neartime.jobs.records import Attempt

# A task lags once it has run twice as long as most of its kind need.
_MOST: Final = 0.9
_LAG_FACTOR: Final = 2.0
# A second copy for a task that quick costs more than it can save.
_SHORTEST_LAG_SECONDS: Final = 0.01


class Stragglers:
    def __init__(self, history: History) -> None:
        self.history = history
        self.alarms = Alarms()

    def watch(self, attempt: Attempt, now: float) -> None:
        """The attempt has started or resumed."""
        attempt.running_since = now
        self.alarms.set(max(now, self._next_look(attempt, now)), (attempt, now))

    def pop(self, now: float) -> Attempt | None:
        """Attend to the next alarm, and return its attempt if that should be copied now."""
        attempt, since = cast("tuple[Attempt, float]", self.alarms.pop())
        if attempt.running_since != since or attempt.id not in attempt.run.attempts:
            return None
        at = self._next_look(attempt, now)
        if at > now:
            self.alarms.set(at, (attempt, since))
            return None
        return attempt

    def _next_look(self, attempt: Attempt, now: float) -> float:
        stage = attempt.run
        began = attempt.running_since - attempt.seconds_held
        look_again = now + max((now - began) / 4.0, _SHORTEST_LAG_SECONDS)
        durations = self.history.of(attempt.needs)
        if not durations.known:
            return look_again
        lag = _LAG_FACTOR * unit(attempt.needs) * durations.quantile(_MOST)
        lags_at = began + max(lag, _SHORTEST_LAG_SECONDS)
        if attempt.due < NEVER and stage.job.verdict.treatment == "lane":
            # It threatens the target once a fresh copy has only just time to wait and to run.
            return max(lags_at, attempt.due - 2.0 * lag)
        # With no target to threaten, it is copied only once it holds up its stage.
        if stage.unsettled > max(1, stage.size // 4):
            return max(lags_at, look_again)
        return lags_at
