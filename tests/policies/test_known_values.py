"""Figures that theory or the authors' own simulator give."""

import tomllib

import pytest

from benchmarks.published_claims import SCENARIOS, erlang_c_wait
from benchmarks.traces import AUTHORS, YAHOO, Replay
from neartime.simulation.loading import load_source


def test_fifo_with_no_locality_waits_as_erlang_c_says():
    source = load_source({"simulation": {"tasks": 60_000}, "workload": [{}]}, workers=2)
    (result,) = source.run("fifo", 0.5).summary.classes.values()
    assert result.mean - 1 == pytest.approx(erlang_c_wait(2, 0.5), rel=0.1)


@pytest.mark.parametrize(
    ("policy", "load", "stable"),
    [
        ("pandas", 0.92, True),
        ("pandas", 0.95, False),
        ("jsq-maxweight", 0.97, True),
        ("balanced-pandas", 0.97, True),
    ],
)
def test_the_four_server_dilemma(policy, load, stable):
    tables = tomllib.loads((SCENARIOS / "four-servers.toml").read_text(encoding="utf-8"))
    source = load_source(tables | {"simulation": {"tasks": 120_000}})
    assert source.capacity == pytest.approx(3.9)
    assert source.run(policy, load).summary.stable == stable


@pytest.mark.skipif(not YAHOO.path.exists(), reason="needs the public Yahoo trace")
def test_pigeon_matches_its_authors_simulator_on_the_yahoo_trace():
    assert list(Replay(YAHOO).run("pigeon")) == pytest.approx(AUTHORS, rel=0.1)
