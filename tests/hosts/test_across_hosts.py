import hashlib
import json
import random
import sys

import pytest

from tests.support.running import runs_table
from tests.support.testbed import HEAD, Bed

SIZE = 1_000_000
CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], 8786), timeout=2)"


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    with Bed(tmp_path_factory.mktemp("bed"), {"r1": ["n1", "n2"], "r2": ["n3"]}) as bed:
        for number in range(9):
            (bed.data("n1") / f"{number}.bin").write_bytes(random.Random(number).randbytes(SIZE))
        yield bed


def test_a_node_sees_only_its_own_data(bed):
    assert len(bed.run("n1", "ls", "data/n1").stdout.split()) == 9
    assert bed.run("n2", "ls", "data").stdout.split() == ["n2"]
    assert bed.run(HEAD, "ls", "data").stdout == ""


def test_files_cross_the_links_whole_and_are_counted(bed):
    before = bed.bytes_across_racks()
    job = ("--each", "*.bin", "--", "sh", "-c", 'sleep 0.3; md5sum < "$0"')
    options = ("--policy", "fifo", "--runs", "runs.csv", "--json", "--stdout", "sums")
    done = bed.run(HEAD, *bed.neartime_run(*options, *job))
    assert done.returncode == 0, done.stderr
    sums = [hashlib.md5(path.read_bytes()).hexdigest() for path in sorted(bed.data("n1").iterdir())]
    assert (bed.folder / "sums").read_text().split()[::2] == sums
    levels = [row["level"] for row in runs_table(bed.folder / "runs.csv")]
    assert set(levels) == {"local", "rack", "remote"}
    reported = json.loads(done.stdout)["results"][0]["fetched_bytes"]["remote"]
    assert reported == levels.count("remote") * SIZE
    assert reported <= bed.bytes_across_racks() - before < reported + SIZE


def test_a_cut_rack_is_silent_until_it_is_mended(bed):
    reach_head = ("n3", sys.executable, "-c", CONNECT, bed.ips[HEAD])
    bed.cut("r2")
    assert bed.run(*reach_head).returncode != 0
    bed.mend("r2")
    assert bed.run(*reach_head).returncode == 0
