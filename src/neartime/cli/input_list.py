"""The names of a job's inputs on standard input: one a line, or parted by NUL."""

import os
import sys
from codecs import BOM_UTF8

from neartime.model.errors import InputError
from neartime.model.limits import MAX_INPUT_LIST_BYTES, MAX_TASKS_PER_JOB
from neartime.model.units import format_size


def read_input_list(null: bool) -> list[str]:
    separators = [b"\0"] if null else [b"\n", b"\r"]
    data, count = bytearray(), 0
    while sys.stdin is not None and (piece := sys.stdin.buffer.read(1 << 20)):
        data += piece
        count += max(map(piece.count, separators))
        if not null and b"\0" in piece:
            raise InputError("standard input holds NUL characters; if they part the names, add -0")
        if count > MAX_TASKS_PER_JOB or len(data) > MAX_INPUT_LIST_BYTES:
            raise InputError(
                f"standard input is past the limit of {MAX_TASKS_PER_JOB:,} inputs or"
                f" {format_size(MAX_INPUT_LIST_BYTES)}"
            )
    if null:
        items = os.fsdecode(bytes(data)).split("\0")
    else:
        # Names are bytes to the system, whatever the locale.
        lines = bytes(data).removeprefix(BOM_UTF8).splitlines()
        items = [_trimmed(os.fsdecode(line)) for line in lines]
    if not any(items):
        raise InputError("standard input names no input, so there is nothing to run")
    return list(filter(None, items))


def _trimmed(line: str) -> str:
    """Without the blanks at its end, unless a file has just that name."""
    trimmed = line.rstrip(" \t")
    return line if trimmed != line and os.path.lexists(line) else trimmed
