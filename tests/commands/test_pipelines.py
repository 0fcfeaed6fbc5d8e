"""Jobs of commands on an embedded cluster, through the Python API."""

import pickle
import sys
from contextlib import ExitStack

import pytest

from neartime import Cluster, Command, CommandError, InputError
from neartime.formats.config.jobs import JobRequest, JobTable
from neartime.live.commands.expand import plan_jobs
from neartime.live.commands.job import CommandJob, Listener, Nodes
from neartime.model.targets import BEST_EFFORT
from tests.support.running import REHEARSAL, read_files, until, write_files

HOSTILE = ["$(touch made)", "-rf", "a b", 'dou"ble', "it's", "new\nline", "*", "{sample}", "\udcff"]


@pytest.fixture
def cluster_of(tmp_path, monkeypatch):
    """Four rehearsal nodes if the files lie under data/, and otherwise this machine."""
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:

        def start(files, settings=""):
            write_files(tmp_path, files)
            if not any(name.startswith("data/") for name in files):
                cluster = Cluster(slots=4)
            else:
                write_files(tmp_path, {"cluster.toml": REHEARSAL + settings})
                cluster = Cluster("cluster.toml")
            stack.callback(cluster.close, wait=False)
            return cluster

        yield start


@pytest.fixture(params=["", "data/n1/"], ids=["shared", "on nodes"])
def home(request):
    return request.param


def states(results):
    return [result.state for result in results]


def test_a_file_or_a_wildcard_may_take_the_name_index(cluster_of):
    cluster = cluster_of({"a; b.fai": "found"})
    job = cluster.commands(
        Command(name="input", inputs={"index": "*.fai"}, shell="cat {index}"),
        Command(name="wildcard", each="{index}.fai", shell="echo {index}"),
    )
    assert [result.stdout for result in job.results()] == [b"found", b"a; b\n"]


def chain():
    return (
        Command(
            name="upper",
            each="{sample}.in",
            outputs={"up": "up/{sample}"},
            shell="! grep -q bad {} && tr a-z A-Z < {} > {up}",
        ),
        Command(
            name="twice", each="@upper", outputs={"two": "two/{/}"}, shell="cat {} {up} > {two}"
        ),
        Command(name="all", after="twice", outputs={"all": "all"}, shell="cat {inputs} > {all}"),
    )


def test_hostile_names_pass_through_the_shell_as_data(cluster_of, home, tmp_path):
    cluster = cluster_of({f"{home}{name}.in": "x" for name in HOSTILE})
    cluster.commands(*chain()).results()
    assert read_files(tmp_path / "two") == dict.fromkeys(HOSTILE, b"XX")
    assert not list(tmp_path.rglob("made"))


def test_a_failed_sample_stops_only_its_own_chain(cluster_of, home, tmp_path):
    cluster = cluster_of({f"{home}a.in": "bad", f"{home}b.in": "fine"})
    with pytest.raises(CommandError, match="commands/upper/0 failed: exit status 1") as caught:
        cluster.commands(*chain()).results()
    assert states(caught.value.results) == ["failed", "done", "skipped", "done", "skipped"]
    assert read_files(tmp_path / "two") == {"b": b"FINEFINE"}


def test_a_rerun_redoes_only_what_is_out_of_date(cluster_of, home, tmp_path):
    cluster = cluster_of({f"{home}a.in": "a", f"{home}b.in": "b"})

    def redone(*stages, **options):
        results = cluster.commands(*stages or chain(), **options).results()
        return [f"{each.stage}{each.index}" for each in results if each.state == "done"]

    everything = redone()
    assert len(everything) == 5
    assert redone() == []
    (tmp_path / f"{home}b.in").write_text("new")
    assert redone() == ["upper1", "twice1", "all0"]
    (tmp_path / "two/a").unlink()
    assert redone() == ["twice0", "all0"]
    (tmp_path / "all").write_text("edited")
    assert redone() == ["all0"]
    assert (tmp_path / "all").read_text() == "AANEWNEW"
    stages = chain()
    stages[1].table["shell"] = "cat {} > {two}"
    assert redone(*stages) == ["twice0", "twice1", "all0"]
    assert redone(*stages, force=True) == everything


