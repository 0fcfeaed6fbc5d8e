"""The slips that people make on a command line, which every command should take alike."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import NEARTIME, invoke
from tests.support.running import run, runs_table, write_files

CLASSES = '[class.web]\ntarget = "1s"\n'
JOB = {"job": "a", "at": 0, "class": "web", "tasks": [{"work": 2, "on": ["n1"]}]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"racks.toml": '[racks]\nr = ["n[1-3]"]', "classes.toml": CLASSES}
    write_files(tmp_path, files | {"t.jsonl": json.dumps(JOB)})
    return tmp_path


def neartime(line, code=0):
    return invoke(*line.split(), code=code)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("simulat", "Did you mean 'simulate'?"),
        ("plan capcity", "Did you mean 'capacity'?"),
        ("simulate --policy FIFO", "Did you mean 'fifo'?"),
        ("simulate --trace t.jsonl --trace t.jsonl", "--trace is given 2 times"),
        ("run --policy fifo --policy delay -- true", "--policy is given 2 times"),
        ("plan size --policy fifo --policy delay", "--policy is given 2 times"),
        ("run --each x gzip -t", "put -- before the command"),
        ("simulate --policy ~nobody-at-all/mine.py:Mine", "can't read"),
        ("jobs --state ~nobody-at-all/state", "no service is running"),
        ("token list --state mistyped", "there is no state in"),
        ("simulate t.jsonl", "pass it as --trace"),
    ],
)
def test_a_slip_is_refused_with_its_remedy(line, told):
    assert told in neartime(line, code=2).stderr


def test_a_quoted_pattern_may_start_from_home(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    write_files(folder, {"home/a.log": "a", "home/b.txt": "b"})
    result = run(
        folder, "--each", "~/*.log", "--input", "more=~/b.txt", "--", "cat", "{}", "{more}"
    )
    assert result.stdout == b"ab"


def test_every_cluster_file_counts():
    files = "--trace t.jsonl --cluster racks.toml --cluster classes.toml --json"
    simulated = neartime(f"simulate {files} --check", code=3)
    assert json.loads(simulated.stdout)["results"][0]["utilisation"] == pytest.approx(1 / 3, 1e-3)
    assert json.loads(neartime(f"plan capacity {files}").stdout)["ceiling"] == pytest.approx(1.5)


def test_a_replay_names_the_classes_that_nothing_declares():
    told = "for want of a [class] table: web"
    assert told in neartime("simulate --trace t.jsonl").stderr
    assert told not in neartime("simulate --trace t.jsonl --cluster classes.toml").stderr


def test_a_recording_takes_a_class_from_the_files_of_the_replay_or_else_keeps_it(folder):
    flags = "--cluster classes.toml --class web --record r.jsonl --report r.html --name nightly"
    assert run(folder, *flags.split(), "--", "true").returncode == 0
    assert "<title>nightly" in Path("r.html").read_text(encoding="utf-8")
    write_files(folder, {"classes.toml": CLASSES.replace("1s", "7s")})
    for cluster, target in (("--cluster classes.toml", "7s"), ("", "1s")):
        replay = neartime(f"simulate --trace r.jsonl --workers 1 --json {cluster}")
        web = json.loads(replay.stdout)["results"][0]["classes"]["web"]
        assert [each["target"] for each in web["targets"]] == [target]


def test_a_task_paused_as_it_starts_has_no_empty_row(folder):
    bulk = {"job": "bulk", "at": 0, "tasks": [{"work": 5}]}
    urgent = {"job": "urgent", "at": 0, "target": "1s", "tasks": [{"work": 0.5}]}
    write_files(folder, {"t.jsonl": f"{json.dumps(bulk)}\n{json.dumps(urgent)}"})
    neartime("simulate --trace t.jsonl --workers 1 --runs runs.csv")
    rows = [(row["job"], float(row["start"])) for row in runs_table(folder / "runs.csv")]
    assert rows == [("urgent", 0), ("bulk", 0.5)]


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--each *.csv --runs a.csv", "--runs: can't write 'a.csv': it is an input"),
        ("--each *.csv --stdout ./a.csv", "--stdout: can't write 'a.csv': it is an input"),
        ("--output o=b.html --report b.html", "--report: can't write 'b.html': it is an output"),
    ],
)
def test_results_never_overwrite_a_file_of_a_task(folder, flags, told):
    write_files(folder, {"a.csv": "precious"})
    result = run(folder, *flags.split(), "--", "cat")
    assert result.returncode == 2
    assert told in result.stderr.decode()
    assert Path("a.csv").read_text(encoding="utf-8") == "precious"


@pytest.mark.parametrize("line", ["show --cluster racks.toml", "simulate --trace t.jsonl", "node"])
def test_a_closed_pipe_is_not_taken_for_a_failed_task(line):
    reader, writer = os.pipe()
    os.close(reader)
    message = b'{"type": "init", "msg_id": 1}'
    with os.fdopen(writer, "wb") as pipe:
        command = [*NEARTIME, *line.split()]
        result = subprocess.run(command, input=message, stdout=pipe, stderr=subprocess.PIPE)
    assert result.returncode == 141
    assert b"Error" not in result.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_told_in_a_line():
    with Path("/dev/full").open("wb") as full:
        command = [*NEARTIME, "show", "--cluster", "racks.toml"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == b"Error: can't write: No space left on device\n"
