from collections import Counter

import pytest

from neartime.formats.locations import read_locations
from neartime.formats.traces import read_trace
from neartime.formats.traces.placement import Placement
from neartime.model.errors import InputError
from neartime.model.topology import flat_topology
from neartime.model.work import TaskSpec
from tests.support.format_samples import CLUSTER, TRACES, understood_trace, workflow


@pytest.fixture
def read(save):
    return lambda text, topology=CLUSTER: read_trace(save(text), {}, topology)


def works(stage):
    return [task.work for task in stage.tasks]


def alibaba(*rows):
    return "".join(f"{name},1,j,1,Terminated,{start},20,100,0.1\n" for name, start in rows)


@pytest.mark.parametrize("name", TRACES)
def test_a_format_is_told_by_content(read, name):
    assert read(TRACES[name]).format == name


def test_an_eagle_job_of_15_tasks_is_not_taken_for_swf(read):
    assert read("0 15 1" + " 1" * 15).format == "Eagle"


def test_one_damaged_row_does_not_change_the_format(read):
    assert read("0 3 1 1 1 1\n0 9 1 1 1 1\n").format == "Eagle"


def test_swf_without_a_header_is_not_taken_for_eagle(read):
    assert read("".join(f"1 {at} -1 9 1{' -1' * 13}\n" for at in (15, 16))).format == "SWF"


@pytest.mark.parametrize("name", ["SWIM", "Alibaba", "WfFormat"])
def test_a_format_with_no_estimate_gives_none(read, name):
    assert {stage.needs.estimate for job in read(TRACES[name]).jobs for stage in job.stages} == {0}


def test_eagle_tells_the_scheduler_only_the_mean(read):
    job = read(TRACES["Eagle"]).jobs[0]
    assert (job.at, works(job.stages[0]), job.stages[0].needs.estimate) == (7.5, [1, 2], 1.5)


def test_swf_runs_a_task_for_each_processor(read):
    asked, unasked = (job.stages[0] for job in read(TRACES["SWF"]).jobs)
    assert (works(asked), asked.needs.estimate) == ([100] * 3, 600)
    assert (works(unasked), unasked.needs.estimate) == ([0] * 2, 0)
    assert asked.needs.kind != unasked.needs.kind


def test_swim_makes_tasks_of_bytes_and_shares_the_blocks_of_a_path(read):
    large, small, empty = read(TRACES["SWIM"], flat_topology(50)).jobs
    maps, reduces = large.stages
    assert works(maps) == pytest.approx([1 + (256 + 1024) / 3 / 32] * 3)
    assert (works(reduces), reduces.after) == (pytest.approx([17, 17]), ("map",))
    assert [works(stage) for stage in small.stages] == [[3]]
    holders = [task.inputs[0].holders for task in maps.tasks]
    assert len(set(holders)) == 3
    assert small.stages[0].tasks[0].inputs[0].holders == holders[0]
    assert list(empty.stages[0].tasks) == [TaskSpec(1.0)]


def test_a_listing_says_where_the_files_of_a_trace_are(save):
    locations = read_locations(save("/in/raw,n3\n/in/other,n2", "where.csv"), CLUSTER)
    job = read_trace(save(TRACES["WfFormat"]), {}, CLUSTER, locations).jobs[0]
    assert job.stages[0].tasks[0].inputs[0].holders == ("n3",)


def test_a_listing_that_a_trace_has_no_use_for_is_reported(save):
    locations = read_locations(save("a,n3", "where.csv"), CLUSTER)
    assert "unused" in read_trace(save(TRACES["Eagle"]), {}, CLUSTER, locations).notes[0]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_swim_reads_the_same_after_a_spreadsheet(save, delimiter):
    rows = [line.split() for line in TRACES["SWIM"].splitlines()]
    cells = [[f'"{cell}.0"' if cell.isdigit() else f'"{cell}"' for cell in row] for row in rows]
    resaved = "\n".join(map(delimiter.join, cells))
    assert understood_trace(save(resaved)) == understood_trace(save(TRACES["SWIM"]))


def test_a_total_under_a_swim_trace_is_not_a_job(save):
    trace = read_trace(save("job0\t1\t1\t10\t0\t5\nTotal\t1\t1\t10\t0\t5\n"))
    assert ([job.name for job in trace.jobs], trace.skipped) == (
        ["job0"],
        {"a total is not a job": 1},
    )


def test_modelled_replicas_are_distinct_and_even():
    placement = Placement(flat_topology(5), {})
    blocks = [placement.holders(f"f{file}", block) for file in range(100) for block in range(50)]
    assert {len(set(holders)) for holders in blocks} == {3}
    shares = Counter(frozenset(holders) for holders in blocks)
    assert len(shares) == 10
    assert all(420 < count < 580 for count in shares.values())


def test_alibaba_gathers_a_job_from_scattered_rows(read):
    alone, chain = read(TRACES["Alibaba"]).jobs
    assert (alone.at, alone.stages[0].after) == (50, ())
    reduce, mapping = chain.stages
    assert (chain.at, works(mapping), works(reduce)) == (100, [10] * 30, [20])
    assert (reduce.after, reduce.needs.slots) == (("M1",), 2)


