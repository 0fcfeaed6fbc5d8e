"""What the node knows of workers and files, and how each kind of message changes that."""

from collections import Counter, deque
from collections.abc import Callable

from neartime.model.errors import InputError
from neartime.node.messages import (
    TEMPORARILY_UNAVAILABLE,
    Init,
    Job,
    JobDone,
    JobId,
    Refusal,
    SubmitJob,
    UpdateDataLocation,
    as_list,
    racks_by_worker,
)
from neartime.node.roster import Roster
from neartime.policies.scoring import Board

Strategy = Callable[[Board, list[int], list[int]], int]
Reports = dict[str, float]
Reply = dict[str, object]

STRATEGIES: dict[str, Strategy] = {
    "locality-aware": Board.locality_aware,
    "locality-only": Board.locality_only,
    "load-balancing": lambda board, holders, partial: board.load_balancing(),
}


class Assigner:
    """Each method checks its message before it changes anything."""

    def __init__(self, strategy: Strategy, slots: int) -> None:
        self.strategy = strategy
        self.roster = Roster(slots)
        self.holders: dict[str, set[str]] = {}  # by file
        self.moved_to: dict[str, str] = {}  # by file
        self.assigned: dict[JobId, deque[str]] = {}

    def init(self, message: Init, reports: Reports) -> Reply:
        racks = racks_by_worker(message.topology)
        self.roster = Roster(self.roster.slots)
        self.holders, self.moved_to, self.assigned = {}, {}, {}
        for name in message.workers:
            self.roster.enrol(name)
        self.roster.set_racks(racks)
        for file, names in message.data_map.items():
            # Where workers are listed, a holder that is not among them takes no jobs.
            listed = self.roster.numbers
            self._store(
                [file], [one for one in as_list(names) if one in listed or not message.workers]
            )
        self._note(reports)
        return {"type": "init_ok"}

    def submit_job(self, message: SubmitJob, reports: Reports) -> Reply:
        if message.topology is not None:
            self.roster.set_racks(racks_by_worker(message.topology))
        files = list(dict.fromkeys(message.job.inputs))
        stated = as_list(message.data_location)
        if stated:
            self._store(files, stated)
        self._note(reports)
        if not self.roster.names:
            text = "no workers are known yet; send init, or a topology"
            raise Refusal(TEMPORARILY_UNAVAILABLE, text)

        holders, partial = (stated, stated) if stated else self._holders_of(files)
        roster = self.roster.as_reported(reports, partial) if reports else self.roster
        numbers = [[roster.numbers[name] for name in names] for names in (holders, partial)]
        worker = roster.names[self.strategy(roster.board, *numbers)]
        reason = self._reason(worker, files, holders, partial, roster)
        self.roster.count(worker, 1)
        if message.job.id is not None:
            self.assigned.setdefault(message.job.id, deque()).append(worker)
        return {"type": "job_assigned", "worker": worker, "reason": reason}

    def update_data_location(self, message: UpdateDataLocation, reports: Reports) -> None:
        holders = self.holders.get(message.file, set())
        # Other replicas stay, unless the move shows that the map was wrong.
        known = message.old_location in holders or message.new_location in holders
        kept = holders - {message.old_location} if known and message.old_location else set()
        self.roster.enrol(message.new_location)
        self.holders[message.file] = kept | {message.new_location}
        self.moved_to[message.file] = message.new_location
        self._note(reports)

    def job_done(self, message: JobDone, reports: Reports) -> Reply:
        job = message.job.id if isinstance(message.job, Job) else message.job
        job = message.job_id if job is None else job
        worker = message.worker
        if job is not None and job in self.assigned:
            workers = self.assigned[job]
            worker = workers.popleft()
            if not workers:
                del self.assigned[job]
        elif worker is None or worker not in self.roster.numbers:
            raise InputError("job_done names neither an assigned job (job_id) nor a known worker")
        self.roster.count(worker, -1)
        self._note(reports)
        return {"type": "job_done_ok"}

    def _note(self, reports: Reports) -> None:
        for name, load in reports.items():
            self.roster.set_load(name, load)

    def _store(self, files: list[str], names: list[str]) -> None:
        for name in names:
            self.roster.enrol(name)
        holders = set(names)  # shared between the files, so never changed in place
        for file in files:
            self.holders[file] = holders
            self.moved_to.pop(file, None)

    def _holders_of(self, files: list[str]) -> tuple[list[str], list[str]]:
        """The workers that have all of the files that anyone has, and those that have any."""
        held = [self.holders[file] for file in files if self.holders.get(file)]
        counts = Counter(name for holders in held for name in holders)
        return [name for name, count in counts.items() if count == len(held)], list(counts)

    def _reason(
        self, worker: str, files: list[str], holders: list[str], partial: list[str], roster: Roster
    ) -> str:
        if worker in holders:
            moved = any(self.moved_to.get(file) == worker for file in files)
            return f"Data moved to {worker}" if moved else f"Data is on {worker}"
        if worker in partial:
            return f"Part of the data is on {worker}"
        rack = roster.racks.get(worker)
        mates = [name for name in holders or partial if rack and roster.racks.get(name) == rack]
        if not mates:
            return "Least loaded worker"
        holder = min(mates, key=lambda name: (roster.load(name), roster.numbers[name]))
        if roster.load(worker) < roster.load(holder):
            return f"Same rack as data ({rack}) and less loaded than {holder}"
        return f"Same rack as data ({rack})"
