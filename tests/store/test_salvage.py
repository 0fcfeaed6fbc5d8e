import shutil
from random import Random

import pytest

from neartime.store.database import StateError, empty_database, log_of, open_state
from neartime.store.folder import StateFolder
from neartime.store.jobs import JobRow, Jobs
from neartime.store.salvage import salvage
from neartime.store.tasks import Tasks
from tests.support.stored import add_job, ids

PAGE = 8192
JOBS = 300


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = StateFolder(tmp_path_factory.mktemp("sound"))
    rows = [JobRow(0, f"job-{n + 1}", "o", None, "", "", (), {}, 0.0, 0.0) for n in range(JOBS)]
    with open_state(folder) as database:
        Jobs(database).add([(row, bytes(500)) for row in rows]).result()
    return folder.database.read_bytes()


def overwritten(content, offset, junk):
    return content[:offset] + junk + content[offset + len(junk) :]


def salvaged_ids(folder, damaged):
    folder.path.mkdir(exist_ok=True)
    folder.database.write_bytes(damaged)
    result = salvage(folder)
    assert (result.original / "neartime.db").read_bytes() == damaged
    with open_state(folder) as database:
        kept = ids(database)
        assert ("jobs" in result.incomplete) == (len(kept) < JOBS)
        assert all(Jobs(database).get(id).name == f"job-{id}" for id in kept)
        assert add_job(database) > JOBS
    return kept


@pytest.mark.parametrize(
    ("damage", "least"),
    [
        (lambda content: overwritten(content, 0, b"\xff" * PAGE), JOBS),
        (lambda content: overwritten(content, len(content) - 9 * PAGE, bytes(PAGE)), JOBS - 15),
        (lambda content: content[: -5 * PAGE - 100], JOBS - 90),
        (lambda content: b"", 0),
    ],
    ids=["header and schema", "a page of jobs", "cut short", "emptied"],
)
def test_damage_is_refused_untouched_and_the_rest_is_salvaged(folder, sound, damage, least):
    damaged = damage(sound)
    folder.path.mkdir()
    folder.database.write_bytes(damaged)
    with pytest.raises(StateError, match=r"is damaged.*--salvage"), open_state(folder):
        pass
    assert folder.database.read_bytes() == damaged
    assert len(salvaged_ids(folder, damaged)) >= least


@pytest.mark.parametrize("seed", range(12))
def test_any_ruined_page_leaves_a_state_that_opens(folder, sound, seed):
    random = Random(seed)
    page = random.randrange(len(sound) // PAGE)
    salvaged_ids(folder, overwritten(sound, page * PAGE, random.randbytes(PAGE)))


def test_what_a_crash_left_in_the_log_is_salvaged_too(folder, database, tmp_path):
    id = add_job(database, ended=1.0)
    crashed = StateFolder(shutil.copytree(folder.path, tmp_path / "crashed"))
    crashed.database.write_bytes(overwritten(crashed.database.read_bytes(), 0, bytes(100)))
    log = log_of(crashed.database).read_bytes()
    assert (salvage(crashed).original / "neartime.db-wal").read_bytes() == log
    with open_state(crashed) as mended:
        assert Tasks(mended).get(id, 0).stdout == b"out"


def test_the_schema_fits_the_first_page():
    assert b"CREATE" not in empty_database()[PAGE:]
