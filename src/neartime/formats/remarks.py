"""What a reader left out or had to change, counted by reason, so that nothing goes unsaid."""

from pathlib import Path

from neartime.model.errors import InputError


class Remarks:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: dict[str, int] = {}  # why rows could not be used -> how many
        self._changed: dict[str, int] = {}
        self._first: dict[str, str] = {}

    def skip(self, reason: str, place: int | str) -> None:
        """Count a row that can't be used. `place` is its line number, or its name."""
        self._count(self.skipped, reason, place)

    def change(self, what: str, place: int | str) -> None:
        """Count a row that is used, but not quite as written."""
        self._count(self._changed, what, place)

    def sentences(self) -> list[str]:
        return [
            f"{self.path}: {verb} {count:,} row{'s' * (count != 1)}: {reason}"
            f" ({'first ' * (count != 1)}at {self._first[reason]})"
            for verb, counts in (("skipped", self.skipped), ("adjusted", self._changed))
            for reason, count in counts.items()
        ]

    def nothing_left(self, wanted: str) -> InputError:
        return InputError("\n".join([f"{self.path}: it holds no {wanted}", *self.sentences()]))

    def _count(self, counts: dict[str, int], reason: str, place: int | str) -> None:
        if reason not in counts:
            self._first[reason] = f"line {place}" if isinstance(place, int) else repr(place[:80])
        counts[reason] = counts.get(reason, 0) + 1
