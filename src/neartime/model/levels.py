"""How far a task runs from its data. Plain integers, because they index lists on the hot path."""

from typing import Final

LOCAL: Final = 0
RACK: Final = 1
ZONE: Final = 2
REMOTE: Final = 3

LEVEL_NAMES: Final = ("local", "rack", "zone", "remote")
