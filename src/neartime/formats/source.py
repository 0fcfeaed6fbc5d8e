"""Text from a file or a pipe, plain or gzipped, within the stated limits."""

import gzip
import os
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import DEFAULT_BUFFER_SIZE, BufferedIOBase, BufferedReader
from itertools import chain
from pathlib import Path

from neartime.model.errors import InputError
from neartime.model.limits import MAX_GZIP_RATIO, MAX_LINE_BYTES
from neartime.model.units import format_size

_CHUNK_BYTES = 2**16  # so that what is made of one stays in the processor's cache
_HEAD_BYTES = 2**16
# A small file may compress as well as it likes.
_FREE_GZIP_BYTES = 2**20


class Source:
    """A file that is read once, so that it may be a pipe. Every line end becomes a line feed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.share_read = 0.0  # known only of a regular file
        rest = self._read_chunks()
        first = next(rest, b"")
        self._chunks = chain([first], rest)
        if b"\0" in first:
            raise InputError(f"{path}: not UTF-8 text; save it as UTF-8, plain or gzipped")
        if not first.removeprefix(BOM_UTF8).strip() and len(first) < _CHUNK_BYTES:
            raise InputError(f"{path}: the file is empty")
        # Enough to tell the format by. It may end in the middle of a character.
        self.head = _with_line_feeds(first[:_HEAD_BYTES].decode("utf-8-sig", errors="replace"))

    def text(self, limit: int) -> str:
        whole = bytearray()
        for chunk in self._chunks:
            whole += chunk
            if len(whole) > limit:
                raise InputError(f"{self.path}: larger than the limit of {format_size(limit)}")
        return self._decode(whole, 1)

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first line."""
        number = 1
        pending = bytearray()
        for chunk in self._chunks:
            lines, line_feed, rest = chunk.rpartition(b"\n")
            if len(pending) + (chunk.find(b"\n") if line_feed else len(chunk)) > MAX_LINE_BYTES:
                limit = format_size(MAX_LINE_BYTES)
                raise self.error(number, f"the line is longer than the limit of {limit}")
            if line_feed:
                block = self._decode(pending + lines + line_feed, number)
                yield number, block
                number += block.count("\n")
                pending.clear()
            pending += rest
        yield number, self._decode(pending, number)

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that aren't blank, stripped, each with its number."""
        for number, block in self.blocks():
            yield from numbered_lines(block, number)

    def error(self, line: int, problem: object) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def _read_chunks(self) -> Iterator[bytes]:
        path = self.path
        try:
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size if file.seekable() else 0
                is_packed = file.peek(2).startswith(b"\x1f\x8b")
                plain = iter(lambda: file.read(_CHUNK_BYTES), b"")
                for chunk in _unpack(file, path) if is_packed else plain:
                    self.share_read = file.tell() / size if size else 0.0
                    yield chunk
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path}: the gzip data is damaged or cut short ({error})") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def _decode(self, data: bytearray, first_line: int) -> str:
        try:
            return _with_line_feeds(data.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            line = first_line + error.object.count(b"\n", 0, error.start)
            raise self.error(line, "not UTF-8 text; save the file as UTF-8") from None


def numbered_lines(text: str, first: int = 1) -> Iterator[tuple[int, str]]:
    return (pair for pair in enumerate(map(str.strip, text.split("\n")), first) if pair[1])


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class _Counted(BufferedIOBase):
    """Counts the bytes read, which `tell` can't do on a pipe."""

    def __init__(self, file: BufferedReader) -> None:
        self.file = file
        self.count = 0

    def read(self, size: int | None = -1, /) -> bytes:
        # Reading far ahead would flatter the ratio.
        data = self.file.read(min(size or 0, DEFAULT_BUFFER_SIZE))
        self.count += len(data)
        return data


def _unpack(file: BufferedReader, path: Path) -> Iterator[bytes]:
    packed = _Counted(file)
    with gzip.GzipFile(fileobj=packed, mode="rb") as unpacked:
        while chunk := unpacked.read(_CHUNK_BYTES):
            if unpacked.tell() > max(_FREE_GZIP_BYTES, MAX_GZIP_RATIO * packed.count):
                raise InputError(
                    f"{path}: it unpacks to more than the limit of {MAX_GZIP_RATIO} times its"
                    " size; if that is as it should be, unpack it first"
                )
            yield chunk
