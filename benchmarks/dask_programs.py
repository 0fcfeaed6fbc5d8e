"""Ordinary Dask programs, for comparing a steered cluster with a plain one.

Each takes the client and the seconds for which its main tasks sleep, and returns plain data.
With no seconds, as in the tests, the data is small too.
"""

import time
from operator import add
from uuid import uuid4

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import as_completed


def slowly(value, seconds):
    time.sleep(seconds)
    return value


def slow_add(left, right, seconds):
    return slowly(add(left, right), seconds)


def _array(seconds, side=8):
    """Whole numbers, so that the order of additions changes nothing."""
    chunk = 500 if seconds else 10
    numbers = da.random.default_rng(0).integers(9, size=(side * chunk,) * 2, chunks=chunk)
    return _slow_blocks(numbers, seconds)


def _slow_blocks(array, seconds):
    # Dask can mishandle a key that the last program, fused differently, has yet to release.
    return array.map_blocks(slowly, seconds, meta=array._meta, name=f"slowly-{uuid4().hex}")


def _partition(number, seconds, rows):
    random = np.random.default_rng(number)
    columns = {"key": random.integers(5_000, size=rows), "value": random.integers(9, size=rows)}
    return slowly(pd.DataFrame(columns), seconds)


def frame(seconds, partitions=40, rows=20_000):
    partitions = partitions if seconds else partitions // 4
    meta = _partition(0, 0, 0)
    return dd.from_map(_partition, range(partitions), args=(seconds, rows), meta=meta)


def slow_partitions(frame, seconds):
    return frame.map_partitions(slowly, seconds, meta=frame._meta)


def array_reduction(client, seconds):
    return _array(seconds, side=10).sum(axis=0).compute().tolist()


def array_transpose(client, seconds):
    array = _array(seconds)
    return _slow_blocks(array + array.T, seconds).max(axis=1).compute().tolist()


def array_anomaly(client, seconds):
    array = _array(seconds)
    return _slow_blocks(array - array.max(axis=0), seconds).sum().compute().item()


def array_overlap(client, seconds):
    shifted = _array(seconds, side=6).map_overlap(np.roll, depth=1, boundary=0, shift=1, axis=0)
    return _slow_blocks(shifted, seconds).sum(axis=0).compute().tolist()


def array_rechunk(client, seconds):
    array = _array(seconds, side=6)
    columns = array.rechunk((-1, len(array) // 30), method="p2p")
    return _slow_blocks(columns, seconds).sum(axis=0).compute().tolist()


def frame_groupby(client, seconds):
    return frame(seconds, 80).groupby("key").value.sum().compute().to_dict()


def frame_shuffle(client, seconds):
    shuffled = slow_partitions(frame(seconds).shuffle("key"), seconds)
    return (
        shuffled.map_partitions(lambda part: part.key.nunique(), meta=(None, int)).sum().compute()
    )


def frame_merge(client, seconds):
    right = frame(seconds, 16, rows=300).rename(columns={"value": "other"})
    merged = slow_partitions(frame(seconds).merge(right, on="key", broadcast=False), seconds)
    return (merged.value * merged.other).sum().compute()


def bag_fold(client, seconds):
    numbers = db.range(8_000, npartitions=80).map_partitions(slowly, seconds)
    return sorted(numbers.foldby(lambda number: number % 7, add, 0).compute())


def delayed_tree(client, seconds):
    level = [dask.delayed(slowly)(number, seconds) for number in range(64)]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [dask.delayed(slow_add)(left, right, seconds) for left, right in pairs]
    return level[0].compute()


def delayed_chains(client, seconds):
    chains = [dask.delayed(np.full)(500_000, number) for number in range(24)]
    for _ in range(4):
        chains = [dask.delayed(slow_add)(chain, 1, seconds) for chain in chains]
    return dask.compute(*(chain.sum() for chain in chains))


def futures_on_shared_data(client, seconds):
    shared = client.scatter(np.arange(500_000), hash=False)
    sums = client.map(slow_add, range(60), right=shared, seconds=seconds, pure=False)
    ends = [client.submit(slowly, client.submit(np.sum, each), seconds) for each in sums]
    del sums
    return sorted(result for _, result in as_completed(ends, with_results=True))


PROGRAMS = [
    array_reduction, array_transpose, array_anomaly, array_overlap, array_rechunk, frame_groupby,
    frame_shuffle, frame_merge, bag_fold, delayed_tree, delayed_chains, futures_on_shared_data,
]  # fmt: skip
