"""A scenario's faults: nodes that crash, drain or slow down, and that come back."""

from collections import Counter
from functools import partial
from math import prod
from random import Random

from neartime.formats.config.scenario import Fault
from neartime.model.topology import Node, Topology
from neartime.simulation.clusters import Atlas
from neartime.simulation.engine import Engine


def inject(engine: Engine, faults: list[Fault], topology: Topology, seed: int) -> None:
    health = _Health()
    atlas = Atlas(topology)
    for number, fault in enumerate(faults):
        nodes = atlas.find(fault.on, strict=False) if fault.on else topology.working_nodes
        if fault.at is not None:
            engine.at(fault.at, partial(health.strike, fault, nodes))
        elif nodes:
            _strike_at_random(health, fault, nodes, Random(f"fault {number} {seed}"), engine)


class _Health:
    """Faults may overlap on a node. It is well again when the last of them is over."""

    def __init__(self) -> None:
        self._ailments: dict[Node, Counter[tuple[str, float]]] = {}

    def strike(self, fault: Fault, nodes: list[Node], engine: Engine) -> None:
        self._change(fault, nodes, 1, engine)
        if fault.lasts is not None:
            engine.at(engine.now + fault.lasts, partial(self._change, fault, nodes, -1))

    def _change(self, fault: Fault, nodes: list[Node], change: int, engine: Engine) -> None:
        for node in nodes:
            ailments = self._ailments.setdefault(node, Counter())
            ailments[fault.kind, fault.factor or 1.0] += change
            engine.slow_down(node.name, prod(factor for _, factor in ailments.elements()))
            if ailments["crash", 1.0]:
                engine.remove_worker(node.name)
                continue
            workers = engine.core.cluster.by_name
            if node.name not in workers:
                engine.add_worker(node)
            draining = bool(ailments["drain", 1.0]) or not node.in_service
            if workers[node.name].draining != draining:
                engine.drain(node.name, draining)


def _strike_at_random(
    health: _Health, fault: Fault, nodes: list[Node], random: Random, engine: Engine
) -> None:
    def strike(engine: Engine) -> None:
        health.strike(fault, [random.choice(nodes)], engine)
        _strike_at_random(health, fault, nodes, random, engine)

    assert fault.every is not None
    engine.at(engine.now + random.expovariate(1 / fault.every), strike)
