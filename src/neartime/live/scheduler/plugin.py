"""The Dask scheduler plugin: it lets sessions in, and steers the cluster while any is there."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final

from dask.typing import Key
from distributed import Scheduler, SchedulerPlugin
from distributed.comm.core import Comm
from msgspec import msgpack

from neartime import __version__
from neartime.live import dask_private, messages
from neartime.live.link import JOIN_OP, PLUGIN_NAME, STREAM_OP, Link
from neartime.live.policy_text import PolicyText
from neartime.live.scheduler.courier import Courier
from neartime.live.scheduler.desk import Desk
from neartime.live.scheduler.host import Host
from neartime.live.scheduler.pulse import Pulse
from neartime.live.scheduler.roster import Roster
from neartime.live.worker.plugin import NodePlugin
from neartime.model.errors import InputError
from neartime.model.topology import Topology
from neartime.policies.registry import DEFAULT_POLICY

if TYPE_CHECKING:
    from neartime.formats.config.load import Config
    from neartime.live.steering.attachment import Attachment

_GREETING_SECONDS: Final = 30.0
_POLL_SECONDS: Final = 0.002

_decoder: Final = msgpack.Decoder(messages.FromWorker)


class Steering:
    """All that Neartime keeps on a scheduler while any session is there."""

    def __init__(self, scheduler: Scheduler, policy: PolicyText, topology: Topology) -> None:
        self.scheduler = scheduler
        self.policy = policy
        self.topology = topology
        self.host = Host(policy.load(), topology, self._break_down)
        self.roster = Roster(scheduler, self.host, topology)
        # Under another policy, a bundle of local tasks would be a placement that it never chose.
        self.courier = Courier(self.host, self.roster, policy.text == DEFAULT_POLICY)
        self.pulse = Pulse(scheduler, self.remove_worker, self._fell_quiet)
        self.desks: set[Desk] = set()
        self.attachment: Attachment | None = None  # while Dask's own graphs are steered too
        self.preloaded = False  # it stays when the last session leaves
        self._hellos: dict[str, messages.Hello] = {}

    async def start(self) -> None:
        self.scheduler.stream_handlers[STREAM_OP] = self._hear
        names = {at: f"the worker {ws.name} at {at}" for at, ws in self.scheduler.workers.items()}
        for address, worker in self.scheduler.workers.items():
            dask_private.check_version(names[address], worker.versions["packages"]["distributed"])
        answers = await self.pulse.enlist_all(NodePlugin(self.topology))
        for address, answer in answers.items():
            problem = str(answer) if isinstance(answer, Exception) else answer.get("exception_text")
            if problem and problem.startswith(("ImportError", "ModuleNotFoundError")):
                raise InputError(
                    f"{names[address]} can't import Neartime: {problem}; install it on every worker"
                )
            if problem and address in self.scheduler.workers:
                raise InputError(f"{names[address]} failed: {problem}")
        with suppress(TimeoutError):
            async with asyncio.timeout(_GREETING_SECONDS):
                while (answers.keys() & self.scheduler.workers) - self.roster.greeted:
                    await asyncio.sleep(_POLL_SECONDS)

    async def close(self) -> None:
        self.host.close()
        self.roster.close()
        self.courier.forget_all()
        dask_private.close_handler(self.scheduler, STREAM_OP)
        await self.pulse.close()

    @property
    def is_wanted(self) -> bool:
        return self.preloaded or bool(self.desks)

    def check_terms(self, join: messages.Join) -> None:
        if join.policy is not None and join.policy != self.policy:
            raise InputError(
                f"this Dask cluster is being steered with the policy {self.policy.text!r}, so"
                f" {join.policy.text!r} can't be used; leave the policy out to share that one"
            )
        if join.topology not in (Topology(), self.topology):
            raise InputError(
                "this Dask cluster is being steered with a different cluster file; use the same"
                " file, or none to share that one"
            )

    def welcome(self, comm: Comm) -> Desk:
        origin = self.host.now()
        link = Link(comm, messages.ToScheduler, lambda: self.host.now() - origin)
        desk = Desk(self, link, origin)
        self.desks.add(desk)
        link.send(self._members())
        return desk

    def dismiss_all(self, why: str) -> None:
        if self.attachment is not None:
            self.attachment.send_news()
        for desk in self.desks:
            desk.link.send(messages.Dismissed(why))

    def remove_worker(self, address: str) -> None:
        self._hellos.pop(address, None)
        # First, so that sessions know why when they hear that its tasks are lost.
        self._announce_members(without=address)
        with self.host.event():
            self.roster.remove(address)

    def _fell_quiet(self, address: str, seconds: float) -> None:
        if self.attachment is not None:
            self.attachment.driver.fell_quiet(self.scheduler.workers[address], seconds)

    def _break_down(self, why: str) -> None:
        self.preloaded = False
        if self.attachment is not None:
            self.attachment.break_down(why)
        self.dismiss_all(why)

    def _members(self, without: str = "") -> messages.Members:
        nodes = [member.node for at, member in self.roster.by_address.items() if at != without]
        warnings = list(self.roster.warnings.values())
        return messages.Members(self.policy.text, self.topology, nodes, warnings)

    def _announce_members(self, without: str = "") -> None:
        members = self._members(without)
        for desk in self.desks:
            desk.link.send(members)

    def _hear(self, worker: str, data: bytes) -> None:
        message = _decoder.decode(data)
        if isinstance(message, messages.Hello):
            # Each admission regroups the cluster, so those that come together go in together.
            if not self._hellos:
                asyncio.get_running_loop().call_soon(self._admit)
            self._hellos[worker] = message
            self.pulse.note_hello(worker)
            return
        if isinstance(message, messages.Goodbye):
            if worker in self.roster.greeted or worker in self._hellos:
                self.pulse.note_goodbye(worker)
            return
        member = self.roster.by_address.get(worker)
        if member is None:
            return
        core, name = self.host.core, member.node.name
        with self.host.event() as now:
            match message:
                case messages.Report():
                    self.courier.take_report(message)
                case messages.Copied():
                    (core.add_copy if message.held else core.drop_copy)(now, message.name, name)
                case messages.Pressure():
                    core.cluster.by_name[name].short_of_memory = message.short_of_memory

    def _admit(self) -> None:
        hellos, self._hellos = self._hellos, {}
        with self.host.event():
            self.roster.admit(hellos)
        self._announce_members()
        if self.attachment is not None:
            self.attachment.use_new_workers()


class NeartimePlugin(SchedulerPlugin):
    def __init__(self) -> None:
        self.steering: Steering | None = None
        self._door = asyncio.Lock()  # sessions come and go one at a time

    def __reduce__(self) -> tuple[Any, ...]:
        return (NeartimePlugin, ())

    async def start(self, scheduler: Scheduler) -> None:
        dask_private.check(scheduler)
        self.scheduler = scheduler
        scheduler.handlers[JOIN_OP] = self._serve

    async def preload(self, scheduler: Scheduler, policy: PolicyText, config: "Config") -> None:
        from neartime.live.steering.attachment import Attachment  # most sessions never need it

        dask_private.check_version("the Dask scheduler")
        await self.start(scheduler)
        scheduler.add_plugin(self, name=PLUGIN_NAME)
        steering = self.steering = Steering(scheduler, policy, config.topology)
        steering.preloaded = True
        steering.host.core.shares.reserves.update(config.reserves)
        await steering.start()
        Attachment(steering, config.classes)

    @property
    def _attachment(self) -> "Attachment | None":
        return self.steering.attachment if self.steering is not None else None

    def update_graph(
        self, scheduler: Scheduler, *, client: str, keys: set[Key], stimulus_id: str, **rest: Any
    ) -> None:
        if attachment := self._attachment:
            attachment.add_graph(client, keys, stimulus_id)

    def transition(self, key: Key, start: str, finish: str, *args: Any, **facts: Any) -> None:
        if attachment := self._attachment:
            attachment.driver.transition(self.scheduler.tasks[key], start, finish, facts)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if attachment := self._attachment:
            attachment.remove_client(client)

    async def before_close(self) -> None:
        if self.steering is not None:
            self.steering.dismiss_all("the Dask scheduler is closing")

    def remove_worker(self, scheduler: Scheduler, worker: str, **kwargs: Any) -> None:
        if self.steering is not None:
            self.steering.remove_worker(worker)

    def restart(self, scheduler: Scheduler) -> None:
        if self.steering is not None:
            with self.steering.host.event():
                self.steering.courier.lose_all("the Dask cluster was restarted")

    def log_event(self, topic: str, msg: Any) -> None:
        if attachment := self._attachment:
            attachment.hear_event(topic, msg)
        changed = isinstance(msg, dict) and msg.get("action") == "worker-status-change"
        if changed and self.steering is not None:
            with self.steering.host.event():
                self.steering.roster.update_drains()
            if attachment and msg["status"] == "running":
                attachment.use_new_workers()

    async def _serve(self, comm: Comm, join: bytes, version: str) -> None:
        try:
            async with self._door:
                desk = (await self._admit(join, version)).welcome(comm)
        except Exception as error:  # unless it hears why, the session waits for ever
            why = (
                str(error) if isinstance(error, InputError) else f"the scheduler failed: {error!r}"
            )
            link = Link(comm, messages.ToScheduler, float)
            link.send(messages.Dismissed(why))
            await self._leave(None)
            await link.close()
            return
        try:
            await desk.serve()
        finally:
            await self._leave(desk)
            await desk.link.close()

    async def _admit(self, packed: bytes, version: str) -> Steering:
        if version != __version__:
            raise InputError(f"the scheduler has Neartime {__version__}; expected {version}")
        join = msgpack.decode(packed, type=messages.Join)
        if self.steering is not None and not self.steering.is_wanted:
            await self.steering.close()  # a preloaded one that broke down
            self.steering = None
        if self.steering is None:
            policy = join.policy or PolicyText(DEFAULT_POLICY)
            self.steering = Steering(self.scheduler, policy, join.topology)
            await self.steering.start()
        self.steering.check_terms(join)
        self.steering.host.core.shares.reserves.update(join.reserves)
        return self.steering

    async def _leave(self, desk: Desk | None) -> None:
        async with self._door:
            steering = self.steering
            if steering is not None and desk is not None:
                steering.desks.discard(desk)
                if steering.attachment is not None:
                    steering.attachment.unsubscribe(desk.guest)
            if steering is None or not steering.is_wanted:
                self.steering = None
                if steering is not None:
                    await steering.close()
                if self.scheduler.plugins.get(PLUGIN_NAME) is self:
                    self.scheduler.remove_plugin(PLUGIN_NAME)
                    del self.scheduler.handlers[JOIN_OP]
