"""Each stored format has a sample here, which every later release must be able to serve."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import neartime
from neartime.store.database import FORMAT
from tests.support.service import Served


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_state_of_any_format_so_far_is_served(tmp_path, monkeypatch, version):
    monkeypatch.setenv("RESUMED", "resumed")
    served = Served(tmp_path, "--keep", "36500d")
    served.state.mkdir()
    with closing(sqlite3.connect(served.state / "neartime.db")) as database:
        database.executescript(Path(__file__).with_name(f"format-{version}.sql").read_text())
    with served:
        client = served.client
        first = client.submit(["echo", "kept"], folder="/", key="first", target="p99 < 1h", count=3)
        assert (first.id, first.state, first.targets) == (1, "done", ["p99 < 3600s"])
        assert client.output(1) == b"kept\n" * 3
        assert client.explain(1)["tasks"][0]["reasons"][0]["facts"]["worker"] == "local"
        assert client.output(2) == b"etc\nusr resumed\n"
        assert served.submit("echo", "kept", target="1us").promise == "impossible"
        assert neartime.connect(served.url, token="nt_example").submit(["true"]).owner == "ada"
