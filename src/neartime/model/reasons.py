"""What the scheduler decided and why, as recorded at the time."""

from typing import Literal

from msgspec import Struct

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
