import csv
import json

import pytest

from neartime import simulate
from tests.support.cli import invoke

SCENARIO = """
[racks]
a = "n[1-3]"
b = "n[4-6]"
[simulation]
tasks = 600
[data.logs]
blocks = 50
[[workload]]
name = "lookup"
target = "p90 < 1min"
tasks = [1, 3]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(SCENARIO)
    return tmp_path


def run(*arguments, code=0):
    return invoke("simulate", *arguments, code=code)


def results(*arguments):
    return json.loads(run(*arguments, "--json").stdout)["results"]


def write_trace(folder, works, gap, **keys):
    jobs = [
        {"job": f"t{n}", "at": n * gap, "tasks": [{"work": work} | keys]}
        for n, work in enumerate(works)
    ]
    (folder / "t.jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))


def test_the_same_seed_gives_the_same_bytes(folder):
    printed = [
        run("s.toml", "--seed", seed, "--runs", f"{n}.csv", "--json").stdout
        for n, seed in enumerate("778")
    ]
    tables = [(folder / f"{n}.csv").read_bytes() for n in range(3)]
    assert printed[0] == printed[1] != printed[2]
    assert tables[0] == tables[1] != tables[2]


def test_a_comparison_covers_every_policy_and_load_with_intervals(folder):
    policies = ["--policy", "neartime", "--policy", "fluid"]
    found = results("s.toml", *policies, "--load", "0.1:0.3:0.1", "--csv", "out.csv")
    assert [(each["policy"], each["load"], each["seeds"]) for each in found] == [
        (policy, load, 3) for policy in ("neartime", "fluid") for load in (0.1, 0.2, 0.3)
    ]
    for row in csv.DictReader((folder / "out.csv").read_text().splitlines()):
        assert float(row["mean_low"]) < float(row["mean"]) < float(row["mean_high"])
    # Runs in other processes are the runs that this one would make.
    alone = [simulate("s.toml", policy="fluid", load=0.3, seed=seed)[0] for seed in range(3)]
    assert found[-1]["tasks"] == sum(summary.tasks for summary in alone)


def test_a_sweep_on_dask_gives_the_same_figures():
    from distributed import Client

    options = {"n_workers": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with Client(host="127.0.0.1", protocol="tcp", **options) as client:
        remote = simulate("s.toml", seeds=2, dask=client.scheduler.address)
    assert remote == simulate("s.toml", seeds=2)


def test_a_recorded_scenario_replays_to_the_same_runs_table(folder):
    run("s.toml", "--record", "t.jsonl", "--runs", "first.csv")
    run("s.toml", "--trace", "t.jsonl", "--runs", "second.csv")
    assert (folder / "first.csv").read_text() == (folder / "second.csv").read_text()


def test_with_no_workload_it_reads_uniform_data(folder):
    (folder / "short.toml").write_text("[simulation]\ntasks = 3000\n")
    (found,) = results("short.toml")
    assert (found["policy"], found["load"], found["stable"]) == ("neartime", 0.8, True)
    assert 0 < found["locality"]["local"] < 1


def test_locations_give_the_cluster_and_the_blocks(folder):
    (folder / "short.toml").write_text("[simulation]\ntasks = 200\n")
    (folder / "where.csv").write_text("file,host\na,w2\nb,w2\n")
    flags = ["--locations", "where.csv", "--workers", "4", "--policy", "locality-only"]
    run("short.toml", *flags, "--load", "0.2", "--runs", "runs.csv")
    rows = csv.DictReader((folder / "runs.csv").read_text().splitlines())
    assert {row["worker"] for row in rows} == {"w2"}


def test_an_overloaded_replay_still_runs_every_job_and_keeps_its_figures(folder):
    write_trace(folder, [2.0] * 1500, gap=1.0)
    (found,) = results("--trace", "t.jsonl", "--workers", "1", "--policy", "fifo")
    assert (found["jobs"], found["stable"]) == (1500, False)
    assert found["classes"]["best-effort"]["max"] == 1501
    assert "25min" in run("--trace", "t.jsonl", "--workers", "1").stdout.replace("24.8", "25")


def test_load_and_rate_stretch_a_trace(folder):
    write_trace(folder, [1.0] * 101, gap=1.0)
    for flags in (["--load", "50%"], ["--rate", "120/min"]):
        (found,) = results("--trace", "t.jsonl", "--workers", "4", *flags)
        assert (found["load"], found["seconds"]) == (0.5, pytest.approx(51))


def test_a_cutoff_makes_classes_that_can_be_given_targets(folder):
    write_trace(folder, [1.0, 5.0, 5.1], gap=10.0)
    flags = ["--trace", "t.jsonl", "--workers", "1", "--cutoff", "5s"]
    classes = results(*flags, "--target", "short=p50 <= 2s", "--target", "1min")[0]["classes"]
    assert {name: each["jobs"] for name, each in classes.items()} == {"short": 2, "long": 1}
    assert [each["targets"][0]["target"] for each in classes.values()] == ["p50 < 2s", "60s"]
    run(*flags, "--target", "short=2s", "--check", code=3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("s.toml --load 0", "--load: '0' is out of range"),
        ("s.toml --load nan", "out of range"),
        ("s.toml --load 90", "over 10 times the capacity"),
        ("s.toml --load 0.9:0.5:0.1", "is not a range"),
        ("s.toml --load 0.1:0.9:1e-9", "the limit is 10,000"),
        ("s.toml --load 0.5 --rate 3", "give one"),
        ("s.toml --seeds 0", "--seeds: expected from 1"),
        ("s.toml --seed -1", "--seed: expected from 0"),
        ("s.toml --policy panda", "Did you mean 'pandas'?"),
        ("s.toml --workers 3", "the files declare 6 nodes"),
        ("s.toml --seeds 2 --runs r.csv", "--runs needs a single run"),
        ("s.toml --target lokup=1s", "Did you mean 'lookup'?"),
        ("s.toml --cutoff 1s", "it needs --trace"),
        ("--workers 1000000", "--workers: expected from 1 to 100,000"),
        ("--trace t.jsonl", "the trace needs a cluster"),
        ("--trace t.jsonl --workers 2 --load 0.5", "arrive at once"),
        ("missing.toml", "missing.toml: No such file"),
    ],
)
def test_bad_usage_starts_nothing(folder, arguments, message):
    write_trace(folder, [1.0, 1.0], gap=0.0)
    assert message in run(*arguments.split(), code=2).stderr
