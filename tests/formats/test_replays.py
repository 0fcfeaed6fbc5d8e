"""The readers as `simulate` and `plan` use them."""

import csv
import json

import pytest

from neartime.simulation.loading import load_source
from tests.support.cli import invoke
from tests.support.format_samples import LOCATIONS, TRACES
from tests.support.places import SHARED


def run(*arguments):
    result = invoke(*arguments, "--json")
    return json.loads(result.stdout), result.stderr


@pytest.fixture
def listed(save):
    """A cluster of names, and blocks that only the addresses of n3 and nœud-1 hold."""
    table = "10.0.0.1 nœud-1 /r1\n10.0.0.3 n3 /r2\n10.0.0.9 idle /r3\n"
    return "--cluster", save(table, "topology.data"), "--locations", save(LOCATIONS["fsck"], "fsck")


def test_plan_finds_the_holders_of_a_listing_by_their_aliases(listed):
    answer, _ = run("plan", "capacity", *listed)
    assert answer["capacity"] == pytest.approx(2 + 0.5)


def test_simulate_finds_them_too_and_reports_the_block_that_it_lacks(listed, save, tmp_path):
    scenario = save("[simulation]\ntasks = 500", "scenario.toml")
    _, notes = run("simulate", scenario, *listed, "--runs", tmp_path / "runs.csv")
    with (tmp_path / "runs.csv").open(encoding="utf-8-sig") as file:
        local = {row["worker"] for row in csv.DictReader(file) if row["level"] == "local"}
    assert local == {"nœud-1", "n3"}
    assert "'10.0.0.2'" in notes


def test_the_files_of_a_trace_are_placed_on_the_cluster_that_a_planner_assumes(save):
    source = load_source(trace=save(TRACES["SWIM"]))
    holders = next(source.jobs(None, 0)).stages[0].tasks[0].inputs[0].holders
    assert len(set(holders) & {node.name for node in source.topology.nodes}) == 3


@pytest.mark.skipif(not SHARED.exists(), reason="the public traces are absent")
@pytest.mark.parametrize(
    ("trace", "jobs", "tasks"),
    [
        ("wfformat/v1.5_montage-chameleon-2mass-01d-001.json", 1, 103),
        ("alibaba/selected_DAGs_first200jobs_noheader.csv", 200, 89_952),
    ],
)
def test_real_dags_replay_under_a_target_with_a_report(tmp_path, trace, jobs, tasks):
    report = tmp_path / "report.html"
    flags = "--workers", 50, "--slots", 16, "--target", "p95 < 1h", "--check", "--report", report
    (result,) = run("simulate", "--trace", SHARED / "traces" / trace, *flags)[0]["results"]
    assert (result["jobs"], result["tasks"]) == (jobs, tasks)
    assert "p95" in report.read_text(encoding="utf-8")
