import pytest

from neartime.store.database import open_state
from neartime.store.folder import StateFolder


@pytest.fixture
def folder(tmp_path):
    return StateFolder(tmp_path / "state")


@pytest.fixture
def database(folder):
    with open_state(folder) as database:
        yield database
