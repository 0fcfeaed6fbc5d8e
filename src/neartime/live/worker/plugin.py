"""The Dask worker plugin: it carries out the scheduler's orders and reports back."""

import asyncio
import os
import pickle
import socket
from collections.abc import Callable
from typing import Any, Final, cast

from dask.typing import Key
from distributed import Worker, WorkerPlugin, get_worker
from distributed.system import MEMORY_LIMIT
from msgspec import msgpack

from neartime import __version__
from neartime.live import calls, dask_private, messages
from neartime.live.link import CALL_OP, PLUGIN_NAME, STREAM_OP
from neartime.live.processes.group import CAN_PAUSE
from neartime.live.threads import Threads
from neartime.live.work import Work
from neartime.live.worker.memory import short_of_memory
from neartime.live.worker.station import DaskStation
from neartime.live.worker.trip import Trip
from neartime.model.runlog import FAILED, LOST
from neartime.model.topology import Topology

LOCATION_VARIABLE: Final = "NEARTIME_LOCATION"

_PRESSURE_SECONDS: Final = 0.5
_FIRST_SAMPLE_SECONDS: Final = 0.1
_LONGEST_SAMPLE_SECONDS: Final = 1.0
_SHORTEST_TIMER_SECONDS: Final = 0.005

_decoder: Final = msgpack.Decoder(messages.ToWorker)


async def carry(load: tuple[int, list[bytes]]) -> None:
    """The Dask task. Its results go ahead of it in a report, so Dask has nothing to keep."""
    plugin = cast("NodePlugin | None", get_worker().plugins.get(PLUGIN_NAME))
    if plugin is not None:
        await plugin.agent.carry(*load)


class NodePlugin(WorkerPlugin):
    def __init__(self, topology: Topology) -> None:
        self.topology = topology

    def setup(self, worker: Worker) -> None:
        self.agent = Agent(worker, self.topology)
        self.lender = dask_private.ThreadLender(worker)

    def transition(self, key: Key, start: str, finish: str, **kwargs: Any) -> None:
        if finish == "ready":
            self.lender.notice(key)

    async def teardown(self, worker: Worker) -> None:
        self.lender.close()
        await self.agent.close()


class Agent:
    def __init__(self, worker: Worker, topology: Topology) -> None:
        self.station = DaskStation(worker, topology, self._tell)
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._threads = Threads()
        self._works: dict[int, Work | Exception] = {}
        self._trips: dict[int, Trip] = {}
        self._timers: dict[int, dict[object, asyncio.TimerHandle]] = {}  # by trip
        self._closing = False
        self._is_introduced = asyncio.Event()
        self._unhurry = dask_private.hurry(worker.batched_stream)
        worker.stream_handlers[STREAM_OP] = self._hear
        worker.handlers[CALL_OP] = self._answer
        location = os.environ.get(LOCATION_VARIABLE, "").strip()
        self._tell(
            messages.Hello(__version__, socket.gethostname(), location, MEMORY_LIMIT, CAN_PAUSE)
        )
        self._pressure = asyncio.create_task(self._watch_pressure())

    async def carry(self, trip_id: int, items: list[bytes]) -> None:
        trip = self._trips.get(trip_id)
        if trip is None:
            return
        timers = self._timers[trip_id] = {}
        try:
            work = self._works[trip.order.stage]
            if isinstance(work, Exception):
                raise work
            trip.timeout = work.timeout
            self._after(trip, _FIRST_SAMPLE_SECONDS, self._sample)
            if work.timeout:
                self._after(trip, work.timeout, self._time)
            if len(items) > 1:
                self._after(trip, trip.order.seconds + _SHORTEST_TIMER_SECONDS, self._cut)
            await self._loop.run_in_executor(self._threads, trip.carry, work, items)
            self._tell(trip.report())
        except asyncio.CancelledError:
            trip.stop()  # the worker is closing, and the scheduler will find the task lost
            raise
        except Exception as error:
            cause = f"{self.station.node.name} could not run it: {type(error).__name__}: {error}"
            report = trip.report()
            report.finished.append(messages.Finished(FAILED, cause, pickle.dumps(None), 0.0, 0.0))
            report.running_for = None
            self._tell(report)
        finally:
            for timer in timers.values():
                timer.cancel()
            del self._timers[trip_id]
            self._release(trip_id)

    async def close(self) -> None:
        self._tell(messages.Goodbye())
        self._closing = True
        self._is_introduced.set()
        self._pressure.cancel()
        dask_private.close_handler(self._worker, STREAM_OP)
        del self._worker.handlers[CALL_OP]
        self._unhurry()
        for trip_id, trip in list(self._trips.items()):
            trip.stop(LOST)
            self._release(trip_id)
        await self._loop.run_in_executor(self._threads, self.station.close)
        self._threads.shutdown(wait=False)

    def _release(self, trip_id: int) -> None:
        if self._trips.pop(trip_id, None) is not None:
            dask_private.add_threads(self._worker, -1)

    def _tell(self, message: messages.FromWorker) -> None:
        if not self._closing:
            self._worker.batched_send({"op": STREAM_OP, "data": msgpack.encode(message)})

    def _hear(self, data: bytes) -> None:
        match message := _decoder.decode(data):
            case messages.Expect():
                self._trips[message.trip] = Trip(self.station, message)
                dask_private.add_threads(self._worker, 1)
            case messages.Learn():
                self._works[message.stage] = _unpack_work(message.work)
            case messages.Forget():
                if isinstance(work := self._works.pop(message.stage, None), Work):
                    self._threads.submit(work.clear_away, self.station)
            case messages.Peers():
                self.station.update(message)
                self._is_introduced.set()
            case _ if message.trip in self._trips:
                self._steer(self._trips[message.trip], message)

    def _steer(self, trip: Trip, order: object) -> None:
        match order:
            case messages.Pause():
                trip.pause()
            case messages.Resume():
                trip.resume()
            case messages.Stop():
                trip.stop()
            case messages.Cut():
                trip.cut_short()

    async def _answer(self, call: bytes) -> bytes:
        # Others may hear of this node before it learns its own name and data folder.
        await self._is_introduced.wait()
        if self._closing:
            raise ConnectionError("the node is closing")
        return await self._loop.run_in_executor(self._threads, calls.answer, self.station, call)

    # Timers. Each returns the seconds until it should run again, if it should.

    def _after(
        self, trip: Trip, seconds: float, act: Callable[[Trip, float], float | None]
    ) -> None:
        def ring() -> None:
            if (again := act(trip, seconds)) is not None:
                self._after(trip, max(again, _SHORTEST_TIMER_SECONDS), act)

        self._timers[trip.order.trip][act] = self._loop.call_later(seconds, ring)

    def _sample(self, trip: Trip, waited: float) -> float:
        trip.measure_memory()
        return min(2 * waited, _LONGEST_SAMPLE_SECONDS)

    def _time(self, trip: Trip, waited: float) -> float:
        return trip.enforce_timeout()

    def _cut(self, trip: Trip, waited: float) -> float | None:
        report = trip.unbundle()
        if report is None:
            return _SHORTEST_TIMER_SECONDS
        self._tell(report)
        return None

    async def _watch_pressure(self) -> None:
        told = False
        while True:
            await asyncio.sleep(_PRESSURE_SECONDS)
            if (short := short_of_memory()) != told:
                self._tell(messages.Pressure(told := short))


def _unpack_work(packed: bytes) -> Work | Exception:
    try:
        return cast(Work, pickle.loads(packed))
    except Exception as error:
        return error