def test_a_next_step_does_not_wait_for_other_samples(cluster_of):
    first = Command(name="a", count=2, shell="until [ {index} = 0 -o -e go ]; do sleep 0.01; done")
    second = Command(name="b", each="@a", shell="touch go")
    assert states(cluster_of({}).commands(first, second).results(60)) == ["done"] * 4


def test_an_output_draws_the_next_stage_and_is_cleared_away(cluster_of, tmp_path):
    cluster = cluster_of({"data/n3/a": "x"})
    made, used = cluster.commands(
        Command(name="make", each="a", shell="head -c 100000 /dev/zero"),
        Command(name="use", each="@make", shell="wc -c < {}; echo {}"),
    ).results()
    size, path = used.stdout.decode().split()
    assert (made.node, used.node, size, len(made.stdout)) == ("n3", "n3", "100000", 100_000)
    node_folder = tmp_path.joinpath(path).parents[3]
    until(lambda: not any((node_folder / "made").iterdir()))


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("true {out}", "exited 0 but did not write its output 'out'"),
        ("ln -s $PWD/secret {out}", "made a link or a folder in place of its output"),
        ("echo half > {out}; exit 4", "exit status 4"),
        ("exit 5 | cat > {out}", "exit status 5"),
    ],
)
def test_an_output_appears_whole_or_not_at_all(cluster_of, tmp_path, script, told):
    job = cluster_of({"secret": "s"}).commands(Command(shell=script, outputs={"out": "out"}))
    with pytest.raises(CommandError, match=told):
        job.results()
    assert not (tmp_path / "out").exists()


def test_a_retry_starts_from_nothing(cluster_of):
    script = "echo try | tee -a {out}; [ -e tried ] || { touch tried; false; }"
    stage = Command(shell=script, outputs={"out": "out"}, retries=1)
    (result,) = cluster_of({}).commands(stage).results()
    assert result.stdout == result.outputs["out"].read_bytes() == b"try\n"


def test_outputs_can_be_left_on_their_node(cluster_of, tmp_path):
    cluster = cluster_of({"data/n2/a": "x"})
    copy = Command(
        ["cp", "{}", "{to}"], name="copy", each="a", outputs={"to": "b"}, leave_in="{node}"
    )
    for expected in ("done", "up to date"):
        copied, shown = cluster.commands(copy, Command(["cat"], each="@copy")).results()
        assert (copied.state, copied.outputs, shown.stdout) == (
            expected,
            {"to": tmp_path / "n2/b"},
            b"x",
        )
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    "keys",
    [{"outputs": {"o": "data/n1/new"}}, {"outputs": {"o": "new"}, "leave_in": "data/{node}"}],
)
def test_no_output_goes_into_a_data_folder(cluster_of, keys):
    with pytest.raises(InputError, match="n1's data folder, which Neartime never changes"):
        cluster_of({"data/n1/a": ""}).commands(Command(["touch", "{o}"], **keys))


def test_a_task_learns_its_width(cluster_of):
    stage = Command(
        shell="echo {slots} $OMP_NUM_THREADS $MKL_NUM_THREADS",
        slots=3,
        env={"MKL_NUM_THREADS": "1"},
    )
    assert cluster_of({}).commands(stage).results()[0].stdout == b"3 3 1\n"


# Only n4 is wide enough for these tasks, so they must fetch.
WIDE_N4 = "[node.n4]\nslots = 4\n"


def test_work_spreads_and_each_node_fetches_a_file_at_most_once(cluster_of):
    sizes = {"x": 1000, "y": 10}
    cluster = cluster_of({f"data/n1/{name}": name * size for name, size in sizes.items()})
    stage = Command(shell="sleep 0.02; cat {}", items=["x", "y"] * 50)
    results = cluster.commands(stage).results()
    assert [len(result.stdout) for result in results] == [1000, 10] * 50
    away = {(result.node, result.input) for result in results if result.node != "n1"}
    assert len({node for node, _ in away}) > 1
    fetched = sum(cluster.summary().fetched_bytes.values())
    assert fetched == sum(sizes[name] for _, name in away)


