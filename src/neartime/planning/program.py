"""The linear program: route all the demand so that the fullest worker is as empty as can be."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.optimize import linprog
from scipy.sparse import coo_array

from neartime.planning.network import Network

Floats = NDArray[np.float64]

# Among routings of equal capacity, this much weight on total slot time picks the most local one.
_THRIFT = 1e-5


class Routing(Struct, frozen=True):
    utilisation: float  # of the fullest worker, at the mix's own rates
    shares: Floats  # of its type's tasks, by route
    feeds: Floats  # share of the worker's slots at capacity, by feed
    prices: Floats  # by sink: what one more slot there is worth, relative to the others


def solve(network: Network) -> Routing:
    # Scaled so that the optimum is near 1, where the solver's tolerances are meant to apply.
    scale = network.slots.sum() / network.demand.sum()
    load = scale * network.demand[network.route_type] * network.route_slowdown
    routes, feeds, workers = len(load), len(network.feed_pool), len(network.slots)
    route, feed = np.arange(routes), routes + np.arange(feeds)
    size = routes + feeds + 1
    sinks = coo_array(
        (
            np.concatenate([load, -np.ones(feeds), np.ones(feeds), -network.slots]),
            (
                np.concatenate(
                    [network.route_sink, network.feed_pool, network.feed_worker, np.arange(workers)]
                ),
                np.concatenate([route, feed, feed, np.full(workers, size - 1)]),
            ),
        ),
        shape=(len(network.levels), size),
    )
    types = coo_array((np.ones(routes), (network.route_type, route)), (len(network.demand), size))
    cost = np.concatenate([_THRIFT * load, np.full(feeds, _THRIFT), [network.slots.sum()]])
    found = linprog(cost, sinks, np.zeros(sinks.shape[0]), types, np.ones(types.shape[0]))
    assert found.x is not None
    fullest = found.x[-1]
    fed = found.x[routes:-1] / fullest / np.maximum(network.slots[network.feed_worker], 1)
    return Routing(float(fullest / scale), found.x[:routes], fed, -found.ineqlin.marginals)
