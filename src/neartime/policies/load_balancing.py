"""`load-balancing`: the least loaded worker, wherever the data is."""

from neartime.core.scheduler import Core
from neartime.policies.scored import Scored


class LoadBalancing(Scored):
    def __init__(self, core: Core) -> None:
        super().__init__(core, "This was the least loaded worker.")

    def choose(self, holders: list[int], partial: list[int]) -> int:
        return self.board.load_balancing()
