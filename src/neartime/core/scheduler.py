"""The core: events come in with their time, the policy decides, and the driver is told.

Every change of a task's state happens in this file.
"""

from random import Random
from typing import Final, cast

from neartime.core.admission import Admission
from neartime.core.alarms import Alarms
from neartime.core.cluster import Cluster
from neartime.core.driver import Driver
from neartime.core.estimates import Estimates
from neartime.core.first_fit import FirstFit
from neartime.core.policy import Policy, PolicyFactory
from neartime.core.replicas import Replicas
from neartime.core.shares import Shares
from neartime.core.state import (
    ENDED,
    NEVER,
    RUNNING,
    STRANDED,
    SUSPENDED,
    WAITING,
    Job,
    Task,
    Worker,
)
from neartime.core.stories import note, start_facts
from neartime.core.turns import Turns
from neartime.model.levels import RACK, REMOTE
from neartime.model.reasons import Fact, Reason, Verdict
from neartime.model.runlog import CANCELLED, DONE, FAILED, LOST, PAUSED
from neartime.model.topology import Node, PerLevel

# After a worker leaves, tasks that only it could serve wait this long for its replacement.
REPLACEMENT_GRACE_SECONDS: Final = 5.0


class Core:
    def __init__(
        self,
        driver: Driver,
        make_policy: PolicyFactory,
        speeds: PerLevel,
        random: Random,
        reserves: dict[str, int] | None = None,
        explains: bool = False,
        pauses: bool = True,
    ) -> None:
        self.driver = driver
        self.random = random
        self.explains = explains  # whether to record a reason with each decision
        self.pauses = pauses  # whether the driver can pause at all
        self.now = 0.0
        self.cluster = Cluster()
        self.replicas = Replicas(self.cluster)
        self.estimates = Estimates(speeds)
        self.shares = Shares(reserves or {})
        self.admission = Admission(self)
        self.waiting: dict[int, Task] = {}  # stranded tasks too, oldest first
        self._make_policy = make_policy
        self._wakes = Alarms()
        self._grace_ends = NEVER
        self._has_lost_a_worker = False
        self.turns = Turns(self)
        self._fallback = FirstFit(self)
        self.policy: Policy = make_policy(self)

    # Events about workers and files.

    def add_workers(self, now: float, nodes: list[Node]) -> None:
        """Each call regroups the whole cluster, so pass many nodes at once."""
        self.now = now
        for node in nodes:
            if node.name in self.cluster.by_name:
                raise ValueError(f"there is a worker named {node.name!r} already")
            worker = self.cluster.by_name[node.name] = Worker(node)
            worker.draining = not node.in_service  # it still serves its files
        self._start_over()

    def remove_worker(self, now: float, name: str) -> None:
        self.now = now
        worker = self.cluster.by_name.pop(name, None)
        if worker is None:
            return
        for task in worker.running + worker.paused:
            self._leave_worker(task, worker, LOST, 0.0, f"{name} left the cluster")
        worker.index = -1
        self.replicas.drop_worker(name)
        self._grace_ends = now + REPLACEMENT_GRACE_SECONDS
        self._has_lost_a_worker = True
        self._start_over()

    def drain(self, now: float, name: str, draining: bool = True) -> None:
        """Let the worker finish what it has and take nothing more; or undo that."""
        self.now = now
        self.cluster.by_name[name].draining = draining
        self._start_over()

    def occupy(self, now: float, name: str, task: Task) -> None:
        """Count a task that runs there without the policy's leave, even if there is no room."""
        self.now = now
        worker = task.worker = self.cluster.by_name[name]
        task.kind = self.estimates.kind(task.needs.kind)
        self.shares.hold(task.job, task.slots)
        self._run(task, worker)

    def add_copy(self, now: float, file: str, name: str) -> None:
        self.now = now
        worker = self.cluster.by_name.get(name)
        if worker is None:
            return
        readers = self.replicas.add_copy(file, name)
        for task in readers:
            if task.state == STRANDED:
                self._offer(task)
            elif task.state == WAITING:
                homes = task.homes
                self.replicas.locate(task)
                for home in task.homes:
                    if home not in homes and task.state == WAITING:
                        self._policy_of(task).moved(task, home)
        self.refill(worker)
        for mate in worker.places[0].idle.copy() if readers and worker.rack >= 0 else []:
            self.refill(mate)

    def drop_copy(self, now: float, file: str, name: str) -> None:
        self.now = now
        if self.replicas.drop_copy(file, name):
            self._start_over()

    # Events about jobs and tasks.

    def open_job(self, now: float, job: Job) -> Verdict:
        self.now = now
        verdict = self.admission.judge(job)
        job.refused = verdict.treatment == "refused"
        job.limit = job.terms.limit if verdict.treatment == "lane" else NEVER
        self.shares.open(job)
        return verdict

    def close_job(self, now: float, job: Job) -> None:
        """All the job's tasks have ended."""
        self.now = now
        self.shares.close(job)
        if job.claim is not None:
            self.admission.close(job, job.claim)

    def submit(self, now: float, tasks: list[Task]) -> None:
        """Take in ready tasks. Follow with `advance`, as after every event."""
        self.now = now
        for task in tasks:
            task.kind = self.estimates.kind(task.needs.kind)
            task.max_level = min(task.max_level, task.job.terms.max_level)
            if task.job.promised and task.job.claim is not None:
                task.longest = self.admission.longest(task, task.job.claim)
            task.job.waiting += 1
            self.waiting[task.id] = task
            self.replicas.watch(task)
        for task in tasks:
            if task.job.refused:
                self._turn_away(task, CANCELLED, "its job was refused")
            else:
                self._offer(task)

    def finish(
        self, now: float, task: Task, outcome: int = DONE, fetch: float = 0.0, cause: str = ""
    ) -> None:
        """A started task is gone from its worker. A late or repeated report changes nothing."""
        self.now = now
        worker = task.worker
        if worker is None or task.state == ENDED:
            return
        if outcome == DONE:
            self.estimates.learn(task.kind, task.level, task.seconds_run(now), fetch)
        self._leave_worker(task, worker, outcome, fetch, cause)
        self.refill(worker)
        if self.shares.reserves:
            # A slot that was kept free elsewhere may not be needed now.
            for other in self.cluster.everywhere.idle.copy() if self.waiting else []:
                self.refill(other)

    def cancel(self, now: float, task: Task) -> None:
        self.now = now
        if task.state == RUNNING or task.state == SUSPENDED:
            if not task.stopping:
                task.stopping = True
                self.driver.stop(task)
        elif task.state == WAITING:
            self._turn_away(task, CANCELLED, "")
            self._policy_of(task).withdrawn(task)
        elif task.state == STRANDED:
            self._turn_away(task, CANCELLED, "")

    def withdraw(self, now: float, task: Task) -> None:
        """Forget a waiting task that the driver will run in a bundle, on another task's slot."""
        self.now = now
        self._stop_waiting(task)
        task.state = ENDED
        self._policy_of(task).withdrawn(task)

    def pass_slot(self, task: Task, seconds: float, succeeded: bool) -> None:
        """One task of a bundle took so long. `task` holds the slot, and now stands for the next."""
        rest = task.ran - seconds
        if succeeded:
            self.estimates.learn(task.kind, task.level, seconds, 0.0)
        if task.job.claim is not None:
            task.ran = seconds
            task.job.claim.backlog.started += task.slots
            self.admission.ended(task, task.job.claim, succeeded)
        task.ran = rest

    def next_wake(self) -> float:
        """When `advance` next has something to do. It may be now."""
        return min(min(self._wakes.next, self.turns.alarms.next), self._grace_ends)

    def advance(self, now: float) -> None:
        self.now = now
        while self.next_wake() <= now:
            if self._wakes.next <= now:
                self.policy.woken(self._wakes.pop())
            elif self.turns.alarms.next <= now:
                self.turns.ring()
            else:
                self._grace_ends = NEVER
                for task in [task for task in self.waiting.values() if task.state == STRANDED]:
                    self._offer(task)

    def why_waiting(self, task: Task) -> Reason:
        if task.state == WAITING:
            return self._policy_of(task).why_waiting(task)
        text = f"It starts when a node joins that can run it: {self._obstacle(task)}."
        return Reason(self.now, "no-worker", text)

    # What policies call.

    def start(
        self,
        task: Task,
        worker: Worker,
        code: str = "chosen",
        why: str = "The policy chose it.",
        facts: dict[str, Fact] | None = None,
    ) -> None:
        """Give a waiting task room on a worker. Build `facts` only if `explains` is set."""
        if task.state != WAITING or not task.fits(worker):
            problem = "has no room there" if task.state == WAITING else "is not waiting"
            raise ValueError(
                f"the policy started {task.label()} on {worker.name}, but it {problem}"
            )
        self._stop_waiting(task)
        task.worker = worker
        task.level = task.level_at(worker)
        if task.level > RACK:
            self.replicas.note_import(task, True)
        if self.explains:
            note(
                task,
                Reason(self.now, code, why, start_facts(task, worker, self.now) | (facts or {})),
            )
        worker.free_memory -= task.memory
        self.shares.hold(task.job, task.slots)
        if task.job.claim is not None:
            task.job.claim.backlog.started += task.slots
        self._run(task, worker)
        self.driver.start(task)

    def can_pause(self, task: Task) -> bool:
        return (
            (self.pauses or task.lends)
            and task.pausable
            and task.state == RUNNING
            and not task.stopping
            and task.turn_ends <= self.now
        )

    def pause(self, task: Task, by: Task | None) -> None:
        """Take a running task's slots. It keeps its memory, and resumes on the same worker."""
        worker = cast(Worker, task.worker)
        if not self.can_pause(task):
            raise ValueError(f"the policy paused {task.label()}, which can't be paused now")
        if self.explains and (by is not None or not task.lends):
            note(task, self._pause_reason(task, by))
        if not task.lends:
            self.driver.record(task, PAUSED, task.since, self.now, 0.0)
        self._halt(task, worker)
        task.state = SUSPENDED
        worker.paused.append(task)
        if not task.lends:
            self.turns.paused(task, by)
            self.driver.pause(task)

    def resume(self, task: Task, code: str = "resumed", why: str = "Its slot came free.") -> None:
        worker = cast(Worker, task.worker)
        if self.explains and not task.lends:
            note(task, Reason(self.now, code, why, {"paused_for": self.now - task.since}))
        worker.paused.remove(task)
        task.owed_turn = False
        task.ran = task.seconds_run(self.now)
        self._run(task, worker)
        if not task.lends:
            self.driver.resume(task)

    def wake_at(self, at: float, token: object) -> None:
        """Have `Policy.woken` called with the token."""
        self._wakes.set(at, token)

    def pick(self, count: int) -> int:
        """A random index below `count`."""
        return int(self.random.random() * count) if count > 1 else 0

    def is_plain(self, task: Task) -> bool:
        """Whether any free slot will do, and one of its holders, if it has any, takes work."""
        return (
            task.slots == 1
            and task.memory == 0
            and (bool(task.homes) and task.max_level == REMOTE if task.holders else True)
            and not task.avoid
            and task.only is None
        )

    def refill(self, worker: Worker) -> None:
        """Offer a worker's free slots to waiting and paused tasks."""
        if worker.paused:
            self.turns.pay_owed(worker)
        if worker.index >= 0:
            if worker.free > 0 and self._fallback.queues:
                self._fallback.freed(worker)
            if worker.free > 0:
                self.policy.freed(worker)
        if worker.paused and worker.free > 0:
            for task in worker.paused.copy():
                if task.slots <= worker.free and not task.stopping:
                    self.resume(task)

    # The transitions themselves.

    def _start_over(self) -> None:
        self.cluster.regroup()
        self._wakes = Alarms()
        self._fallback = FirstFit(self)
        self.policy = self._make_policy(self)
        for task in self.policy.in_turn(list(self.waiting.values())):
            self._offer(task)

    def _offer(self, task: Task) -> None:
        if self.replicas.locate(task) and self.replicas.runnable(task):
            task.state = WAITING
            task.mark = 0
            self._policy_of(task).arrived(task)
        elif self._grace_ends < NEVER or self._awaits_nodes(task) or self._awaits_undrain(task):
            task.state = STRANDED
        else:
            outcome = LOST if self.replicas.missing_input(task) else FAILED
            self._turn_away(task, outcome, self._obstacle(task))

    def _awaits_nodes(self, task: Task) -> bool:
        """A cluster may grow from nothing, but no new node brings a file that left with another."""
        return not self.cluster.workers and not (
            self._has_lost_a_worker and self.replicas.missing_input(task)
        )

    def _awaits_undrain(self, task: Task) -> bool:
        return not self.replicas.missing_input(task) and any(
            worker.draining
            and task.slots <= worker.slots
            and task.memory <= worker.memory
            and task.level_at(worker) <= task.max_level
            for worker in self.cluster.by_name.values()
        )

    def _obstacle(self, task: Task) -> str:
        if missing := self.replicas.missing_input(task):
            return missing
        return self.replicas.best_offer(task) if self.cluster.workers else "no node takes work"

    def _policy_of(self, task: Task) -> Policy:
        return self.policy if self.policy.takes(task) else self._fallback

    def _turn_away(self, task: Task, outcome: int, cause: str) -> None:
        self._stop_waiting(task)
        task.state = ENDED
        self.driver.ended(task, outcome, cause)

    def _stop_waiting(self, task: Task) -> None:
        del self.waiting[task.id]
        task.job.waiting -= 1
        self.replicas.unwatch(task)

    def _run(self, task: Task, worker: Worker) -> None:
        task.state = RUNNING
        task.since = self.now
        worker.running.append(task)
        self.cluster.take(worker, task.slots)
        self.shares.running(task)
        if task.job.claim is not None:
            task.job.claim.backlog.run(self.now, task.slots)

    def _halt(self, task: Task, worker: Worker) -> None:
        task.ran += self.now - task.since
        task.since = self.now
        worker.running.remove(task)
        self.cluster.take(worker, -task.slots)
        self.shares.halted(task)
        if task.job.claim is not None:
            task.job.claim.backlog.run(self.now, -task.slots)

    def _leave_worker(
        self, task: Task, worker: Worker, outcome: int, fetch: float, cause: str
    ) -> None:
        if task.state == RUNNING:
            self.driver.record(task, outcome, task.since, self.now, fetch)
            self._halt(task, worker)
        else:
            # It ended while paused, so its last row takes no time on the slot.
            self.driver.record(task, outcome, self.now, self.now, fetch)
            worker.paused.remove(task)
        task.state = ENDED
        if task.level > RACK:
            self.replicas.note_import(task, False)
        worker.free_memory += task.memory
        self.shares.hold(task.job, -task.slots)
        if task.job.claim is not None:
            self.admission.ended(task, task.job.claim, outcome == DONE)
        self._policy_of(task).finished(task)
        self.driver.ended(task, outcome, cause)

    def _pause_reason(self, task: Task, by: Task | None) -> Reason:
        if by is None:
            return Reason(self.now, "paused", "Its turn was over.")
        if task.lends:
            text = f"It ran on, and {by.label()} was given an extra thread beside it."
            return Reason(self.now, "lent", text, {"to": by.label()})
        slack = task.slack(self.now)
        facts: dict[str, Fact] = {"by": by.label(), "slack": None if slack == NEVER else slack}
        return Reason(self.now, "paused", f"It gave its slot to {by.label()}.", facts)
