"""Random task times and arrival times, drawn many at once."""

import math

import numpy as np
from msgspec import Struct
from numpy.random import Generator

from neartime.formats.config.scenario import Bursts
from neartime.model.columns import Array


class Work(Struct, frozen=True):
    """A distribution of seconds at local speed."""

    distribution: str
    mean: float
    parameter: float = 0.0  # lognormal: the cv; pareto: the shape; geometric: the tick
    samples: Array | None = None

    def draw(self, count: int, random: Generator) -> Array:
        if self.samples is not None:
            return random.choice(self.samples, count)
        match self.distribution:
            case "constant":
                return np.full(count, self.mean)
            case "lognormal":
                variance = math.log1p(self.parameter**2)
                return random.lognormal(math.log(self.mean) - variance / 2, variance**0.5, count)
            case "pareto":
                least = self.mean * (self.parameter - 1) / self.parameter
                return least * (1 + random.pareto(self.parameter, count))
            case "geometric":
                return self.parameter * random.geometric(self.parameter / self.mean, count)
            case _:
                return random.exponential(self.mean, count)


class Arrivals:
    """A Poisson stream. With bursts its rate switches between two values at random times."""

    def __init__(self, rate: float, bursts: Bursts | None, random: Generator) -> None:
        self._random = random
        self._rates = [rate, rate]  # calm, and in a burst
        self._lengths = [math.inf, math.inf]
        self._phase = 0
        self._switch = math.inf
        if bursts is not None:
            time_share = bursts.share / bursts.peak
            self._rates = [rate * (1 - bursts.share) / (1 - time_share), rate * bursts.peak]
            self._lengths = [bursts.length * (1 - time_share) / time_share, bursts.length]
            self._phase = int(random.random() < time_share)
            self._switch = random.exponential(self._lengths[self._phase])

    def between(self, start: float, end: float) -> Array:
        """The times in order. Each call must start where the last one ended."""
        pieces = []
        while self._switch < end:
            pieces.append(self._steady(start, self._switch))
            start = self._switch
            self._phase = 1 - self._phase
            self._switch += self._random.exponential(self._lengths[self._phase])
        return np.concatenate([*pieces, self._steady(start, end)])

    def _steady(self, start: float, end: float) -> Array:
        count = self._random.poisson(self._rates[self._phase] * (end - start))
        return np.sort(self._random.uniform(start, end, count))
