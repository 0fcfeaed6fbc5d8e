"""Who wants the graphs steered, and the events of Dask's that go to their driver."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Final

from dask.typing import Key

from neartime.live import messages
from neartime.live.steering.driver import GraphDriver
from neartime.live.steering.labels import BLOCK_TOPIC, Label
from neartime.live.steering.news import Subscriber
from neartime.model.errors import InputError
from neartime.model.targets import Terms
from neartime.report.explain import JobStory

if TYPE_CHECKING:
    from neartime.live.scheduler.plugin import Steering
    from neartime.live.scheduler.records import Guest

BROKEN: Final = "the Dask cluster is no longer steered"


class Attachment:
    """Lasts from the first client's attaching to the last one's detaching, or if preloaded, on."""

    def __init__(self, steering: Steering, classes: dict[str, Terms]) -> None:
        self.driver = GraphDriver(steering.host, steering.roster)
        self._steering = steering
        self._book = self.driver.book
        self._book.classes = classes
        steering.attachment = self
        self.driver.take_over()
        # A block ends once all its graphs are counted, and some may have come already.
        for topic in (*steering.scheduler.clients, BLOCK_TOPIC):
            for _, event in steering.scheduler.get_events(topic):
                self.hear_event(topic, event)

    def subscribe(self, client: str, subscriber: Subscriber) -> None:
        self._book.subscribers[client] = subscriber
        self._book.classes = subscriber.classes | self._book.classes

    def unsubscribe(self, guest: Guest) -> None:
        subscribers = self._book.subscribers
        for client in [client for client in subscribers if subscribers[client].guest is guest]:
            subscribers.pop(client).gone = True
        if not subscribers and not self._steering.preloaded:
            self.close()

    def close(self) -> None:
        if self._steering.attachment is not self:
            return
        for subscriber in self._book.subscribers.values():
            subscriber.gone = True
        self._steering.attachment = None
        self.driver.close()

    def break_down(self, why: str) -> None:
        """The core has failed. Dask can still finish the work."""
        self.send_news()
        for subscriber in self._book.subscribers.values():
            subscriber.guest.send(messages.Dismissed(f"{BROKEN}: {why}"))
        asyncio.get_running_loop().call_soon(self.close)

    def flush(self) -> None:
        self.driver.catch_up()
        self.send_news()

    def send_news(self) -> None:
        for subscriber in self._book.subscribers.values():
            subscriber.flush()

    def add_graph(self, client: str, keys: Iterable[Key], stimulus_id: str) -> None:
        self.driver.note(self._add_graph, client, list(keys), Label.of_stimulus(stimulus_id))

    def remove_client(self, client: str) -> None:
        self.driver.note(self._book.end_blocks_of, client)
        if subscriber := self._book.subscribers.get(client):
            self.flush()
            subscriber.guest.send(messages.Dismissed("the Dask client is closed"))

    def hear_event(self, topic: str, event: Any) -> None:
        if topic == BLOCK_TOPIC:
            if event[0] in self._steering.scheduler.clients:
                self.driver.note(self._book.end_block, *event)
        elif topic in self._steering.scheduler.clients and _is_graph(event):
            label = Label.of_stimulus(event["stimulus_id"])
            if label.block:
                self.driver.note(self._book.count_graph, topic, label)

    def use_new_workers(self) -> None:
        self.driver.note(self.driver.widen_restrictions)

    def _add_graph(self, client: str, keys: list[Key], label: Label) -> None:
        tasks = self._steering.scheduler.tasks
        outputs = [tasks[key] for key in keys if key in tasks]
        self.driver.resubmit(self._book.add_graph(client, label, outputs))


def _is_graph(event: Any) -> bool:
    return isinstance(event, dict) and event.get("action") == "update-graph"


# For `Session.ask`.


async def attach(
    steering: Steering, guest: Guest, client: str, classes: dict[str, Terms], lends: bool
) -> None:
    if client not in steering.scheduler.clients:
        raise InputError("the Dask client is not connected to its scheduler")
    attachment = steering.attachment or Attachment(steering, classes)
    attachment.subscribe(client, Subscriber(guest, classes, lends))


async def flush(steering: Steering, guest: Guest) -> None:
    """All news so far goes ahead of the answer."""
    if steering.attachment is not None:
        steering.attachment.flush()


async def explain(steering: Steering, guest: Guest, job: int) -> JobStory | None:
    """None if the job has ended."""
    await flush(steering, guest)
    return steering.attachment.driver.explain(job) if steering.attachment else None
