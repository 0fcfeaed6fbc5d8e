"""`locality-only`: the least loaded holder, however long its queue."""

from neartime.core.scheduler import Core
from neartime.policies.scored import Scored


class LocalityOnly(Scored):
    def __init__(self, core: Core) -> None:
        super().__init__(core, "This was the least loaded holder.")

    def choose(self, holders: list[int], partial: list[int]) -> int:
        return self.board.locality_only(holders, partial)
