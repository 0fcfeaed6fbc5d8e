"""What the scheduler decided and why, as recorded at the time."""

from collections.abc import Iterable
from typing import Final, Literal

from msgspec import Struct

# Past this many tasks, only those that did not succeed keep their reasons for `explain`.
MAX_STORIES: Final = 10_000

Fact = str | int | float | bool | None


class Reason(Struct, frozen=True):
    at: float
    code: str  # a stable name for programs, such as "idle-holder" or "paused"
    text: str  # one plain sentence
    facts: dict[str, Fact] = {}


Promise = Literal["none", "promised", "at risk", "impossible"]


class Verdict(Struct, frozen=True):
    """The answer to a job's target at submission."""

    promise: Promise = "none"
    treatment: Literal["lane", "best-effort", "refused"] = "lane"
    why: str = ""


NO_TARGET = Verdict(treatment="best-effort")


def awaiting(at: float, dependencies: Iterable[str]) -> Reason:
    names = ", ".join(dependencies)
    text = f"It depends on {names}, and is released when that has succeeded."
    return Reason(at, "dependency", text, {"awaits": names})
