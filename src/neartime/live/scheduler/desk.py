"""Where a session's messages come in."""

from __future__ import annotations

import asyncio
import pickle
from typing import TYPE_CHECKING

from neartime.core.state import Job
from neartime.live import messages
from neartime.live.calls import pack_answer, pack_error
from neartime.live.link import Link
from neartime.live.scheduler.records import Guest, GuestJob, Stage

if TYPE_CHECKING:
    from neartime.live.scheduler.plugin import Steering


class Desk:
    def __init__(self, steering: Steering, link: Link, origin: float) -> None:
        self.link = link
        self.guest = Guest(link.send, origin)
        self._steering = steering
        self._host = steering.host
        self._courier = steering.courier
        self._requests: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        """Until the session leaves or vanishes. Then its tasks are cancelled."""
        try:
            async for _, batch in self.link.batches():
                with self._host.event():
                    for message in batch:
                        self._take(message)
                if any(isinstance(message, messages.Leave) for message in batch):
                    return
        finally:
            with self._host.event():
                for errand in list(self.guest.errands.values()):
                    self._courier.cancel(errand)
                for job in list(self.guest.jobs.values()):
                    self._courier.close_job(job)

    def _take(self, message: messages.ToScheduler) -> None:
        jobs = self.guest.jobs
        match message:
            case messages.Submit():
                self._courier.submit(
                    [(jobs[ready.job].stages[ready.stage], ready) for ready in message.attempts]
                )
            case messages.Cancel() if message.attempt in self.guest.errands:
                self._courier.cancel(self.guest.errands[message.attempt])
            case messages.OpenJob():
                self._open(message)
            case messages.OpenStage():
                job = jobs[message.job]
                job.stages[message.stage] = Stage(
                    next(self._host.ids), job, message.stage, message.needs, message.work
                )
            case messages.CloseJob():
                self._courier.close_job(jobs[message.job])
            case messages.Ask():
                request = asyncio.create_task(self._answer(message))
                self._requests.add(request)
                request.add_done_callback(self._requests.discard)

    def _open(self, message: messages.OpenJob) -> None:
        arrived = min(self.guest.origin + message.arrived, self._host.core.now)
        job = Job(next(self._host.ids), message.name, message.terms, message.size, arrived)
        job.outline = message.outline
        self.guest.jobs[message.job] = GuestJob(self.guest, message.job, job)
        self.link.send(messages.Judged(message.job, self._host.open_job(job, self._courier)))

    async def _answer(self, message: messages.Ask) -> None:
        try:
            function, args, kwargs = pickle.loads(message.call)
            packed = pack_answer(await function(self._steering, self.guest, *args, **kwargs))
        except Exception as error:
            packed = pack_error(error)
        self.link.send(messages.Answer(message.id, packed))
