"""Putting values into a shell script so that the shell never reads them as code.

Each value is assigned to a variable, and its placeholder becomes that variable. Quoting the value
in place would be undone by a script that has quotes of its own around the placeholder.
"""

import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from neartime.live.commands.placeholders import PLACEHOLDER, Values
from neartime.model.errors import InputError

BASH = ("bash", "-o", "pipefail")

_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*(["'\\]?)([\w.-]+)["']?""")
_DOCUMENT = "<<"
_CLOSERS = {"(": ")", "`": "`", '"': '"', "'": "'", "$'": "'"}
# What ends a kind of quotes, and what takes it up again.
_BREAKS = {'"': ('"', '"'), "'": ("'", "'"), "$'": ("'", "$'")}


class _Gap(NamedTuple):
    name: str
    within: str  # the quotes or brackets that are open there


class Script:
    def __init__(self, text: str, names: Collection[str]) -> None:
        """`names` are the placeholders that will have values."""
        self._pieces = _Scanner(text, names).scan()

    def runnable(self, values: Values) -> str:
        variables: dict[str, str] = {}
        body = []
        for piece in self._pieces:
            if isinstance(piece, str):
                body.append(piece)
                continue
            variable = variables.setdefault(piece.name, f"_neartime_{len(variables)}")
            if piece.within == _DOCUMENT:
                body.append(f"${{{variable}[*]}}")
            elif piece.name in ("slots", "index") and shlex.join(values[piece.name]).isdigit():
                body.append(values[piece.name][0])  # arithmetic wants it bare
            else:
                body.append(_spliced(f'"${{{variable}[@]}}"', piece.within))
        assignments = [f"{to}=({shlex.join(values[name])}); " for name, to in variables.items()]
        return "".join(assignments + body)

    def readable(self, values: Values) -> str:
        """The script as someone would type it."""
        return "".join(
            piece if isinstance(piece, str) else _typed(shlex.join(values[piece.name]), piece)
            for piece in self._pieces
        )


def _spliced(words: str, within: str) -> str:
    before, after = _BREAKS.get(within, ("", ""))
    return before + words + after


def _typed(words: str, gap: _Gap) -> str:
    return _spliced(words, gap.within) if "'" in words else words


class _Scanner:
    """Follows the shell's quoting far enough to know what surrounds each placeholder."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        self._text = text
        self._names = names
        self._open = [""]
        self._documents: list[re.Match[str]] = []  # announced on this line
        self._pieces: list[str | _Gap] = []
        self._copied = 0

    def scan(self) -> list[str | _Gap]:
        at = 0
        while at < len(self._text):
            found = PLACEHOLDER.match(self._text, at)
            if found and found[1] in self._names:
                at = self._leave_gap(found, self._open[-1])
            else:
                at = self._step(at)
        return [*self._pieces, self._text[self._copied :]]

    def _leave_gap(self, found: re.Match[str], within: str) -> int:
        self._pieces += [self._text[self._copied : found.start()], _Gap(found[1], within)]
        self._copied = found.end()
        return found.end()

    def _step(self, at: int) -> int:
        text, within = self._text, self._open[-1]
        if text[at] == "\\" and within != "'":
            return at + 2
        if text[at] == _CLOSERS.get(within):
            self._open.pop()
        elif within not in _BREAKS:
            return self._step_unquoted(at)
        elif within == '"' and text.startswith(("$(", "`"), at):
            self._open.append("(" if text[at] == "$" else "`")
            return at + 1 + (text[at] == "$")
        return at + 1

    def _step_unquoted(self, at: int) -> int:
        text = self._text
        if opener := next((opener for opener in _CLOSERS if text.startswith(opener, at)), None):
            self._open.append(opener)
            return at + len(opener)
        if text[at] == "#" and (at == 0 or text[at - 1] in " \t\n;&|("):
            return len(text) if (end := text.find("\n", at)) < 0 else end
        if text.startswith("<<<", at):
            return at + 3
        # Within two brackets, << is arithmetic's shift.
        if self._open[-2:] != ["(", "("] and (document := _HERE_DOCUMENT.match(text, at)):
            self._documents.append(document)
            return document.end()
        while text[at : at + 1] == "\n" and self._documents:
            at = self._pass_document(self._documents.pop(0), at)
        return at + 1

    def _pass_document(self, announcement: re.Match[str], at: int) -> int:
        quote, word = announcement.groups()
        last_line = re.compile(rf"\n\t*{re.escape(word)}$", re.MULTILINE).search(self._text, at)
        end = last_line.end() if last_line else len(self._text)
        for found in PLACEHOLDER.finditer(self._text, at, end):
            if found[1] in self._names:
                if quote:
                    raise InputError(
                        f"{found[0]} can't be filled in within a quoted here-document;"
                        f" write <<{word} without quotes, or pass it as an argument"
                    )
                self._leave_gap(found, _DOCUMENT)
        return end
