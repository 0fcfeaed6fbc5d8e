import pytest

import neartime
from tests.support.functions import hold, node_name
from tests.support.running import REHEARSAL, pid_in, runs_table, write_files


@pytest.fixture(scope="module")
def racks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("racks")
    files = {f"data/n{n}/logs/{n}.log": f"log {n}" for n in range(1, 5)}
    classes = '[class.interactive]\ntarget = "p99 < 1h"\n'
    write_files(folder, files | {"cluster.toml": REHEARSAL + classes})
    with neartime.Cluster(folder / "cluster.toml") as cluster:
        yield cluster


def test_functions_run_where_their_files_are(racks, tmp_path):
    files = racks.files("logs/*.log")
    assert [(file.name, file.size) for file in files] == [(f"logs/{n}.log", 5) for n in range(1, 5)]
    job = racks.map(lambda path: (node_name(), path.read_text()), files, job_class="interactive")
    assert job.results() == [(f"n{n}", f"log {n}") for n in range(1, 5)]
    racks.write_runs(tmp_path / "runs.csv")
    rows = [row for row in runs_table(tmp_path / "runs.csv") if row["class"] == "interactive"]
    assert [row["level"] for row in rows] == ["local"] * 4


def test_files_are_fetched_wherever_they_are_named(racks):
    files = racks.files("logs/*.log")

    def join(paths, extra):
        return [path.read_text() for path in [*paths["logs"], extra]]

    job = racks.map(join, [{"logs": files[:2]}, {"logs": files[1:3]}], extra=files[3])
    assert job.results() == [["log 1", "log 2", "log 4"], ["log 2", "log 3", "log 4"]]
    assert sum(racks.summary().fetched_bytes.values()) > 0


def test_changing_a_fetched_copy_fails_with_the_remedy(racks):
    def scribble(paths):
        for path in paths:
            if not path.is_symlink():
                path.write_text("scribbled")

    with pytest.raises(neartime.TaskError, match="max_level"):
        racks.submit(scribble, racks.files("logs/*.log")).result()


def test_a_pattern_that_matches_nothing_is_refused(racks):
    with pytest.raises(neartime.InputError, match="no file"):
        racks.files("*.gone")


def test_with_no_data_folders_files_are_plain_paths(cluster, tmp_path, monkeypatch):
    write_files(tmp_path, {"b.txt": "2", "a.txt": "1", "folder.txt/c": ""})
    monkeypatch.chdir(tmp_path)
    assert cluster.files("*.txt") == [tmp_path / "a.txt", tmp_path / "b.txt"]
    assert cluster.files(tmp_path / "*.txt") == cluster.files("*.txt")
    assert cluster.submit(lambda: open("a.txt").read()).result() == "1"  # noqa: PTH123, SIM115


def test_stages_chain_and_gather(cluster):
    numbers = cluster.stage(abs, range(-4, 0))
    squares = numbers.then(lambda n: n * n)
    both = squares.gather(lambda *lists: [sum(each) for each in lists], numbers)
    job = cluster.run(both, target="1h")
    assert job.results() == [[30, 10]]
    assert job.stage(squares).results() == [16, 9, 4, 1]


def test_a_chain_moves_on_while_another_is_still_at_its_first_stage(cluster, tmp_path):
    first = cluster.stage(lambda slow: hold(tmp_path) if slow else 0, [True, False])
    job = cluster.run(first.then(str))
    pid_in(tmp_path / "task")
    assert job[1].result() == "0"
    assert not job[0].done()


def test_a_skipped_task_raises_the_exception_that_is_to_blame(cluster):
    inverses = cluster.stage(lambda n: 1 / n, [1, 0]).then(str)
    job = cluster.run(inverses.gather(len))
    with pytest.raises(ZeroDivisionError):
        job.results()
    one, error = job.stage(inverses).results(return_exceptions=True)
    assert (one, type(error)) == ("1.0", ZeroDivisionError)


def test_a_file_that_matches_in_two_ways_is_listed_once(cluster, tmp_path):
    write_files(tmp_path, {"x/x/a.txt": ""})
    assert cluster.files(tmp_path / "**/x/**") == [tmp_path / "x/x/a.txt"]


def test_commands_are_refused_in_a_folder_that_is_not_there(cluster, tmp_path):
    with pytest.raises(neartime.InputError, match=r"no folder .*mistyped"):
        cluster.commands(neartime.Command(["ls"]), folder=tmp_path / "mistyped")


def test_an_executor_refuses_a_bad_option_before_any_call(cluster):
    with pytest.raises(neartime.InputError, match="not a duration"):
        cluster.executor(timeout="soon")
