"""What the solved capacity program means: the headroom, the bottleneck, and how to lift it."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from msgspec import Struct

from neartime.model.columns import Floats
from neartime.model.levels import LEVEL_NAMES, LOCAL, RACK
from neartime.model.topology import Topology
from neartime.planning.capacity import Capacity
from neartime.planning.copies import WORTHWHILE, Copy, Imbalance
from neartime.planning.mix import TaskType

USUAL_COPIES: Final = 20
_NOTICEABLE: Final = 0.01  # of a worker's slots
_NAMES_IN_A_SENTENCE: Final = 4


class CapacityPlan(Struct, frozen=True):
    """Rates are in tasks per second."""

    capacity: float
    ceiling: float  # the capacity if every task could run locally anywhere
    offered: float | None  # the workload's own rate, if it has one
    load: float | None  # offered / capacity
    headroom: float | None  # the share by which the offered rate can grow; negative if overloaded
    split: dict[str, float]  # the share of tasks at each level, at capacity
    beneficiaries: list[str]  # nodes whose data draws more work than they can do
    helpers: list[str]  # nodes that take that work on
    overloaded_racks: list[str]  # those that need help from outside
    bottleneck: str
    misplaced: float  # the share of task time whose data must move to reach the ceiling
    copies: list[Copy]
    capacity_with_copies: float | None  # found by solving again
    notes: list[str] = []


def advise(
    topology: Topology,
    mix: Sequence[TaskType],
    is_offered: bool = True,
    most_copies: int = USUAL_COPIES,
) -> CapacityPlan:
    """Unless `is_offered`, the mix's rates are only proportions."""
    solved = Capacity(topology, mix)
    network = solved.network
    rate = sum(kind.rate for kind in mix)
    ceiling = rate * float(network.slots.sum() / network.demand.sum())
    rates = np.bincount(network.type_of, [kind.rate for kind in mix])
    tasks = rates[network.route_type] * solved.routing.shares
    split = np.bincount(network.route_level, tasks / rate, len(LEVEL_NAMES))

    helping = np.array(network.levels)[network.feed_pool] > LOCAL
    given = np.bincount(network.feed_worker, solved.routing.feeds * helping, len(network.slots))
    # A node may pass on its own tasks only so as to help its rack, and then it is a helper.
    helps = given > _NOTICEABLE * network.slots
    beneficiaries = _names(solved, np.where(helps, 0.0, _sent_beyond(solved, LOCAL)))
    outside_help = set(_names(solved, _sent_beyond(solved, RACK)))
    racks = {node.rack: None for node in network.nodes if node.rack and node.name in outside_help}

    imbalance = Imbalance(network, mix)
    at_ceiling = solved.tasks_per_second >= ceiling * (1 - WORTHWHILE)
    copies = [] if at_ceiling else imbalance.copies(most_copies)
    lifted = Capacity(topology, imbalance.mix_with(copies)).tasks_per_second if copies else 0.0
    if lifted < solved.tasks_per_second * (1 + WORTHWHILE / 5):
        copies = []
    return CapacityPlan(
        solved.tasks_per_second,
        ceiling,
        rate if is_offered else None,
        1 / solved.scale if is_offered else None,
        solved.scale - 1 if is_offered else None,
        dict(zip(LEVEL_NAMES, np.round(split, 6).clip(0).tolist(), strict=True)),
        beneficiaries,
        _names(solved, given.astype(float)),
        list(racks),
        _bottleneck(solved, imbalance, ceiling, 1 - split[LOCAL]),
        imbalance.misplaced,
        copies,
        lifted if copies else None,
    )


def _sent_beyond(solved: Capacity, level: int) -> Floats:
    """By worker: the slots' worth of tasks on its data that run farther away than `level`."""
    network = solved.network
    workers = len(network.slots)
    far = np.bincount(network.route_type, solved.routing.shares * (network.route_level > level))
    at_holder = network.route_sink < workers
    holders = np.maximum(np.bincount(network.route_type, at_holder), 1)
    each = solved.scale * network.demand * far / holders
    sent = np.bincount(network.route_sink[at_holder], each[network.route_type[at_holder]], workers)
    return sent.astype(float)


def _names(solved: Capacity, slots: Floats) -> list[str]:
    network = solved.network
    return [
        network.places[worker] for worker in np.flatnonzero(slots > _NOTICEABLE * network.slots)
    ]


def _bottleneck(solved: Capacity, imbalance: Imbalance, ceiling: float, far: float) -> str:
    network = solved.network
    lost = round(1 - solved.tasks_per_second / ceiling, 9)  # the last digits vary with the solver
    if lost <= WORTHWHILE:
        return (
            "The slots are the limit. The data is spread well enough to keep them all at full"
            " speed, so only more slots or quicker tasks would add capacity."
        )
    order = np.argsort(-imbalance.excess, kind="stable")
    hot = order[imbalance.excess[order] > _NOTICEABLE * network.slots[order]]
    if not hot.size:
        return (
            "The widths of the tasks are the limit. Some fit only on the larger nodes, which"
            f" costs {lost:.1%} of capacity."
        )
    names = [network.places[worker] for worker in hot[:_NAMES_IN_A_SENTENCE]]
    more = f" and {len(hot) - len(names):,} more" if len(hot) > len(names) else ""
    share = network.slots[hot].sum() / network.slots.sum()
    drawn = share + imbalance.excess[hot].sum() / network.slots.sum()
    idle = solved.routing.prices[: len(network.slots)].min() < 1e-3 * solved.routing.prices.max()
    effect = (
        "Other nodes are not allowed or not able to take enough of those tasks, and stand idle"
        if idle and far < imbalance.misplaced / 2
        else f"So {far:.1%} of tasks must read from afar, and run slower"
    )
    return (
        f"The placement of data is the limit. The data on {', '.join(names)}{more} draws"
        f" {drawn:.1%} of the work to {share:.1%} of the slots. {effect}, which costs"
        f" {lost:.1%} of capacity."
    )
