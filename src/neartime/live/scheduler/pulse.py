"""Putting the plugin on the workers, and noticing one that has fallen silent.

A silent worker is only left out, and stays in Dask. When it is heard again it gets the plugin
afresh, which ends what it was doing. So a pause that was no failure costs work, but no worker.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

import dask
from distributed import Scheduler

from neartime.live import dask_private
from neartime.live.link import PLUGIN_NAME
from neartime.model.units import parse_duration

logger = logging.getLogger(__name__)

SILENCE_SETTING: Final = "neartime.silence"  # in the scheduler's Dask configuration
SILENCE_SECONDS: Final = 10.0

_LOOK_SECONDS: Final = 0.5
_BEATS_TO_BE_QUIET: Final = 2
_FEWEST_MISSED_BEATS: Final = 4  # a large cluster's workers are told to beat less often


@dataclass
class _Quiet:
    """The time since a worker's last heartbeat."""

    since: float
    # Counted in looks, so that a stall of the scheduler's own is held against nobody.
    seconds: float = 0.0
    is_silence: bool = False
    # Dask's own tasks run on the worker's threads, where one may hold the interpreter for any time.
    is_excused: bool = False


class Pulse:
    def __init__(
        self,
        scheduler: Scheduler,
        leave_out: Callable[[str], None],
        fell_quiet: Callable[[str, float], None],
    ) -> None:
        """Both get a worker's address. `fell_quiet` comes first, with the seconds so far."""
        self._fell_quiet = fell_quiet
        self._scheduler = scheduler
        self._leave_out = leave_out
        self._silence = parse_duration(dask.config.get(SILENCE_SETTING, SILENCE_SECONDS))
        self._quiet: dict[str, _Quiet] = {}  # by address
        self._left_out: set[str] = set()
        self._enlisting: dict[str, Any] = {}  # the order that gives a worker the plugin
        self._orders: dict[asyncio.Task[Any], str] = {}  # under way, with their addresses
        self._watching = asyncio.create_task(self._watch())

    async def enlist_all(self, plugin: object) -> dict[str, Any]:
        """The answers of the workers that are not silent. An exception is an answer too."""
        self._enlisting = dask_private.offer_plugin(self._scheduler, PLUGIN_NAME, plugin)
        return await self._order_all(self._enlisting)

    async def close(self) -> None:
        """Take the plugin off the workers. One that vanishes meanwhile has its watchdog."""
        enlisted, self._enlisting = self._enlisting, {}
        try:
            if enlisted:
                await self._order_all(dask_private.withdraw_plugin(self._scheduler, PLUGIN_NAME))
        finally:
            self._watching.cancel()

    def note_hello(self, address: str) -> None:
        self._left_out.discard(address)

    def note_goodbye(self, address: str) -> None:
        """It has lost the plugin. Unless it is closing, that was an order from long ago."""
        self._left_out.add(address)
        if self._enlisting:
            self._leave_out(address)

    async def _order_all(self, order: dict[str, Any]) -> dict[str, Any]:
        sent = {address: self._order(address, order) for address in self._scheduler.workers}
        while awaited := [t for at, t in sent.items() if not t.done() and self._may_answer(at)]:
            await asyncio.wait(awaited, timeout=_LOOK_SECONDS)
        self._left_out |= {address for address, task in sent.items() if not task.done()}
        return {address: task.result() for address, task in sent.items() if task.done()}

    def _order(self, address: str, order: dict[str, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(dask_private.order_worker(self._scheduler, address, order))
        self._orders[task] = address
        task.add_done_callback(self._orders.pop)
        return task

    def _may_answer(self, address: str) -> bool:
        quiet = self._quiet.get(address)
        return address in self._scheduler.workers and not (quiet and quiet.is_silence)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            workers = self._scheduler.workers
            self._quiet = {at: quiet for at, quiet in self._quiet.items() if at in workers}
            self._left_out.intersection_update(workers)
            # A worker in this process can't fall silent on its own.
            for address in [at for at in workers if not at.startswith("inproc://")]:
                self._look(address)

    def _look(self, address: str) -> None:
        beat, interval = dask_private.heartbeat_of(self._scheduler, address)
        quiet = self._quiet.get(address)
        if quiet is None or quiet.since != beat:
            self._quiet[address] = _Quiet(beat)
            if quiet is not None:
                self._take_back(address)
            return
        quiet.seconds += _LOOK_SECONDS
        if quiet.seconds >= _BEATS_TO_BE_QUIET * interval:
            self._fell_quiet(address, quiet.seconds)
        quiet.is_silence = quiet.seconds >= max(self._silence, _FEWEST_MISSED_BEATS * interval)
        quiet.is_excused = quiet.is_excused or dask_private.has_own_tasks(self._scheduler, address)
        if quiet.is_silence and not quiet.is_excused and address not in self._left_out:
            logger.warning("Neartime leaves out %s, silent for %.0f s", address, quiet.seconds)
            self.note_goodbye(address)

    def _take_back(self, address: str) -> None:
        is_due = address in self._left_out and address not in self._orders.values()
        if is_due and self._enlisting and dask_private.takes_tasks(self._scheduler, address):
            self._order(address, self._enlisting)
