"""The workers that the node has heard of, with their racks and loads."""

from neartime.policies.ranking import Ranking
from neartime.policies.scoring import EVERYONE, NO_RACK, UNKNOWN_LOAD, Board


class Roster:
    """A worker's load is its last report, plus `1 / slots` for each job assigned since."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.board = Board(Ranking(), [])
        self.names: list[str] = []  # in listed order
        self.numbers: dict[str, int] = {}
        self.racks: dict[str, str] = {}  # by worker
        self._groups: dict[str, int] = {}  # by rack

    def enrol(self, name: str) -> int:
        if name not in self.numbers:
            self.numbers[name] = self.board.ranking.add([EVERYONE], 0.0, len(self.names))
            self.names.append(name)
            self.board.racks.append(NO_RACK)
        return self.numbers[name]

    def set_racks(self, racks: dict[str, str]) -> None:
        for name in [*racks, *self.racks]:
            number = self.enrol(name)
            group = NO_RACK
            if name in racks:
                group = self._groups.setdefault(racks[name], len(self._groups) + 1)
            if group != self.board.racks[number]:
                self.board.racks[number] = group
                groups = [EVERYONE] if group == NO_RACK else [EVERYONE, group]
                self.board.ranking.regroup(number, groups, number)
        self.racks = racks

    def load(self, name: str) -> float:
        return self.board.ranking.keys[self.numbers[name]]

    def set_load(self, name: str, load: float) -> None:
        number = self.enrol(name)
        self.board.ranking.set(number, load, number)

    def count(self, name: str, jobs: int) -> None:
        # Rounded, so that loads that should tie do.
        self.set_load(name, max(0.0, round(self.load(name) + jobs / self.slots, 9)))

    def as_reported(self, reports: dict[str, float], holders: list[str]) -> "Roster":
        """The only workers that can win where loads are reported: those reported, and holders."""
        view = Roster(self.slots)
        for name in sorted({*reports, *holders}, key=self.numbers.__getitem__):
            view.set_load(name, reports.get(name, UNKNOWN_LOAD))
        view.set_racks({name: self.racks[name] for name in view.names if name in self.racks})
        return view
