"""A job reduced to what its timing depends on, and the longest paths through it."""

from collections.abc import Sequence

from msgspec import Struct

from neartime.model.work import Needs


class Step(Struct, frozen=True, gc=False):
    """One stage. An outline is a tuple of these, with every stage behind its parents."""

    needs: Needs
    tasks: int
    parents: tuple[int, ...] = ()  # positions in the outline


def longest_before(parents: Sequence[Sequence[int]], lengths: Sequence[float]) -> list[float]:
    """For each stage, the longest path that leads up to it."""
    before: list[float] = []
    for own in parents:
        before.append(max([before[parent] + lengths[parent] for parent in own], default=0.0))
    return before


def longest_after(parents: Sequence[Sequence[int]], lengths: Sequence[float]) -> list[float]:
    """For each stage, the longest path that follows it."""
    after = [0.0] * len(parents)
    for stage in reversed(range(len(parents))):
        onward = lengths[stage] + after[stage]
        for parent in parents[stage]:
            after[parent] = max(after[parent], onward)
    return after


def longest_path(parents: Sequence[Sequence[int]], lengths: Sequence[float]) -> float:
    after = longest_after(parents, lengths)
    return max([own + rest for own, rest in zip(lengths, after, strict=True)], default=0.0)
