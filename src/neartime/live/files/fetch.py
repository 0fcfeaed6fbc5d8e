"""Bringing a file into a node's cache from the nearest node that has it."""

import os
import time
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

from neartime.live.files.cache import Copy, Transfer
from neartime.live.files.node import Description, NodeFiles, ask
from neartime.live.files.refs import FileError, FileRef, UnreachableError
from neartime.live.work import Site


def listed_version(ref: FileRef) -> Hashable:
    return tuple(sorted(ref.stamps.items()))


class Fetcher:
    """Fetches for one task."""

    def __init__(self, files: NodeFiles, site: Site) -> None:
        self._files = files
        self._site = site

    def obtain(self, ref: FileRef) -> Copy:
        """A pinned copy. A holder is asked even when there is one already, as it may be stale."""
        errors: list[FileError] = []
        for holder in sorted(ref.stamps.keys() - {self._files.name}, key=self._nearness):
            try:
                return self._obtain_from(holder, ref)
            except FileError as error:
                errors.append(error)
        causes = "; ".join(map(str, errors))
        if not all(isinstance(error, UnreachableError) for error in errors):
            raise FileError(causes)
        if copy := self._files.cache.pin(ref.key, listed_version(ref)):
            return copy
        raise UnreachableError(f"can't fetch {ref.name!r}: {causes}")

    def _nearness(self, node: str) -> tuple[int, str]:
        return self._files.level(node), node

    def _obtain_from(self, holder: str, ref: FileRef) -> Copy:
        cache = self._files.cache
        began = time.monotonic()  # reaching the holder is part of the cost
        now = ask(self._site.station, holder, NodeFiles.describe, ref, self._files.name)
        as_listed = now.stamp == ref.stamps[holder]
        version = listed_version(ref) if as_listed else (holder, now.stamp)
        begin = partial(self._transfer, holder, ref, now, version)
        copy = cache.join(ref.key, version, now.stamp.size, begin)
        try:
            while True:
                self._site.checkpoint()
                if (piece := cache.advance(copy)) is None:
                    return copy
                self._site.fetched(*piece, time.monotonic() - began)
                began = time.monotonic()
        except BaseException:
            cache.release(copy)
            raise

    def _transfer(
        self, holder: str, ref: FileRef, now: Description, version: Hashable, path: Path
    ) -> Transfer:
        station, level = self._site.station, self._files.level

        def read_copy(node: str, offset: int, count: int) -> bytes:
            return ask(station, node, NodeFiles.read_copy, ref.key, version, offset, count)

        def read_original(offset: int, count: int) -> bytes:
            return ask(station, holder, NodeFiles.read, ref, now.stamp, offset, count)

        copiers = sorted(set(now.copied_by) - {self._files.name}, key=self._nearness)
        for node in (copier for copier in copiers if level(copier) < level(holder)):
            try:
                yield from self._stream(partial(read_copy, node), level(node), now.stamp.size, path)
                break
            except FileError:
                continue  # evicted, gone or not whole yet
        else:
            yield from self._stream(read_original, level(holder), now.stamp.size, path)
        # Tools such as gzip and tar put the time and the mode into their output.
        path.chmod(now.mode | 0o400)
        os.utime(path, ns=(now.stamp.modified, now.stamp.modified))

    def _stream(
        self, read: Callable[[int, int], bytes], level: int, size: int, path: Path
    ) -> Transfer:
        throttle = self._files.throttles[level]
        with path.open("wb") as file:
            for offset in range(0, size, throttle.piece_bytes):
                count = min(throttle.piece_bytes, size - offset)
                over_at = throttle.reserve(count)
                try:
                    file.write(read(offset, count))
                finally:
                    # After a failure too, or quick retries would book the link far ahead.
                    time.sleep(max(0.0, over_at - time.monotonic()))
                yield level, count
