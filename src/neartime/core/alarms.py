"""Things to attend to at a later time."""

from heapq import heappop, heappush

from neartime.core.state import NEVER


class Alarms:
    def __init__(self) -> None:
        self.next = NEVER
        self._heap: list[tuple[float, int, object]] = []
        self._count = 0  # breaks ties in the order set

    def set(self, at: float, token: object) -> None:
        self._count += 1
        heappush(self._heap, (at, self._count, token))
        self.next = min(self.next, at)

    def pop(self) -> object:
        token = heappop(self._heap)[2]
        self.next = self._heap[0][0] if self._heap else NEVER
        return token
