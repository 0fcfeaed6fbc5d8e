"""The pipeline in examples/pipeline, with its real tools."""

import shutil
import subprocess
import sys

import pytest

from tests.support.places import EXAMPLES
from tests.support.running import read_files, run, runs_table, start, until

EXAMPLE = EXAMPLES / "pipeline"
ON_NODES = ("jobs.toml", "--cluster", "cluster.toml")

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("bwa", "samtools", "bcftools"))),
    reason="needs bwa, samtools and bcftools",
)


def set_up(folder):
    for name in ("by_hand.sh", "cluster.toml", "jobs.toml", "make_data.py"):
        shutil.copy(EXAMPLE / name, folder)
    subprocess.run([sys.executable, folder / "make_data.py"], check=True)
    return folder


def outputs(folder):
    made = ("index/", "bam/", "variants")
    return {name: data for name, data in read_files(folder).items() if name.startswith(made)}


def tasks_run(folder, *arguments):
    ran = run(folder, *arguments, "--runs", "runs.csv")
    assert ran.returncode == 0, ran.stderr
    return {f"{row['stage']}/{row['task']}" for row in runs_table(folder / "runs.csv")}


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    folder = set_up(tmp_path_factory.mktemp("by-hand"))
    subprocess.run(["bash", folder / "by_hand.sh"], check=True)
    assert len((folder / "variants.tsv").read_text().splitlines()) == 4 * 3
    return outputs(folder)


def test_one_node_gives_the_files_made_by_hand(tmp_path, by_hand):
    assert len(tasks_run(set_up(tmp_path), "jobs.toml", "--slots", "2")) == 10
    assert outputs(tmp_path) == by_hand


def test_scattered_inputs_give_the_same_files_and_a_change_redoes_one_sample(tmp_path, by_hand):
    set_up(tmp_path)
    for shared in ("reads", "ref"):
        shutil.rmtree(tmp_path / shared)
    before = read_files(tmp_path / "data")
    assert len(tasks_run(tmp_path, *ON_NODES)) == 10
    assert (outputs(tmp_path), read_files(tmp_path / "data")) == (by_hand, before)

    next(tmp_path.glob("data/*/reads/birch_R2.fq")).touch()
    assert tasks_run(tmp_path, *ON_NODES) == {"align/1", "call/1", "table/0"}
    assert outputs(tmp_path) == by_hand


def test_killed_again_and_again_it_redoes_only_unfinished_work(tmp_path, by_hand):
    receipts = set_up(tmp_path) / ".neartime" / "receipts"

    def finished():
        return sum(path.stat().st_size > 0 for path in receipts.glob("*"))

    for awaited in (1, 3, 7):
        with start(tmp_path, *ON_NODES) as process:
            until(lambda awaited=awaited: finished() >= awaited)
            process.kill()
        assert outputs(tmp_path).items() <= by_hand.items()
    unfinished = 10 - finished()
    assert len(tasks_run(tmp_path, *ON_NODES)) == unfinished
    assert outputs(tmp_path) == by_hand
    assert not any((tmp_path / ".neartime" / "partial").iterdir())
