"""A nearly balanced routing, found fast, from which the exact solver has little left to do.

Each type spreads its tasks over its routes in proportion to (slowdown × price) ** -sharpness.
A worker's price rises while it is fuller than the average. This is Sinkhorn's matrix scaling.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from neartime.model.columns import Floats
from neartime.planning.network import Network

_SHARPNESS = (2, 5, 10, 20, 40, 80, 160)
_MOST_STEPS = 1500  # at each sharpness
_BALANCED = 1.0001  # the fullest worker, against the average
_LOG_RANGE = 300.0  # two weights within it multiply to a number that a float can hold


def balanced_shares(network: Network) -> Floats:
    """Each route's share of its type's tasks."""
    workers, sinks = len(network.slots), len(network.levels)
    routes = csr_array(
        (np.ones(len(network.route_sink)), network.route_sink, network.first_route),
        shape=(len(network.demand), sinks),
    )
    # A sink's weight is the mean of its workers', and a worker is a sink of itself.
    own = np.arange(workers)
    sink, worker = np.append(own, network.feed_pool), np.append(own, network.feed_worker)
    members = csr_array((1 / np.bincount(sink)[sink], (sink, worker)), shape=(sinks, workers))
    slots = np.maximum(network.slots, 1e-9)

    log_price = np.zeros(workers)
    sharpest = _LOG_RANGE / (1 + np.abs(np.log(network.slowdowns)).max())
    for sharpness in np.unique(np.minimum(_SHARPNESS, sharpest)):
        nearness = network.slowdowns**-sharpness
        for _ in range(_MOST_STEPS):
            log_price = np.minimum(log_price - log_price.min(), _LOG_RANGE / sharpness)
            appeal = np.exp(-sharpness * log_price)
            weight = nearness * (members @ appeal)
            total = routes @ weight
            pull = (routes.T @ (network.demand / total)) * nearness * network.slowdowns
            load = appeal * (members.T @ pull)
            fullness = load / slots * (slots.sum() / load.sum())
            if fullness.max() < _BALANCED:
                break
            log_price += np.log(np.clip(fullness, 1 / math.e, math.e)) / sharpness
    shares: Floats = weight[network.route_sink] / total[network.route_type]
    return shares
