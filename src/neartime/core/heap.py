"""A binary heap of plain objects. Compiled, it compares without boxing, which `heapq` can't."""

from neartime.core.state import NEVER


class Entry:
    def __init__(self) -> None:
        self.key = 0.0
        self.order = 0  # breaks ties in the order added
        self.position = -1  # -1 while it is in no heap


class Heap:
    def __init__(self) -> None:
        self.next = NEVER  # the lowest key
        self._entries: list[Entry] = []
        self._count = 0

    def add(self, entry: Entry, key: float) -> None:
        self._count += 1
        entry.key = key
        entry.order = self._count
        self._entries.append(entry)
        self._rise(entry, len(self._entries) - 1)
        if key < self.next:
            self.next = key

    def take(self) -> Entry:
        """Remove and return the lowest."""
        first = self._entries[0]
        self.remove(first)
        return first

    def remove(self, entry: Entry) -> None:
        hole = entry.position
        if hole < 0:
            return
        entry.position = -1
        entries = self._entries
        last = entries.pop()
        if last is not entry:
            # The last one belongs near the bottom, so move the hole there first, as `heapq` does.
            size = len(entries)
            below = 2 * hole + 1
            while below < size:
                child = entries[below]
                if below + 1 < size and _before(entries[below + 1], child):
                    below += 1
                    child = entries[below]
                entries[hole] = child
                child.position = hole
                hole = below
                below = 2 * hole + 1
            self._rise(last, hole)
        self.next = entries[0].key if entries else NEVER

    def _rise(self, entry: Entry, hole: int) -> None:
        entries = self._entries
        while hole > 0:
            above = (hole - 1) >> 1
            parent = entries[above]
            if not _before(entry, parent):
                break
            entries[hole] = parent
            parent.position = hole
            hole = above
        entries[hole] = entry
        entry.position = hole


def _before(one: Entry, other: Entry) -> bool:
    return one.key < other.key or (one.key == other.key and one.order < other.order)
