"""A job's output as `logs` gives it: raw to a file or a pipe, made safe to a terminal, or JSON."""

import codecs
import json
import sys
from collections.abc import Iterable
from itertools import groupby

from neartime.report.words import printable_lines
from neartime.service.client import LogPiece

_Decoder = codecs.getincrementaldecoder("utf-8")


def write_logs(pieces: Iterable[LogPiece], as_json: bool) -> None:
    for (stage, task), own in groupby(pieces, lambda piece: (piece.stage, piece.task)):
        # A piece may end in the middle of a character, and so may a task.
        decoders = {"stdout": _Decoder("replace"), "stderr": _Decoder("replace")}
        for piece in own:
            _write(piece, decoders[piece.stream], as_json)
        for stream, decoder in decoders.items():
            _write(LogPiece(stage, task, stream, b""), decoder, as_json)


def _write(piece: LogPiece, decoder: codecs.IncrementalDecoder, as_json: bool) -> None:
    """A piece with no data ends its stream."""
    stage, task, name, data = piece
    stream = sys.stdout if as_json or name == "stdout" else sys.stderr
    if not as_json and not stream.isatty():
        stream.buffer.write(data)
    elif text := decoder.decode(data, final=not data):
        line = {"stage": stage, "task": task, "stream": name, "text": text}
        stream.write(f"{json.dumps(line)}\n" if as_json else printable_lines(text))
    stream.flush()
