import sqlite3
import threading
from contextlib import closing

import pytest
from msgspec.structs import replace

from neartime.model.errors import InputError
from neartime.model.targets import Target
from neartime.store import database as database_module
from neartime.store.cluster import ClusterNotes
from neartime.store.database import FORMAT, StateError, open_state
from neartime.store.folder import Address
from neartime.store.jobs import PRUNED, RUN_OWNER, JobRow, Jobs
from neartime.store.pruning import GRACE_SECONDS, Keep, prune
from neartime.store.tasks import Tasks
from neartime.store.tokens import Tokens
from tests.support.running import write_files
from tests.support.stored import add_job, ids

KEEP_ALL = Keep(seconds=1e9, jobs=10**6, output_bytes=10**9)


def test_writes_that_gather_share_a_commit_and_none_is_told_before_it(database):
    statements, entered, release = [], threading.Event(), threading.Event()

    def hold(connection):
        connection.set_trace_callback(statements.append)
        entered.set()
        release.wait()

    database.write(hold)
    entered.wait()
    writes = [ClusterNotes(database).set_drained(f"n{n}", True) for n in range(50)]
    assert not any(write.done() for write in writes)
    release.set()
    writes[0].result()
    assert len(ClusterNotes(database).drained()) == 50
    assert statements.count("COMMIT") == 2
    assert database.write(lambda c: c.execute("PRAGMA synchronous").fetchone()).result() == (2,)


def test_a_job_ends_only_once_and_then_keeps_no_recipe(database):
    jobs, id = Jobs(database), add_job(database, ended=5.0)
    assert jobs.end(replace(jobs.get(id), state="failed", ended=6.0)).result() == 0
    assert (jobs.get(id).state, jobs.recipe(id)) == ("done", b"")


def test_nothing_is_written_after_output_could_not_be_kept(folder, database):
    id = add_job(database)
    (folder.output / str(id + 1)).write_text("in the way")
    (folder.scratch / "printed").write_text("much")
    with pytest.raises(StateError):
        add_job(database, ended=1.0, printed=folder.scratch / "printed")
    with pytest.raises(StateError):
        ClusterNotes(database).set_drained("n", True).result()
    assert Tasks(database).get(id + 1, 0) is None
    assert Jobs(database).get(id + 1).ended is None


def test_a_later_format_is_refused_untouched(folder):
    with open_state(folder):
        pass
    with closing(sqlite3.connect(folder.database)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = folder.database.read_bytes()
    with pytest.raises(StateError, match="upgrade Neartime"), open_state(folder):
        pass
    assert folder.database.read_bytes() == before


def test_a_large_state_is_checked_while_in_use(folder, monkeypatch):
    with open_state(folder) as database:
        add_job(database, printed=bytes(100_000))
    with folder.database.open("r+b") as file:
        file.seek(-3 * 8192, 2)
        file.write(b"\xff" * 8192)
    monkeypatch.setattr(database_module, "_CHECKED_FIRST_BYTES", 0)
    with open_state(folder) as database:
        assert "is damaged" in str(database.failure.result(60))


def test_only_a_living_service_has_an_address(folder):
    address = Address("http://127.0.0.1:1", None)
    with folder.held():
        assert folder.address() is None
        folder.announce(address)
        assert folder.address() == address
    assert folder.address() is None


def test_a_folder_that_others_can_write_in_is_refused(folder):
    folder.path.mkdir()
    folder.path.chmod(0o777)
    with pytest.raises(InputError, match="anybody may write"), open_state(folder):
        pass


def test_an_owners_token_that_others_could_read_is_replaced(folder, database):
    tokens = Tokens(database)
    viewer, first = tokens.establish(), folder.token.read_text().strip()
    assert tokens.establish() == viewer
    assert tokens.user(first).role == "owner"
    folder.token.chmod(0o644)
    tokens.establish()
    assert (tokens.user(first), tokens.user(viewer)) == (None, None)
    assert folder.token.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("rule", [{"seconds": 750}, {"jobs": 1}])
def test_pruning_takes_the_jobs_that_ended_first_with_their_files(folder, database, rule):
    (folder.scratch / "printed").write_text("much")
    unfinished, last = add_job(database), add_job(database, ended=300.0)
    add_job(database, ended=100.0, printed=folder.scratch / "printed")
    add_job(database, ended=200.0)
    assert prune(database, KEEP_ALL._replace(**rule), now=1000.0) == 2
    assert ids(database) == [unfinished, last]
    assert database.read("SELECT job FROM tasks") == [(unfinished,), (last,)]
    assert not list(folder.output.iterdir())
    assert add_job(database) == 5


def test_too_much_output_is_pruned_and_its_jobs_are_kept(database):
    old, new = (add_job(database, ended, bytes(100)) for ended in (1.0, 2.0))
    prune(database, KEEP_ALL._replace(output_bytes=150), now=1000.0)
    assert [Jobs(database).get(id).printed for id in (old, new)] == [PRUNED, 100]
    assert [len(Tasks(database).get(id, 0).stdout) for id in (old, new)] == [0, 100]


def test_a_job_that_has_just_ended_is_never_pruned(database):
    id = add_job(database, ended=1000.0)
    prune(database, Keep(0, 0, 0), now=1000.0 + GRACE_SECONDS - 1)
    assert Tasks(database).get(id, 0).stdout == b"out"


def test_only_the_latest_lessons_are_kept(database):
    notes = ClusterNotes(database)
    for kind in "abcad":
        notes.save_lessons({kind: kind}, most=3).result()
    assert notes.lessons() == ["c", "a", "d"]


def test_a_thread_that_outlives_the_state_is_refused_and_not_left_waiting(folder):
    with open_state(folder) as database:
        id = add_job(database)
    with pytest.raises(StateError, match="closed"):
        Jobs(database).forget([id]).result(timeout=10)
    with pytest.raises(StateError, match="closed"):
        Jobs(database).get(id)
    assert not database.failure.done()


def test_the_jobs_of_a_run_are_found_only_by_their_key(database):
    jobs = Jobs(database)
    row = JobRow(0, "job", RUN_OWNER, "key", "", "", (Target(1.0),), {"main": 1}, 0.0, 0.0)
    (row,) = jobs.add([(row, b"recipe")]).result()
    assert jobs.with_key(RUN_OWNER, "key") == [row]
    assert jobs.get(row.id) is None
    assert jobs.latest(10) == jobs.latest_with_targets(10) == jobs.unfinished() == []


@pytest.mark.parametrize("in_the_way", ["neartime-scratch", "owner.token/file"])
def test_a_file_of_the_state_that_cannot_be_made_is_named(folder, in_the_way):
    folder.path.mkdir(0o700)
    write_files(folder.path, {in_the_way: ""})
    with pytest.raises(StateError, match=in_the_way[:11]), open_state(folder) as database:
        Tokens(database).establish()
