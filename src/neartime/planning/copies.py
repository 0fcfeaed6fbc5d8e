"""Which files to copy where, so that the load on their holders evens out."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from neartime.planning.mix import TaskType
from neartime.planning.network import Network

WORTHWHILE: Final = 0.005  # a smaller share of capacity is not worth a word
_EVENING_STEPS: Final = 200
_TINY: Final = 1e-30


class Copy(Struct, frozen=True):
    file: str  # empty where the workload has no names: then it is all the data on `holders`
    holders: tuple[str, ...]
    to: list[str]
    reads: float  # its share of all task time


class Imbalance:
    """Each worker's load if the cluster were full, and each file's holders shared it at best."""

    def __init__(self, network: Network, mix: Sequence[TaskType]) -> None:
        self.network = network
        self.mix = mix
        demands: dict[tuple[str, tuple[str, ...], int, int], float] = {}
        for kind, type_index in zip(mix, network.type_of.tolist(), strict=True):
            key = (kind.name, kind.holders, kind.slots, type_index)
            demands[key] = demands.get(key, 0.0) + kind.rate * kind.work * kind.slots
        self._files = list(demands)
        self._reads = np.array(list(demands.values())) / network.demand.sum()

        # One "part" for each holder of each file. A type's routes begin with its holders.
        workers = len(network.slots)
        file_type = np.array([key[-1] for key in demands])
        holders = np.bincount(network.route_type, network.route_sink < workers)
        counts = holders[file_type].astype(int)
        file = self._part_file = np.repeat(np.arange(len(demands)), counts)
        nth = np.arange(len(file)) - (np.cumsum(counts) - counts)[file]
        worker = self._part_worker = network.route_sink[network.first_route[file_type[file]] + nth]
        whole = self._reads[file] * network.slots.sum()
        self._parts = whole / counts[file]
        for _ in range(_EVENING_STEPS):
            room = network.slots / (np.bincount(worker, self._parts, workers) + _TINY)
            wishes = self._parts * room[worker] + _TINY
            self._parts = whole * wishes / np.bincount(file, wishes)[file]
        self.excess = np.bincount(worker, self._parts, workers) - network.slots
        self.misplaced = float(np.maximum(self.excess, 0).sum() / network.slots.sum())

    def copies(self, most: int) -> list[Copy]:
        """Again and again, the file with most load on overfull holders to the emptiest node."""
        slots, names = self.network.slots, self.network.places
        excess, parts = self.excess.copy(), self._parts.copy()
        chosen: dict[tuple[str, tuple[str, ...]], Copy] = {}
        relief = 0.0
        # A node can make more room by leaving files to their other holders, if those have room.
        has_room = (excess < 0)[self._part_worker]
        elsewhere = np.bincount(self._part_file, has_room)[self._part_file] - has_room > 0
        yieldable = np.bincount(self._part_worker, parts * elsewhere, len(slots)).astype(float)
        for _ in range(most):
            overload = np.maximum(excess, 0)
            if overload.sum() < WORTHWHILE * slots.sum() / 2:
                break
            movable = np.minimum(parts, overload[self._part_worker])
            by_file = np.bincount(self._part_file, movable)
            file = int(by_file.argmax())
            name, holders, width, _ = self._files[file]
            room = np.where(slots >= width, -excess, 0.0)
            target = int(room.argmax())
            moved = min(by_file[file], room[target] + yieldable[target])
            if moved <= 0 or room[target] <= 0:
                break
            own = self._part_file == file
            taken = movable[own] * moved / by_file[file]
            parts[own] -= taken
            excess[self._part_worker[own]] -= taken
            excess[target] += min(moved, room[target])
            relief += moved
            copy = Copy(name, holders, [], float(self._reads[file]))
            if names[target] not in (*holders, *chosen.get((name, holders), copy).to):
                chosen.setdefault((name, holders), copy).to.append(names[target])
        return list(chosen.values()) if relief >= WORTHWHILE * slots.sum() else []

    def mix_with(self, copies: list[Copy]) -> list[TaskType]:
        added = {(copy.file, copy.holders): copy.to for copy in copies}
        return [
            replace(kind, holders=(*kind.holders, *added.get((kind.name, kind.holders), ())))
            for kind in self.mix
        ]
