"""Things to attend to at a later time."""

from typing import cast

from neartime.core.heap import Entry, Heap


class _Alarm(Entry):
    def __init__(self, token: object) -> None:
        super().__init__()
        self.token = token


class Alarms(Heap):
    """`next` is the time of the first. Those set for one time ring in the order set."""

    def set(self, at: float, token: object) -> None:
        self.add(_Alarm(token), at)

    def pop(self) -> object:
        return cast(_Alarm, self.take()).token