def test_alibaba_columns_follow_the_header(save):
    rows = [line.split(",") for line in TRACES["Alibaba"].splitlines()]
    rows[0] = [heading.upper() for heading in rows[0]]
    shuffled = "\n".join(";".join(["x", *reversed(row)]) for row in rows)
    assert understood_trace(save(shuffled)) == understood_trace(save(TRACES["Alibaba"]))


def test_a_task_wider_than_any_node_takes_a_whole_one(read):
    trace = read(TRACES["Alibaba"], flat_topology(2))
    assert {stage.needs.slots for job in trace.jobs for stage in job.stages} == {1}
    assert "adjusted 1 row: the task had more cores" in trace.notes[0]


def test_an_unusable_alibaba_row_still_passes_its_dependencies_on(read):
    trace = read(alibaba(("M1", 10), ("R2_1", 0), ("R3_2_9", 12)))
    stages = trace.jobs[0].stages
    assert [(len(s.tasks), s.after) for s in stages] == [(1, ()), (0, ("M1",)), (1, ("R2_1",))]
    assert (trace.jobs[0].at, trace.skipped) == (10, {"the task never started": 1})
    assert "a parent is not in the file" in trace.notes[1]


def test_a_name_cut_in_the_middle_of_a_number_makes_no_false_edge(read):
    cut = "R10" + "_2" * 21 + "_02_1"
    assert len(cut) == 50
    stages = read(alibaba(("M2", 1), (cut, 2), ("R1_10", 3))).jobs[0].stages
    assert stages[1].after == ("M2",)


def test_a_workflow_task_is_drawn_to_its_files(read):
    first, second = read(TRACES["WfFormat"]).jobs[0].stages
    (raw,) = first.tasks[0].inputs
    assert (raw.name, raw.size, len(raw.holders)) == ("raw", 100, 3)
    assert (works(first), first.tasks[0].output_size) == ([3.5], 40)
    assert (second.after, list(second.tasks), second.needs.slots) == (("a",), [TaskSpec(0)], 2)
    assert first.needs.kind == second.needs.kind


@pytest.mark.parametrize(
    ("key", "runtime", "size"),
    [("jobs", "runtime", "size"), ("tasks", "runtimeInSeconds", "sizeInBytes")],
)
def test_older_workflows_join_tasks_by_name(read, key, runtime, size):
    file = {"name": "f", size: 8}
    tasks = [
        {
            "name": "a",
            "id": "1",
            runtime: 2,
            "children": ["b"],
            "files": [file | {"link": "output"}],
        },
        {"name": "b", "id": "2", runtime: 3, "files": [file | {"link": "input"}]},
    ]
    first, second = read(workflow(**{key: tasks})).jobs[0].stages
    assert (list(first.tasks), works(second), second.after) == ([TaskSpec(2, (), 8)], [3], ("a",))


@pytest.mark.parametrize(
    ("name", "row", "reason"),
    [
        ("Eagle", "1 3 1 1 1", "the task count differs"),
        ("Eagle", "1 1 1 nan", "out of range"),
        ("Eagle", "1 1 1 -1", "negative"),
        ("Eagle", "time count mean", "expected numbers"),
        ("SWF", "3 9 -1 -1 1" + " -1" * 13, "the run time is unknown"),
        ("SWF", "3 9 -1 5 0" + " -1" * 13, "no processors"),
        ("SWF", "1 9 -1 5 1" + " -1" * 5 + " 2" + " -1" * 7, "one part of a job"),
        ("SWF", "3 9 -1", "expected 18 numbers"),
        ("SWIM", "job3\t9\t0\t5", "expected job, submit time"),
        ("SWIM", "job3\t9\t0\t-5\t0\t0", "negative"),
        ("Alibaba", "M1,1,j_3,1,Running,9,0,100,1", "has no end"),
        ("Alibaba", "M1,,j_3,1,Running,9,10,100,1", "number of instances is missing"),
        ("Alibaba", "M1,1,jöb,1,Terminated,9,10,100,1", "another row for this task"),
        ("Alibaba", "M1_1,1,j_3,1,Terminated,9,10,100,1", "wait for each other"),
        ("Alibaba", ",1,j_3,1,Terminated,9,10,100,1", "has no name"),
        ("Alibaba", "M1,1,j_3", "expected the columns"),
    ],
)
def test_a_row_that_cannot_be_used_is_counted_with_its_reason(read, name, row, reason):
    trace = read(TRACES[name] + row)
    assert len(trace.jobs) == len(read(TRACES[name]).jobs)
    assert list(trace.skipped.values()) == [1]
    assert reason in trace.notes[0]
    assert f"at line {TRACES[name].count(chr(10)) + 1})" in trace.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "the file is empty"),
        ("; only a header", "holds no job"),
        ("hello", "not a known kind of trace"),
        (workflow(specification={"tasks": []}), "it has no run times"),
        (workflow(tasks=[{"name": "a"}]), "the task has no run time"),
        (workflow(tasks=[{"name": "a"}, {"name": "a"}]), "two tasks are called 'a'"),
        (workflow(tasks=[{"name": "a", "parents": ["a"]}]), "wait for each other"),
        (workflow(tasks=[{"name": "a", "children": ["z"]}]), "unknown child 'z'"),
    ],
)
def test_a_trace_with_nothing_to_replay_says_why(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
