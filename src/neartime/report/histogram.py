"""Latencies in bins 0.3% wide, which can be added over seeds and drawn."""

import math
from typing import Final

import numpy as np

from neartime.model.columns import CHUNK_ROWS, Array

BINS_PER_DOUBLING: Final = 256
RESOLUTION: Final = 1e-6  # seconds, as in the runs table


def histogram(seconds: Array) -> dict[int, int]:
    counts: dict[int, int] = {}
    for first in range(0, len(seconds), CHUNK_ROWS):
        ticks = np.maximum(seconds[first : first + CHUNK_ROWS] / RESOLUTION, 1)
        bins = np.rint(np.log2(ticks) * BINS_PER_DOUBLING).astype(np.intp)
        filled, sizes = np.unique(bins, return_counts=True)
        for index, size in zip(filled.tolist(), sizes.tolist(), strict=True):
            counts[index] = counts.get(index, 0) + size
    return counts


def bin_seconds(index: int) -> float:
    return float(RESOLUTION * 2 ** (index / BINS_PER_DOUBLING))


def rank(percentile: float, count: int) -> int:
    """How many of `count` jobs must be within a limit for the percentile to be within it."""
    # Without the rounding, 99.9% of 1,000 would come to a hair over 999.
    return max(math.ceil(round(percentile * count / 100, 6)), 1)


def at_rank(counts: dict[int, int], wanted: int) -> float | None:
    for index in sorted(counts):
        wanted -= counts[index]
        if wanted <= 0:
            return bin_seconds(index)
    return None
