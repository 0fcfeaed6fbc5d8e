"""How task times spread about their mean, and so how long the slowest of many takes.

All times here are in mean task times. A "tail" is the chance of taking longer.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Final

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, digamma, ndtri, zeta

from neartime.model.columns import Floats

CONFIDENCE: Final = 0.99  # with which a quantile is bounded from samples
_LARGE_LOG_SHAPE: Final = 40.0  # past this, ψ(a + 1) is ln a to the last digit
_TRIGAMMA_OF_ONE: Final = math.pi**2 / 6


class ForkTail:
    """The closed form of Nguyen et al. (2018): F(x) = (1 − e^(−x/b))^a, with a from the cv.

    The slowest of k such tasks has the same form with ka in place of a.
    """

    def __init__(self, cv: float) -> None:
        self.cv = cv
        cvs, log_shapes = _shapes_by_cv()
        if cv >= cvs[0]:
            self._log_shape = float(np.interp(cv, cvs, log_shapes))
        else:
            self._log_shape = math.sqrt(_TRIGAMMA_OF_ONE) / max(cv, 1e-12) - np.euler_gamma
        self._scale = 1 / _moments(self._log_shape)[0]

    def slowest(self, tasks: int, tails: Floats) -> Floats:
        log_shape = self._log_shape + math.log(tasks)
        log_chance = np.log1p(-tails)
        if log_shape > _LARGE_LOG_SHAPE:
            return self._scale * (log_shape - np.log(-log_chance))
        return -self._scale * np.log(-np.expm1(log_chance * math.exp(-log_shape)))

    def moments(self, tasks: int) -> tuple[float, float]:
        """The mean and variance of the slowest."""
        mean, variance = _moments(self._log_shape + math.log(tasks))
        return self._scale * mean, self._scale**2 * variance


class Measured:
    """Bounds from samples, which hold even if a job's tasks are slow together."""

    def __init__(self, samples: Sequence[float] | Floats) -> None:
        times = np.sort(np.asarray(samples, dtype=float))
        self.count = len(times)
        self.seconds = float(times.mean())
        self.cv = float(times.std()) / self.seconds
        # A few outliers can inflate the mean, which would make the tail look short beside it.
        error = float(ndtri(CONFIDENCE)) * self.cv / math.sqrt(self.count)
        self._caution = 1 + error
        self._times = times / self.seconds
        ranks = np.unique(np.geomspace(1, self.count, 2000).round().astype(int))
        self._tails = tail_bound(ranks, self.count)
        self._bounds = self._times[-ranks]
        # Hill's estimate of the power by which the tail grows, raised by its own error.
        top = min(self.count - 1, math.isqrt(self.count))
        longest = self._times[-top - 1 :]
        longest = longest[longest > 0]
        growth = np.log(longest[1:] / longest[0]).mean() if len(longest) > 1 else 1.0
        self._power = min(1.0, float(growth) * (1 + 1 / math.sqrt(max(top, 1))))

    def slowest(self, tasks: int, tails: Floats) -> Floats:
        """The time that each task passes with a chance of at most tail / tasks."""
        each = tails / tasks
        rank = np.searchsorted(self._tails, each, side="right") - 1
        beyond_samples = np.maximum(self._tails[0] / each, 1.0) ** self._power
        times: Floats = self._caution * self._bounds[np.maximum(rank, 0)] * beyond_samples
        return times

    def moments(self, tasks: int) -> tuple[float, float]:
        chances = np.diff(np.linspace(0, 1, self.count + 1) ** tasks)
        mean = float(chances @ self._times)
        return mean, float(chances @ (self._times - mean) ** 2)

    def seen(self, tasks: int, tail: float) -> float:
        """The plain estimate of `slowest`, for independent tasks and with no margin."""
        return float(np.quantile(self._times, (1 - tail) ** (1 / tasks), method="lower"))


Shape = ForkTail | Measured


def tail_bound(ranks: NDArray[np.int_], count: int) -> Floats:
    """The most, with `CONFIDENCE`, that lies beyond the rank-th longest of `count` samples."""
    return np.asarray(betaincinv(ranks, count - ranks + 1, CONFIDENCE), dtype=float)


def samples_needed(tail: float) -> int:
    """The fewest whose longest bounds that quantile."""
    return math.ceil(math.log1p(-CONFIDENCE) / math.log1p(-tail))


def _moments(log_shape: float) -> tuple[float, float]:
    if log_shape > _LARGE_LOG_SHAPE:
        return log_shape + np.euler_gamma, _TRIGAMMA_OF_ONE
    after = math.exp(log_shape) + 1
    return float(digamma(after)) + np.euler_gamma, _TRIGAMMA_OF_ONE - float(zeta(2, after))


@cache
def _shapes_by_cv() -> tuple[Floats, Floats]:
    """A table, since solving for each of 10,000 stages would take longer than all the rest."""
    log_shapes = np.linspace(_LARGE_LOG_SHAPE, -12, 26_001)
    after = np.exp(log_shapes) + 1
    cvs = np.sqrt(_TRIGAMMA_OF_ONE - zeta(2, after)) / (digamma(after) + np.euler_gamma)
    return cvs, log_shapes
