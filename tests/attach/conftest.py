import logging
from contextlib import ExitStack

import dask
import pytest
from distributed import Client, LocalCluster

import neartime
from tests.support import turnstile

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


class Complaints(logging.Handler):
    """Dask logs a plugin's exception and carries on, so a test would not notice."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def emit(self, record):
        if record.exc_info and "neartime" in self.format(record):
            self.seen.append(self.format(record))


@pytest.fixture
def start():
    """Starts a cluster in this process, with workers named 0, 1, ..., and returns a client."""
    turnstile.reset()
    complaints = Complaints()
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed.scheduler", "neartime")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
            logger.addHandler(complaints)
            stack.callback(logger.removeHandler, complaints)

        def connect(cluster):
            client = stack.enter_context(Client(cluster))
            stack.callback(neartime.detach, client)
            stack.callback(turnstile.release_all)
            return client

        def start(workers=1, threads=1, settings=None, **options):
            stack.enter_context(dask.config.set(settings or {}))
            cluster = LocalCluster(
                n_workers=workers, threads_per_worker=threads, processes=False, memory_limit=0,
                silence_logs=False, **LOOPBACK, **options,
            )  # fmt: skip
            return connect(stack.enter_context(cluster))

        start.another = lambda client: connect(client.cluster)
        yield start
    assert not complaints.seen


@pytest.fixture
def cluster_file(tmp_path):
    def write(text):
        (tmp_path / "cluster.toml").write_text(text)
        return tmp_path / "cluster.toml"

    return write
