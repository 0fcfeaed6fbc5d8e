"""Three ways to choose a worker from loads and racks, for the core and the message node alike.

Workers are numbered in listed order, which breaks every remaining tie. `holders` have all of a
job's inputs and score 2. `partial` have at least one, and all in their racks score 1.
"""

from typing import Final

from neartime.policies.ranking import Ranking

EVERYONE: Final = 0  # the group of all workers; racks are numbered from 1
NO_RACK: Final = -1
OVERLOADED: Final = 0.8
UNKNOWN_LOAD: Final = float("inf")  # never wins on load, but is not known to be overloaded


class Board:
    """Each worker's rack, and its utilisation as its key in the ranking."""

    def __init__(self, ranking: Ranking, racks: list[int]) -> None:
        self.ranking = ranking
        self.racks = racks

    def load_balancing(self) -> int:
        return self.ranking.lowest(EVERYONE)

    def locality_only(self, holders: list[int], partial: list[int]) -> int:
        return self._least_loaded(holders or partial) if partial else self.load_balancing()

    def locality_aware(self, holders: list[int], partial: list[int]) -> int:
        if not partial:
            return self.load_balancing()
        if not holders:
            return self._least_loaded_beside(partial)
        loads = self.ranking.keys
        holder = self._least_loaded(holders)
        if not OVERLOADED <= loads[holder] < UNKNOWN_LOAD:
            return holder
        rack_mate = self._least_loaded_beside(partial)
        return rack_mate if loads[rack_mate] < loads[holder] else holder

    def _least_loaded_beside(self, workers: list[int]) -> int:
        racks = self.racks
        return self._least_loaded(
            [one if racks[one] == NO_RACK else self.ranking.lowest(racks[one]) for one in workers]
        )

    def _least_loaded(self, workers: list[int]) -> int:
        loads = self.ranking.keys
        best = workers[0]
        for worker in workers:
            if loads[worker] < loads[best] or (loads[worker] == loads[best] and worker < best):
                best = worker
        return best
