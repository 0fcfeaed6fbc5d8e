"""The lowest-keyed member of each of several overlapping groups, in logarithmic time."""


class _Entry:
    """A member's seat in one group's heap."""

    def __init__(self, member: int, heap: list["_Entry"], key: float, tie: float) -> None:
        self.member = member
        self.heap = heap
        self.position = len(heap)
        self.key = key
        self.tie = tie

    def beats(self, other: "_Entry") -> bool:
        return self.key < other.key or (self.key == other.key and self.tie < other.tie)


class Ranking:
    """Members and groups are numbered from zero. The lower `tie` wins between equal keys."""

    def __init__(self) -> None:
        self.keys: list[float] = []
        self._entries: list[list[_Entry]] = []
        self._heaps: list[list[_Entry]] = []

    def add(self, groups: list[int], key: float, tie: float) -> int:
        member = len(self.keys)
        self.keys.append(key)
        self._entries.append([])
        self.regroup(member, groups, tie)
        return member

    def regroup(self, member: int, groups: list[int], tie: float) -> None:
        for entry in self._entries[member]:
            last = entry.heap.pop()
            if last is not entry:
                last.position = entry.position
                _settle(last)
        self._entries[member] = []
        for group in groups:
            while len(self._heaps) <= group:
                self._heaps.append([])
            entry = _Entry(member, self._heaps[group], self.keys[member], tie)
            entry.heap.append(entry)
            self._entries[member].append(entry)
            _settle(entry)

    def set(self, member: int, key: float, tie: float) -> None:
        self.keys[member] = key
        for entry in self._entries[member]:
            entry.key = key
            entry.tie = tie
            _settle(entry)

    def lowest(self, group: int) -> int:
        """The group must have a member."""
        return self._heaps[group][0].member


def _settle(entry: _Entry) -> None:
    heap = entry.heap
    position = entry.position
    while position > 0:
        parent = heap[(position - 1) >> 1]
        if not entry.beats(parent):
            break
        heap[position] = parent
        parent.position, position = position, parent.position
    while 2 * position + 1 < len(heap):
        child = heap[2 * position + 1]
        if 2 * position + 2 < len(heap) and heap[2 * position + 2].beats(child):
            child = heap[2 * position + 2]
        if not child.beats(entry):
            break
        heap[position] = child
        child.position, position = position, child.position
    heap[position] = entry
    entry.position = position
