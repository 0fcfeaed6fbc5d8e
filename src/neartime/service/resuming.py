"""`neartime run --state`: a run whose successes are on record, so that it can be taken up again."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

from neartime.formats.config.jobs import JobRequest
from neartime.live.commands.digests import digest_of
from neartime.live.commands.expand import plan_jobs
from neartime.live.commands.job import Nodes, Printed, TaskEnd
from neartime.live.commands.plan import JobPlan
from neartime.live.session import Session
from neartime.model.errors import InputError
from neartime.model.runlog import DONE
from neartime.service.journal import Journal
from neartime.service.learning import restore_lessons, save_lessons
from neartime.service.recipes import replan, stored_form
from neartime.store.cluster import ClusterNotes
from neartime.store.database import Database
from neartime.store.jobs import RUN_OWNER, Jobs
from neartime.store.tasks import Tasks

_LESSONS_SECONDS: Final = 5.0


class RecordedRun:
    def __init__(
        self, database: Database, session: Session, requests: Sequence[JobRequest], afresh: bool
    ) -> None:
        """Goes on from an earlier run of the same requests, if that did not succeed. Blocks."""
        self._database = database
        self._session = session
        self._jobs = Jobs(database)
        self._notes = ClusterNotes(database)
        key = digest_of(*((each.name, each.table.to_data(), str(each.folder)) for each in requests))
        rows = self._jobs.with_key(RUN_OWNER, key)
        if len(rows) == len(requests) and not afresh:
            try:
                self.plans = [replan(row, self._jobs.recipe(row.id), session)[0] for row in rows]
            except InputError as error:
                raise InputError(f"can't resume the run: {error}; --force starts afresh") from None
            for plan, request in zip(self.plans, requests, strict=True):
                plan.request = request  # its class may have changed
        else:
            self.plans = plan_jobs(requests, Nodes(session), list(session.nodes.values()))
            self._jobs.forget([row.id for row in rows])
            forms = [stored_form(plan, afresh, key, key, time.time()) for plan in self.plans]
            rows = self._jobs.add(forms).result()
        self._ids = [row.id for row in rows]
        self.journals = {
            plan: Journal(Tasks(database), row) for plan, row in zip(self.plans, rows, strict=True)
        }
        for journal in self.journals.values():
            journal.recall()
        session.wait(restore_lessons(session, self._notes))

    def task_ended(self, job: JobPlan, end: TaskEnd) -> None:
        """Record a success, or give one from before its output, so that the run's is whole."""
        journal, task = self.journals[job], (end.stage, end.index)
        if not end.ran and task in journal:
            earlier = journal.earlier(task)
            end.stdout, end.stderr = self._lent(earlier.stdout), self._lent(earlier.stderr)
        elif end.outcome == DONE:
            journal.record(end)

    def keep_lessons(self) -> None:
        """Call it before the session closes. A lost or silent scheduler has nothing to teach."""
        stages = list({stage.needs for plan in self.plans for stage in plan.stages})
        with suppress(ConnectionError, TimeoutError):
            saving = self._session.spawn(save_lessons(self._session, self._notes, stages))
            saving.result(_LESSONS_SECONDS)

    def conclude(self, succeeded: bool) -> None:
        """Raises `StateError` if any record could not be written."""
        self._jobs.forget(self._ids if succeeded else []).result()

    def _lent(self, printed: Printed) -> Printed:
        if not isinstance(printed, Path):
            return printed
        link = self._database.folder.scratch / secrets.token_hex(8)
        link.hardlink_to(printed)
        return link
