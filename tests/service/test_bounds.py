"""What keeps a service from growing, seen from inside its process."""

import pytest

from neartime.live.session import Session
from neartime.service import service as service_module
from neartime.service.errors import Refusal
from neartime.service.intake import JobSubmission
from neartime.service.output import output_page
from neartime.store.database import open_state
from neartime.store.folder import StateFolder
from neartime.store.pruning import Keep
from neartime.store.tokens import User


@pytest.fixture
def service(tmp_path):
    with open_state(StateFolder(tmp_path)) as database, Session(slots=2) as session:
        service = service_module.Service(session, database, {}, Keep(1e9, 1000, 10**9))
        session.wait(service.start())
        yield service
        session.wait(service.stop())


def submit(service, *command, **table):
    submission = JobSubmission(folder="/", job={"command": list(command), **table})
    return service.session.wait(service.submit(submission, User("owner", "owner", 1.0))).jobs[0].id


def test_an_ended_job_leaves_nothing_in_the_sessions_log(service):
    ids = [submit(service, "true", name=f"job-{n}", target=f"{n + 100}s") for n in range(5)]
    assert {service.session.wait(service.wait(id, 60)).state for id in ids} == {"done"}
    log = service.session.log
    assert not (log.jobs or log.stretches or log.job_names or log.terms or service.active)


def test_too_many_unfinished_jobs_are_refused(service, monkeypatch):
    monkeypatch.setattr(service_module, "MAX_UNFINISHED_JOBS", 1)
    submit(service, "true", at="1h")
    with pytest.raises(Refusal, match="limit of 1 unfinished") as refusal:
        submit(service, "true")
    assert refusal.value.status == 429


def test_pruned_output_is_told_and_not_shown_as_empty(service):
    id = submit(service, "echo", "gone")
    service.session.wait(service.wait(id, 60))
    service.jobs.forget_output([id]).result()
    with pytest.raises(Refusal, match="has been pruned"):
        service.session.wait(output_page(service, id, "0.0.0.0", None))
