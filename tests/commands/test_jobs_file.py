import json
import pickle

import pytest

from neartime.formats.config.jobs import JobTable, read_jobs
from neartime.formats.config.load import load_config
from neartime.live.commands.expand import plan_jobs
from neartime.model.errors import InputError
from neartime.model.topology import Node
from tests.support.running import write_files

NODES = [Node("small", slots=2, memory=1 << 30), Node("big", slots=4, memory=8 << 30)]
FILES = ["a_R1.fq", "a_R2.fq", "b[1]_R1.fq", "b[1]_R2.fq", "ref/g.fa", "ref/g.fa.fai"]


@pytest.fixture
def plans(tmp_path):
    write_files(tmp_path, dict.fromkeys(FILES, ""))

    def plan(text):
        (tmp_path / "jobs.toml").write_text(text)
        return plan_jobs(read_jobs(load_config([tmp_path / "jobs.toml"])), None, NODES)

    return plan


def commands(plan):
    return [stage.readable(index) for stage, index in plan.tasks()]


def test_a_pipeline_becomes_commands(plans):
    (plan,) = plans("""
        [[job]]
        [[job.stage]]
        name = "total"
        after = "check"
        command = ["sum", "{inputs}"]
        [[job.stage]]
        name = "align"
        each = "{sample}_R1.fq"
        inputs = { mate = "{sample}_R[2].fq", ref = "ref/g.fa*" }
        outputs = { bam = "bam/{sample}.bam" }
        slots = 3
        shell = "align -t {slots} {ref} {} {mate} > {bam}"
        [[job.stage]]
        name = "check"
        each = "@align"
        command = ["check"]
    """)
    assert commands(pickle.loads(pickle.dumps(plan))) == [
        "sum stdout/check-0 stdout/check-1",
        "align -t 3 ref/g.fa ref/g.fa.fai a_R1.fq a_R2.fq > bam/a.bam",
        "align -t 3 ref/g.fa ref/g.fa.fai 'b[1]_R1.fq' 'b[1]_R2.fq' > 'bam/b[1].bam'",
        "check bam/a.bam",
        "check 'bam/b[1].bam'",
    ]


def test_a_later_stage_finds_earlier_outputs_by_their_names(plans):
    (plan,) = plans("""
        [[job]]
        [[job.stage]]
        name = "split"
        count = 2
        outputs = { part = "parts/{index}.txt" }
        command = ["split", "{part}"]
        [[job.stage]]
        name = "use"
        after = ["split"]
        each = "parts/*.txt"
        outputs = { out = "used/{/.}" }
        command = ["use", "{}", "{out}"]
        [[job.stage]]
        name = "compare"
        each = "@use"
        inputs = { part = "parts/{/}.txt" }
        command = ["cmp", "{part}", "{out}"]
    """)
    assert commands(plan)[2:] == [
        "use parts/0.txt used/0",
        "use parts/1.txt used/1",
        "cmp parts/0.txt used/0",
        "cmp parts/1.txt used/1",
    ]


def test_stages_inherit_their_job_s_settings_and_survive_json():
    table = JobTable.from_data(
        {
            "target": ["p99 < 2s", "1m"],
            "retries": 2,
            "timeout": "1.5s",
            "max_level": "rack",
            "env": {"A": "job", "B": "job"},
            "stage": [{"name": "s", "retries": 0, "env": {"B": "own"}, "command": ["x", "\udcff"]}],
        }
    )
    assert JobTable.from_data(json.loads(json.dumps(table.to_data()))) == table
    (stage,) = table.stages
    assert (stage.retries, stage.timeout, stage.env) == (0, 1.5, {"A": "job", "B": "own"})


TRUE = 'command = ["true"]\n'


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("", r"jobs.toml: job\[1\]: expected either command"),
        ('comand = ["x"]', r"job\[1\].comand: unknown key. Did you mean 'command'"),
        ('command = "wc -l"', r"job\[1\].command: expected a list.*wc -l"),
        ("command = []", "names no program"),
        (TRUE + 'timeout = "soon"', r"job\[1\].timeout: 'soon' is not a duration"),
        (TRUE + 'class = "fast"', r"job\[1\].class: no \[class\] table declares 'fast'"),
        (TRUE + 'each = "*"\ncount = 2', "each and count both"),
        (TRUE + 'each = "@nothing"', "unknown stage 'nothing'"),
        (TRUE + 'each = "*.bam"', r"no file in .* matches '\*.bam'"),
        (TRUE + 'each = "[z-a]"', "is not a pattern"),
        (TRUE + 'name = "x"\n[[job]]\nname = "x"\n' + TRUE, "an earlier job is named 'x'"),
        (TRUE + '[[job.stage]]\nname = "s"\n' + TRUE, r"has command in each \[\[job.stage"),
        (TRUE + 'inputs = { slots = "x" }', "has a meaning already"),
        (
            TRUE + 'each = "{s}_R1.fq"\ninputs = { m = "{s}_R3.fq" }',
            r"inputs.m: there is no file 'a_R3.fq' .* for 'a_R1.fq'",
        ),
        (TRUE + 'each = "{sample}_R1.fq"\noutputs = { o = "{smaple}" }', "mean '{sample}'"),
        (TRUE + 'each = "*.fq"\noutputs = { o = "all" }', r"main/1 .*'all' is written by .*main/0"),
        (TRUE + 'each = "*.fq"\noutputs = { o = "./{}" }', "is also an input"),
        (TRUE + 'outputs = { o = "../up" }', "leads outside the job's folder"),
        (TRUE + 'outputs = { o = "/tmp/up" }', "leads outside the job's folder"),
        (TRUE + 'outputs = { o = "ref" }', "is a folder"),
        (TRUE + 'outputs = { o = "d", p = "d/f" }', "which is an output too"),
        (TRUE + "slots = 5", "needs 5 slots, and the best offer is 4 slots on big"),
        (TRUE + 'memory = "9GiB"', "needs 1 slot and 9GiB, .* 4 slots and 8GiB on big"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(plans, keys, told):
    with pytest.raises(InputError, match=told):
        plans("[[job]]\n" + keys)


def test_an_output_cannot_leave_by_a_link(plans, tmp_path, tmp_path_factory):
    (tmp_path / "out").symlink_to(tmp_path_factory.mktemp("elsewhere"))
    with pytest.raises(InputError, match="leads outside the job's folder"):
        plans("[[job]]\n" + TRUE + 'outputs = { o = "out/f" }')


def test_the_most_tasks_that_a_job_may_have_cost_nothing_until_they_run(plans):
    (plan,) = plans('[[job]]\ncount = 10_000_000\ncommand = ["echo", "{index}"]')
    assert len(plan.spec().stages[0].tasks) == 10_000_000
    assert plan.stages[0].readable(9_999_999) == "echo 9999999"
