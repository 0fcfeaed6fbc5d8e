"""Cuts a stream of text into JSON messages, each as soon as its last bracket arrives.

It takes linear time. A broken message costs one error, and not those after it.
"""

import re
from collections.abc import Iterator

import msgspec

from neartime.model.errors import InputError
from neartime.model.limits import MAX_MESSAGE_CHARACTERS, MAX_NESTING

_VISIBLE = re.compile(r"\S")
_STRUCTURE = re.compile(r'[{}\[\]"\n]')
_STRING_END = re.compile(r'["\\\n]')
_ENVELOPE = re.compile(r'\{\s{0,16}"(?:src|dest|body)"')
_USUAL_LINE = 2048


def _is_whole(line: str) -> bool:
    """Most messages are one short line, which the parser checks far faster than we scan."""
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    return line.count("{") + line.count("[") <= MAX_NESTING


class Framer:
    def __init__(self) -> None:
        self._framed: list[str | InputError] = []
        self._step = self._between
        self._reset()

    def feed(self, text: str) -> Iterator[str | InputError]:
        """The messages that this text completes, with an error in place of each broken one."""
        position = 0
        while position < len(text):
            position = self._step(text, position)
            while self._framed:
                yield self._framed.pop(0)

    def close(self) -> list[str | InputError]:
        if self._depth:
            self._end("the input ended in the middle of a message")
        return self._framed

    def _reset(self) -> None:
        self._pieces: list[str] = []
        self._size = 0
        self._depth = 0
        self._open: list[str] = []  # brackets, as deep as the limit
        self._last = ""  # the last visible character
        self._line_start = False
        self._several_lines = False
        self._refused = False  # its error is out, and the rest of it is dropped

    def _between(self, text: str, position: int) -> int:
        found = _VISIBLE.search(text, position)
        if found is None:
            return len(text)
        if found[0] in "{[":
            line = text[found.start() : found.start() + _USUAL_LINE].partition("\n")[0]
            if _is_whole(line):
                self._framed.append(line)
                return found.start() + len(line)
            self._step = self._inside
        else:
            if not text.startswith("//", found.start()):
                excerpt = text[found.start() : found.start() + 40].splitlines()[0]
                self._framed.append(InputError(f"expected a JSON object, not {excerpt!r}"))
            self._step = self._rest_of_line
        return found.start()

    def _rest_of_line(self, text: str, position: int) -> int:
        end = text.find("\n", position)
        if end < 0:
            return len(text)
        self._step = self._between
        return end

    def _inside(self, text: str, position: int) -> int:
        found = _STRUCTURE.search(text, position)
        end = found.start() if found else len(text)
        if end > position:
            self._keep(text[position:end])
        if found is None:
            return end
        sign = found[0]
        if sign == "{" and self._depth and self._begins_another(text, end):
            self._end("the message was cut short by the next one")
            return end
        self._keep(sign)
        if sign == '"':
            self._step = self._string
        elif sign == "\n":
            self._line_start = self._several_lines = True
        else:
            self._bracket(sign)
        return end + 1

    def _bracket(self, sign: str) -> None:
        self._depth += 1 if sign in "{[" else -1
        if self._depth == 0:
            self._end()
        elif self._depth > MAX_NESTING:
            self._refuse(f"the message is nested more than {MAX_NESTING} deep")
        elif sign in "{[":
            self._open[self._depth - 1 :] = [sign]

    def _begins_another(self, text: str, position: int) -> bool:
        if self._line_start and (self._refused or _ENVELOPE.match(text, position)):
            return True
        if self._refused or not self._several_lines:
            return False
        in_list = self._open[self._depth - 1] == "["
        return not (self._last in "[," if in_list else self._last == ":")

    def _string(self, text: str, position: int) -> int:
        found = _STRING_END.search(text, position)
        if found is None:
            self._keep(text[position:])
            return len(text)
        self._keep(text[position : found.start()])
        self._step = self._escaped if found[0] == "\\" else self._inside
        if found[0] != "\n":
            self._keep(found[0])
            return found.end()
        if not self._several_lines:
            self._end("a string is not closed by the end of its line")
        return found.start()

    def _escaped(self, text: str, position: int) -> int:
        self._step = self._string
        if text[position] == "\n":
            return position
        self._keep(text[position])
        return position + 1

    def _keep(self, piece: str) -> None:
        self._line_start = False
        self._last = piece.rstrip()[-1:] or self._last
        self._size += len(piece)
        if self._size > MAX_MESSAGE_CHARACTERS:
            self._refuse(f"the message is longer than {MAX_MESSAGE_CHARACTERS:,} characters")
        elif not self._refused:
            self._pieces.append(piece)

    def _refuse(self, problem: str) -> None:
        if not self._refused:
            self._refused = True
            self._pieces = []
            self._framed.append(InputError(problem))

    def _end(self, problem: str = "") -> None:
        if problem:
            self._refuse(problem)
        elif not self._refused:
            self._framed.append("".join(self._pieces))
        self._reset()
        self._step = self._between
