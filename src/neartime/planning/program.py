"""The linear program: route all the demand so that the fullest worker is as empty as can be.

HiGHS solves a small program whole. In a large one it routes some types at a time while the
others keep their routing, until the workers' prices prove that the rest has nothing to gain.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.optimize import linprog
from scipy.sparse import coo_array

from neartime.model.columns import Floats
from neartime.planning.balancing import balanced_shares
from neartime.planning.network import Network

TOLERANCE = 1e-3  # a large program's capacity is at most this share below the true one
_TYPES_AT_ONCE = 8_000
# Among routings of equal capacity, this much weight on total slot time picks the most local one.
_THRIFT = 1e-5
_TRACE = 1e-6  # a share that the balancing leaves on a route that it does not want


class Routing(Struct, frozen=True):
    utilisation: float  # of the fullest worker, at the mix's own rates
    shares: Floats  # of its type's tasks, by route
    feeds: Floats  # slots that a pool takes on a worker at capacity, by feed
    prices: Floats  # by sink: what one more slot there is worth, relative to the others


def solve(network: Network, types_at_once: int = _TYPES_AT_ONCE) -> Routing:
    types = len(network.demand)
    if types <= types_at_once:
        return _solve_part(network, np.zeros(len(network.route_type)), np.full(types, True))

    shares = balanced_shares(network)
    shares[shares < _TRACE] = 0.0
    shares /= _sum_by_type(network, shares)[network.route_type]
    free = np.full(types, False)
    # First the types that are split between routes, the heavy ones more surely.
    split = 1.0 - np.maximum.reduceat(shares, network.first_route[:-1])
    merit = split * network.demand * np.random.default_rng(0).random(types) ** 2
    bound = _lower_bound(network, np.ones(len(network.levels)))
    while True:
        free[np.argsort(np.where(free, np.inf, -merit))[: max(types_at_once, free.sum())]] = True
        routing = _solve_part(network, shares, free)
        bound = max(bound, _lower_bound(network, routing.prices))
        if free.all() or routing.utilisation <= bound * (1 + TOLERANCE):
            return routing
        cost = routing.prices[network.route_sink] * network.route_load
        cheapest = np.minimum.reduceat(cost, network.first_route[:-1])
        merit = _sum_by_type(network, shares * cost) - cheapest


def _sum_by_type(network: Network, by_route: Floats) -> Floats:
    return np.add.reduceat(by_route, network.first_route[:-1])


def _lower_bound(network: Network, prices: Floats) -> float:
    """At any prices, the workers must be worth what the types pay on their cheapest routes."""
    workers = len(network.slots)
    fair = np.append(prices[:workers], np.full(len(prices) - workers, np.inf))
    np.minimum.at(fair, network.feed_pool, prices[network.feed_worker])
    cost = fair[network.route_sink] * network.route_load
    paid = np.minimum.reduceat(cost, network.first_route[:-1]).sum()
    return float(paid / (prices[:workers] @ network.slots))


def _solve_part(network: Network, shares: Floats, free: NDArray[np.bool_]) -> Routing:
    """Route the `free` types at their best, while the others keep their `shares`."""
    # Scaled so that the optimum is near 1, where the solver's tolerances are meant to apply.
    scale = network.slots.sum() / network.demand.sum()
    is_free = free[network.route_type]
    load = scale * network.route_load
    sinks, workers = len(network.levels), len(network.slots)
    fixed_load = np.bincount(network.route_sink, np.where(is_free, 0.0, shares * load), sinks)

    # The variables: a share for each free route, slots for each feed, and the utilisation.
    routes, feeds = int(is_free.sum()), len(network.feed_pool)
    route, feed, size = np.arange(routes), routes + np.arange(feeds), routes + feeds + 1
    entries = (
        (load[is_free], network.route_sink[is_free], route),
        (-np.ones(feeds), network.feed_pool, feed),
        (np.ones(feeds), network.feed_worker, feed),
        (-network.slots, np.arange(workers), np.full(workers, size - 1)),
    )
    values, rows, columns = (np.concatenate(part) for part in zip(*entries, strict=True))
    type_rows = (np.cumsum(free) - 1)[network.route_type[is_free]]
    found = linprog(  # type: ignore[call-overload]  # the stubs leave out sparse matrices
        np.concatenate([_THRIFT * load[is_free], np.full(feeds, _THRIFT), [network.slots.sum()]]),
        A_ub=coo_array((values, (rows, columns)), shape=(sinks, size)),
        b_ub=-fixed_load,
        A_eq=coo_array((np.ones(routes), (type_rows, route)), shape=(int(free.sum()), size)),
        b_eq=np.ones(free.sum()),
        method="highs-ipm",
    )
    if not found.success:
        raise ArithmeticError(f"HiGHS could not solve the capacity program: {found.message}")
    shares = shares.copy()
    shares[is_free] = found.x[:routes]
    fullest = found.x[-1]
    prices = np.maximum(-found.ineqlin.marginals, 0.0)
    return Routing(float(fullest / scale), shares, found.x[routes:-1] / fullest, prices)
