"""A node's child processes for functions: reused, and with one always started ahead."""

import math
import os
import pickle
import select
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import IO, Final, cast

import psutil

from neartime.live.functions.child import CLOSING, FRAME, Call, Recipe
from neartime.live.processes.family import POSIX
from neartime.live.work import THREAD_VARIABLES, Site, Station

# A child that has grown by this much since its first task is taken to leak, and is replaced.
MAX_GROWTH_BYTES: Final = 256 << 20

_PIPE_BYTES: Final = 1 << 20  # more than a pipe holds, so that one read empties it
_LIFE_CHECK_SECONDS: Final = 0.5
_START: Final = (
    "import sys; sys.path.append(sys.argv.pop());"
    " from neartime.live.functions.child import main; main(int(sys.argv.pop()))"
)

Frame = tuple[int, float, bytes]


class Interpreter:
    def __init__(self, station: Station, slots: int) -> None:
        self.slots = slots  # fixed, because libraries size their thread pools when imported
        env = dict.fromkeys(THREAD_VARIABLES, str(slots)) | {"NEARTIME_NODE": station.node.name}
        prints = os.dup(1) if POSIX else 2
        argv = [sys.executable, "-P", "-c", _START, str(prints), str(Path(__file__).parents[3])]
        try:
            self.group = station.launcher.start(
                argv, env, stdin=PIPE, stdout=PIPE,
                pass_fds=[prints] if POSIX else [],
            )  # fmt: skip
        finally:
            if POSIX:
                os.close(prints)
        self.answering = False  # until the closing frame of the last request
        self.ended = False
        self._requests = cast(IO[bytes], self.group.process.stdin)
        self._answers = cast(IO[bytes], self.group.process.stdout)
        self._process = psutil.Process(self.group.pid)
        self._recipe: Recipe | None = None
        self._unread = bytearray()
        self._first_size = 0
        if POSIX:
            self._poll = select.poll()
            self._poll.register(self._answers, select.POLLIN)

    def ask(self, recipe: Recipe, calls: list[Call], until: float = math.inf) -> None:
        """It begins no call but the first after `until`."""
        news, self._recipe = None if recipe is self._recipe else recipe, recipe
        self.answering = True
        with suppress(OSError):  # it has ended, which reading will show
            pickle.dump((news, until, calls), self._requests)
            self._requests.flush()

    def read(self, until: float = math.inf) -> list[Frame]:
        """Frames up to the closing one, or to its end, or all that were written by `until`."""
        frames: list[Frame] = []
        while self.answering and not self.ended:
            left = until - time.monotonic()
            if not POSIX or self._poll.poll(1e3 * min(max(left, 0), _LIFE_CHECK_SECONDS)):
                chunk = os.read(self._answers.fileno(), _PIPE_BYTES)
                self.ended = not chunk
                self._unread += chunk
                frames += self._whole_frames()
            elif left > 0 and not self.is_alive():  # a fork of it holds the pipe open
                self.ended = not self._poll.poll(0)
            if left < 0:
                break
        return frames

    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            return self._process.status() != psutil.STATUS_ZOMBIE
        return False

    def is_bloated(self) -> bool:
        with suppress(psutil.Error):
            size = self._process.memory_info().rss
            self._first_size = self._first_size or size
            return size > self._first_size + MAX_GROWTH_BYTES
        return True

    def end(self) -> int:
        """Its exit status, once it and whatever it started are gone."""
        self.close_pipes()
        return self.group.wait()

    def close_pipes(self) -> None:
        for pipe in (self._requests, self._answers):
            with suppress(OSError):
                pipe.close()

    def _whole_frames(self) -> list[Frame]:
        frames: list[Frame] = []
        unread, position = self._unread, 0
        while len(unread) - position >= FRAME.size:
            kind, seconds, length = FRAME.unpack_from(unread, position)
            start = position + FRAME.size
            if len(unread) < start + length:
                break
            position = start + length
            if kind == CLOSING:
                self.answering = False
            else:
                frames.append((kind, seconds, bytes(unread[start:position])))
        del unread[:position]
        return frames


class Interpreters:
    """A station's service."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._idle: list[Interpreter] = []  # the last is the most recently used
        self._busy: dict[Site, Interpreter] = {}
        self._closed = False
        self._lock = threading.Lock()

    def lend(self, site: Site) -> Interpreter:
        """The site's interpreter, paused and stopped with it until it is taken back."""
        if site not in self._busy:
            self._busy[site] = self._take_idle(site.slots) or Interpreter(self._station, site.slots)
            site.adopt(self._busy[site].group)
        return self._busy[site]

    def take_back(self, site: Site) -> None:
        """Raises `Stopped` if the site's task was."""
        interpreter = self._busy.pop(site)
        surplus: Interpreter | None = interpreter
        try:
            site.disown()
            if not (interpreter.answering or interpreter.ended or interpreter.is_bloated()):
                surplus = self._keep(interpreter)
        finally:
            if surplus is not None and surplus.group.process.returncode is None:
                surplus.group.stop()
                surplus.end()

    def start_ahead(self) -> None:
        with self._lock:
            if not self._idle and not self._closed:
                self._idle.append(Interpreter(self._station, 1))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for interpreter in idle:
            interpreter.close_pipes()
            interpreter.group.process.kill()
            interpreter.group.process.wait()

    def _keep(self, interpreter: Interpreter) -> Interpreter | None:
        """Returns one that there is no room for."""
        with self._lock:
            self._idle.append(interpreter)
            # Urgent tasks need interpreters of their own while those of paused ones are held.
            room = 0 if self._closed else 2 * (self._station.node.slots or 1) + 1
            return self._idle.pop(0) if len(self._idle) > room else None

    def _take_idle(self, slots: int) -> Interpreter | None:
        while True:
            with self._lock:
                interpreter = next((i for i in reversed(self._idle) if i.slots == slots), None)
                if interpreter is None:
                    return None
                self._idle.remove(interpreter)
            if interpreter.is_alive():
                return interpreter
            interpreter.end()


def start_ahead(station: Station) -> None:
    station.service(Interpreters).start_ahead()
