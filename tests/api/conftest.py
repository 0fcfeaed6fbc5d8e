import pytest

import neartime


@pytest.fixture(scope="module")
def shared_cluster():
    cluster = neartime.Cluster(slots=2)
    yield cluster
    cluster.close(wait=False)


@pytest.fixture
def cluster(shared_cluster, tmp_path):
    yield shared_cluster
    (tmp_path / "go").touch()
