"""`locality-aware`: a holder, unless it is overloaded and a rack-mate is less so."""

from neartime.core.scheduler import Core
from neartime.policies.scored import Scored


class LocalityAware(Scored):
    def __init__(self, core: Core) -> None:
        super().__init__(core, "This worker had the best locality score, and then the least load.")

    def choose(self, holders: list[int], partial: list[int]) -> int:
        return self.board.locality_aware(holders, partial)
