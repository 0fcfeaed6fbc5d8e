import csv
import io
import json
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.cli.results import csv_option, deliver, result_options
from neartime.formats.runs_table import runs_text
from neartime.model.errors import InputError
from neartime.model.levels import RACK
from neartime.model.runlog import PAUSED, RunLog
from neartime.report.summary import summarize
from tests.support.logs import add_job, add_stretch, log_of, terms


@click.command()
@click.option("--trace", type=click.Path(path_type=Path))
@click.option("--seconds", default=1.0)
@csv_option
@result_options
def command(outputs, trace, seconds):
    Path("started").touch()
    log = log_of([seconds], terms("=web", "2s"))
    sys.exit(deliver(outputs, [summarize(log, "fifo", 0.5)], log))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(command, line.split(), catch_exceptions=False)


def test_the_flags_write_their_files_and_json_has_the_output_to_itself(run):
    result = run("--json --runs runs.csv --report page.html --csv sweep.csv")
    assert json.loads(result.stdout)["results"][0]["classes"]["=web"]["mean"] == 1
    assert Path("runs.csv").read_text().splitlines()[1].startswith("j1,main,0,'=web,w1,local,")
    assert Path("page.html").read_text().startswith("<!doctype html>")
    (row,) = csv.DictReader(Path("sweep.csv").read_text().splitlines())
    assert (row["class"], row["load"], row["mean"], row["met"]) == ("'=web", "0.5", "1.0", "true")


def test_only_check_turns_a_miss_into_exit_3(run):
    codes = [run(line).exit_code for line in ("--check", "--seconds 3", "--seconds 3 --check")]
    assert codes == [0, 0, 3]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("--runs nowhere/runs.csv", "there is no folder 'nowhere'"),
        ("--report .", "it is a folder"),
        ("--runs -", "/dev/stdout"),
        ("--runs " + "x" * 300, "too long"),
        ("--runs new --report ./new", "--runs writes that file too"),
        ("--trace old --record old", "the command reads that file"),
        ("--runs old --csv old/sweep.csv", "there is no folder 'old'"),
    ],
)
def test_a_bad_path_is_refused_with_nothing_started_or_harmed(run, line, problem):
    Path("old").write_text("precious")
    with pytest.raises(InputError, match=problem):
        run(line)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old": "precious"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_costs_only_that_file(run):
    result = run("--runs /dev/full --report page.html")
    assert (result.exit_code, Path("page.html").exists()) == (1, True)
    assert "1 job and 1 task finished" in result.stdout
    assert "--runs: can't write '/dev/full': No space left" in result.stderr


def test_the_runs_table_is_as_documented():
    log = RunLog()
    job = add_job(log, 0.25, 2, terms("web"), name="find")
    add_stretch(log, job, 0.5, 1 / 1.5, PAUSED, task=3, level=RACK, arrived=0.25)
    add_stretch(log, add_job(log, 1, 2), 1, 2)
    assert "".join(runs_text(log)) == (
        "job,stage,task,class,worker,level,arrived,start,end,outcome\n"
        "find,main,3,web,w1,rack,0.250000,0.500000,0.666667,paused\n"
        "j2,main,0,,w1,local,1.000000,1.000000,2.000000,done\n"
    )


@given(st.text("=+-@\t\r\n \"',;%é1a", min_size=1, max_size=6))
@settings(derandomize=True, max_examples=300)
def test_any_name_reads_back_and_is_no_formula(name):
    log = RunLog()
    add_stretch(log, add_job(log, 0, 1, terms(name), name=name), 0, 1, stage=name, worker=name)
    (row,) = csv.DictReader(io.StringIO("".join(runs_text(log)), newline=""))
    for column in ("job", "stage", "class", "worker"):
        assert row[column] in ([name] if name[0].isalnum() else [name, "'" + name])
        assert not row[column].lstrip().startswith(("=", "+", "-", "@"))
