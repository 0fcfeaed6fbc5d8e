"""Bringing a file into a node's cache from the nearest node that has it."""

import os
import time
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

from neartime.live.files.cache import Copy
from neartime.live.files.node import Description, NodeFiles
from neartime.live.files.refs import FileError, FileRef, UnreachableError


def listed_version(ref: FileRef) -> Hashable:
    return tuple(sorted(ref.stamps.items()))


class Fetcher:
    """Fetches for one task. `check` raises when that task is to stop."""

    def __init__(self, files: NodeFiles, check: Callable[[], None]) -> None:
        self.fetched_bytes = [0, 0, 0, 0]  # by level
        self._files = files
        self._peers = files.peers
        self._check = check

    def obtain(self, ref: FileRef) -> Copy:
        """A pinned copy. A holder is asked even when there is one already, as it may be stale."""
        errors: list[FileError] = []
        for holder in sorted(ref.stamps.keys() - {self._files.name}, key=self._nearness):
            try:
                return self._obtain_from(holder, ref)
            except FileError as error:
                errors.append(error)
        if not all(isinstance(error, UnreachableError) for error in errors):
            raise FileError("; ".join(map(str, errors)))
        if copy := self._files.cache.pin(ref.key, listed_version(ref)):
            return copy
        raise UnreachableError(f"can't fetch {ref.name!r}: {'; '.join(map(str, errors))}")

    def _nearness(self, node: str) -> tuple[int, str]:
        return self._peers.level(node), node

    def _obtain_from(self, holder: str, ref: FileRef) -> Copy:
        now = self._peers.call(holder, NodeFiles.describe, ref, self._files.name)
        # A made file never changes, though lending it by a hard link changes its stamp.
        as_listed = ref.home or now.stamp == ref.stamps[holder]
        version = listed_version(ref) if as_listed else (holder, now.stamp)
        fetch = partial(self._fetch, holder, ref, now, version)
        try:
            return self._files.cache.obtain(ref.key, version, now.stamp.size, fetch, self._check)
        except OSError as error:
            raise FileError(
                f"can't keep a copy of {ref.name!r} in {self._files.name}'s cache"
                f" ({self._files.cache.folder}): {error.strerror}"
            ) from None

    def _fetch(
        self, holder: str, ref: FileRef, now: Description, version: Hashable, path: Path
    ) -> None:
        level = self._peers.level
        copiers = sorted(set(now.copied_by) - {self._files.name}, key=self._nearness)
        for copier in (copier for copier in copiers if level(copier) < level(holder)):
            read = partial(self._peers.call, copier, NodeFiles.read_copy, ref.key, version)
            try:
                self._stream(read, level(copier), now.stamp.size, path)
                break
            except FileError:
                continue  # evicted, gone or not whole yet
        else:
            read = partial(self._peers.call, holder, NodeFiles.read, ref, now.stamp)
            self._stream(read, level(holder), now.stamp.size, path)
        # Tools such as gzip and tar put the time and the mode into their output.
        path.chmod(now.mode | 0o400)
        os.utime(path, ns=(now.stamp.modified, now.stamp.modified))

    def _stream(self, read: Callable[[int, int], bytes], level: int, size: int, path: Path) -> None:
        throttle = self._files.throttles[level]
        with path.open("wb") as file:
            for offset in range(0, size, throttle.piece_bytes):
                self._check()
                count = min(throttle.piece_bytes, size - offset)
                over_at = throttle.reserve(count)
                file.write(read(offset, count))
                self.fetched_bytes[level] += count
                if (wait := over_at - time.monotonic()) > 0:
                    time.sleep(wait)
