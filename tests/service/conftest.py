import httpx
import pytest

from tests.support.service import Served


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    """One service for the tests that leave it as they found it."""
    folder = tmp_path_factory.mktemp("service")
    (folder / "cluster.toml").write_text('[class.quick]\ntarget = "p99 < 20s"\n')
    with Served(folder, "--slots", "3", "--cluster", "cluster.toml") as served:
        yield served


@pytest.fixture
def served(shared, tmp_path):
    shared.folder = tmp_path
    yield shared
    for job in shared.client.jobs(None, unfinished=True):
        shared.client.wait(shared.client.cancel(job))


@pytest.fixture
def web(served):
    headers = {"Authorization": f"Bearer {served.token}"}
    with httpx.Client(base_url=served.url, headers=headers, timeout=60, trust_env=False) as client:
        yield client
