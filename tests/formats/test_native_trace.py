import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.formats.traces import read_trace
from neartime.formats.traces.native import write_trace
from neartime.model.errors import InputError
from neartime.model.targets import Target, Terms
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec
from tests.support.format_samples import CLUSTER, TRACES

QUICK = Terms("quick", (Target(1.0),), reserve=1)


def line(**keys):
    return json.dumps({"job": "j", "at": 0, "tasks": [{"work": 1}]} | keys) + "\n"


def staged(*stages):
    return line(tasks=None, stages=[{"tasks": []} | stage for stage in stages])


def test_jobs_come_in_time_order_with_all_their_keys(save):
    first, second = read_trace(save(TRACES["native"]), {"quick": QUICK}, CLUSTER).jobs
    mapping = StageSpec(
        "map", (TaskSpec(1, (Input(("n3",), 9, "ref"),), 7),), Needs("/map", 2, 1024, 3)
    )
    summing = StageSpec("sum", (TaskSpec(2),), Needs("/sum"), ("map",))
    assert first == JobSpec("b", (mapping, summing), 1, Terms("", (Target(2, 99),)))
    only = StageSpec("main", (TaskSpec(0.5, (Input(("nœud-1", "n3")),)),), Needs("quick"))
    assert second == JobSpec("été", (only,), 2, QUICK)


def test_jobs_that_arrive_together_keep_the_order_of_the_file(save):
    text = "".join(line(job=name, at=at) for name, at in zip("cbad", (1, 1, 1, 0), strict=True))
    assert [job.name for job in read_trace(save(text)).jobs] == list("dcba")


def test_an_undeclared_class_is_best_effort_and_an_own_target_wins(save):
    text = line(**{"class": "other"}) + line(target="5s", **{"class": "quick"})
    other, own = read_trace(save(text), {"quick": QUICK}).jobs
    assert other.terms == Terms("other")
    assert own.terms == Terms("quick", (Target(5.0),), reserve=1)


def test_holders_are_matched_to_working_nodes(save):
    text = line(tasks=[{"work": 1, "on": ["10.0.0.2", "n4", "N2"]}, {"work": 1, "on": []}])
    held, anywhere = read_trace(save(text), {}, CLUSTER).jobs[0].stages[0].tasks
    assert held.inputs == (Input(("n2.example.org",)),)
    assert anywhere.inputs == ()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"job": "j", "at": 0, "tasks": [\n', "truncated"),
        (line(at=-1), "Expected `float` >= 0.0 at `at`"),
        (line(tasks=[{}]), "missing the key `work` at `tasks[0]`"),
        (line(tasks=[{"work": 1, "onn": []}]), "Did you mean 'on'?"),
        (line(tasks=None), '"tasks" is missing'),
        (line(stages=[]), "a job with stages gives its tasks"),
        (line(target="soon"), "'soon' is not a target"),
        (line(tasks=[{"work": 1, "on": ["n33"]}]), "not a node of the cluster. Did you mean 'n3'?"),
        (line(tasks=[{"work": 1, "on": ["n4"]}]), "out of service"),
        (staged({"name": "a"}, {"name": "a"}), "two stages are named 'a'"),
        (staged({"name": "a", "after": ["b"]}), "unknown stage 'b'"),
        (staged({"name": "a", "after": ["a"]}), "wait for each other"),
        (staged({"name": "a"}, {"name": "b", "follows": "a", "tasks": [{"work": 1}]}), "as many"),
    ],
)
def test_a_bad_line_is_refused_by_number(save, bad, message):
    # Enough good lines to put the bad one in a later block of the file.
    with pytest.raises(InputError, match="line 8002: ") as refusal:
        read_trace(save(line() * 8000 + "\n" + bad), {}, CLUSTER)
    assert message in str(refusal.value)


def test_a_declared_target_is_left_to_the_replay(tmp_path):
    job = JobSpec("j", (StageSpec("main", (TaskSpec(1.0),), Needs("quick")),), 0.5, QUICK)
    write_trace(tmp_path / "t", [job], {"quick": QUICK})
    written = json.loads((tmp_path / "t").read_text())
    assert written.pop("class_target") == ["1s"]
    assert written == {"job": "j", "at": 0.5, "class": "quick", "tasks": [{"work": 1}]}


names = st.text(max_size=4)
seconds = st.floats(0, 1e9)
inputs = st.builds(Input, st.tuples(names), st.integers(0, 3), st.sampled_from(["", "f"]))
tasks = st.builds(TaskSpec, seconds, st.lists(inputs, max_size=2).map(tuple), st.integers(0, 9))
needs = st.builds(
    Needs, names, st.integers(1, 9), st.integers(0, 2**40), seconds, st.integers(0, 3),
    st.booleans(), st.booleans(), st.just(0),
)  # fmt: skip


@st.composite
def jobs(draw):
    stages = []
    for name in draw(st.lists(names | st.just("main"), unique=True, max_size=3)):
        after = tuple(stage.name for stage in stages if draw(st.booleans()))
        stages.append(StageSpec(name, tuple(draw(st.lists(tasks, max_size=2))), draw(needs), after))
    terms = Terms(draw(names), draw(st.sampled_from([(), (Target(0.25, 99.9), Target(30.0))])))
    return JobSpec(draw(names), tuple(stages), draw(seconds), terms)


@settings(derandomize=True, deadline=None)
@given(jobs(), st.sampled_from(["trace.jsonl", "trace.jsonl.gz"]))
def test_what_is_written_reads_back_the_same(tmp_path_factory, job, name):
    path = tmp_path_factory.getbasetemp() / name
    write_trace(path, [job])
    assert read_trace(path).jobs == [job]