def test_declared_memory_keeps_tasks_apart_and_their_peak_is_measured(cluster_of):
    cluster = cluster_of({"data/n1/a": ""}, WIDE_N4 + 'memory = "1GiB"\n')
    hold = f"{sys.executable} -c 'import time; held = bytes(range(256)) * 200_000; time.sleep(0.4)'"
    stage = Command(
        shell=f"mkdir alone && {hold} && rmdir alone", count=2, slots=2, memory="600MiB"
    )
    cluster.commands(stage).results()
    (peak,) = cluster.session.log.peak_memory.values()
    assert peak > 50_000_000


def test_work_on_a_fetched_copy_is_never_silently_lost(cluster_of, tmp_path):
    cluster = cluster_of({"data/n1/a.log": "text"}, WIDE_N4)
    with pytest.raises(CommandError, match=r"removed 'a.log'.*max_level = \"local\""):
        cluster.commands(Command(["gzip"], each="*.log", slots=2)).results()
    assert cluster.commands(Command(["cat"], each="*.log", slots=2)).results()[0].stdout == b"text"

    # n4 has a copy now, but only the holder will do.
    with pytest.raises(CommandError, match="needs 2 slots"):
        cluster.commands(Command(["gzip"], each="*.log", slots=2, max_level="local")).results()
    cluster.commands(Command(["gzip"], each="*.log", max_level="local")).results()
    assert list(read_files(tmp_path / "data")) == ["n1/a.log.gz"]


def test_a_command_that_names_its_input_s_neighbour_runs_on_the_holder(cluster_of, tmp_path):
    cluster = cluster_of({f"data/n1/{number}.txt": "x" for number in range(12)})
    cluster.commands(Command(each="*.txt", shell="sleep 0.05; cp {} {.}.bak")).results()
    assert len(list(tmp_path.glob("data/n1/*.bak"))) == 12


def test_an_input_that_vanishes_fails_its_task_by_name(cluster_of, tmp_path):
    cluster = cluster_of({"data/n1/a": "x"})
    remove = Command(["rm", tmp_path / "data/n1/a"], name="remove")
    with pytest.raises(CommandError, match="'a' is no longer in n1's data folder"):
        cluster.commands(remove, Command(["cat"], each="a", after="remove")).results()


def test_thousands_of_inputs_fit_in_a_script(cluster_of):
    cluster = cluster_of({f"in/{'n' * 100}{number}": "x" for number in range(2000)})
    stage = Command(shell="cat {files} | wc -c", inputs={"files": "in/*"})
    assert int(cluster.commands(stage).results()[0].stdout) == 2000


def test_an_interrupted_job_is_taken_up_where_it_stopped(cluster_of, tmp_path):
    session = cluster_of({}).session
    stages = [
        {"name": "say", "count": 2, "command": ["echo", "ran {index}"]},
        {"name": "join", "after": "say", "command": ["cat", "{inputs}"]},
    ]
    request = JobRequest("job", JobTable.from_data({"stage": stages}), BEST_EFFORT, tmp_path)
    stored = pickle.dumps(plan_jobs([request], Nodes(session), session.nodes.values())[0])
    listener, ends = Listener(), []
    listener.task_ended = ends.append
    finished = {("say", 0): b"stored 0\n"}
    job = CommandJob(session, pickle.loads(stored), tmp_path, listener, finished=finished)
    job.submit().ended.result()
    assert [(end.ran, end.stdout) for end in ends] == [
        (False, b""),
        (True, b"ran 1\n"),
        (True, b"stored 0\nran 1\n"),
    ]


def test_a_mistake_in_python_is_named_like_one_in_a_file(cluster_of):
    with pytest.raises(InputError, match=r"job 'x': stage\[1\].retry: .* mean 'retries'"):
        cluster_of({}).commands(Command(["true"], retry=1), name="x")


@pytest.mark.parametrize("name", ["a/beneath-a-file", "long" * 100])
def test_an_output_that_could_never_be_delivered_is_refused_at_once(cluster_of, name):
    with pytest.raises(InputError, match="can't be written"):
        cluster_of({"a": ""}).commands(Command(["touch", "{o}"], outputs={"o": name}))
