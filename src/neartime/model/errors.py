"""The error that users can mend, and the hint that goes with a misspelt name."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad usage or input. The message names the place and the cause; the command exits 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    from difflib import get_close_matches  # only a failing command pays for this import

    names = list(known)
    if nearest := get_close_matches(word, names, 1) or get_close_matches(word.lower(), names, 1):
        return f"Did you mean {nearest[0]!r}?"
    if not names:
        return "There are none."
    shown = [name if name.isprintable() else repr(name) for name in names[:20]]
    return f"Known: {', '.join(shown)}{', ...' if len(names) > 20 else ''}."
