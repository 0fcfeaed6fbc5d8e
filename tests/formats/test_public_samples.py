"""Real files from other tools, against facts that were worked out apart from our readers."""

import json

import pytest

from neartime.formats.config.load import load_config
from neartime.formats.locations import read_locations
from neartime.formats.traces import read_trace, swim
from neartime.model.errors import InputError
from neartime.model.topology import Topology, flat_topology
from neartime.model.work import dependency_order
from tests.support.places import SHARED


def samples(index, *folders):
    path = SHARED / index
    facts = json.loads(path.read_text()) if path.exists() else {}
    # With no parameters, pytest skips the test.
    cases = [(name, known) for name, known in facts.items() if name.startswith(folders)]
    return pytest.mark.parametrize(
        ("path", "facts"), [pytest.param(path.parent / n, known, id=n) for n, known in cases]
    )


def seconds(stage):
    return sum(task.work for task in stage.tasks)


def stages_of(trace):
    return [stage for job in trace.jobs for stage in job.stages]


def critical_path(job):
    stages = {stage.name: stage for stage in job.stages}
    ends = {}
    for name in dependency_order({stage.name: stage.after for stage in job.stages}):
        own = stages[name].tasks[0].work if stages[name].tasks else 0
        ends[name] = own + max((ends[parent] for parent in stages[name].after), default=0)
    return max(ends.values())


def assert_same_jobs(trace, facts):
    assert (len(trace.jobs), trace.notes) == (facts["jobs"], [])
    assert [trace.jobs[0].at, trace.jobs[-1].at] == [
        facts["first_submit_s"],
        facts["last_submit_s"],
    ]


@samples("formats/EXPECTED.json", "slurm", "hadoop", "print", "kubernetes")
def test_topologies(path, facts):
    topology = load_config([path]).topology
    assert len(topology.nodes) == facts["distinct_hosts"]
    resting = facts.get("not_schedulable", [])
    assert [node.name for node in topology.nodes if not node.in_service] == resting
    racks = topology.racks()
    assert racks.pop("", []) == facts.get("hosts_without_zone", [])

    placed = set(resting)  # a node under two switches stays under the first
    for (rack, ours), (leaf, hosts) in zip(racks.items(), facts["racks"].items(), strict=True):
        assert rack == leaf or rack.endswith(f"/{leaf}")
        assert ours == [host for host in hosts if host not in placed]
        placed.update(hosts)
        if "switch_children" in facts and "/" in rack:
            assert leaf in facts["switch_children"][rack.split("/")[-2]]
    for node in topology.nodes if "ip" in facts else ():
        assert node.aliases == (facts["ip"][node.name],)


@samples("formats/EXPECTED.json", "fsck")
def test_block_listings(path, facts):
    files = facts["files"]
    if not facts["hosts"] or any(file["erasure_coded"] for file in files.values()):
        cause = {"missing": "is missing", "blocks": "-locations", "erasure": "erasure-coded"}
        with pytest.raises(InputError, match=cause[path.name.split("_")[1]]):
            read_locations(path, Topology())
        return
    locations = read_locations(path, Topology())
    assert {
        name: [(block.size, list(block.holders)) for block in blocks]
        for name, blocks in locations.files.items()
    } == {name: [(b["len"], b["hosts"]) for b in file["blocks"]] for name, file in files.items()}
    assert {rack: hosts for rack, hosts in locations.topology.racks().items() if rack} == facts[
        "racks"
    ]


@samples("traces/FACTS.json", "eagle", "swf")
def test_eagle_and_swf(path, facts):
    trace = read_trace(path)
    assert_same_jobs(trace, facts)
    stages = stages_of(trace)
    assert sum(len(stage.tasks) for stage in stages) == facts["tasks"]
    assert sum(map(seconds, stages)) == pytest.approx(facts["task_seconds"], abs=0.01)
    if "cutoff_s" in facts:
        assert sum(s.needs.estimate <= facts["cutoff_s"] for s in stages) == facts["short_jobs"]


@samples("traces/FACTS.json", "swim")
def test_swim(path, facts):
    trace = read_trace(path, {}, flat_topology(10))
    assert_same_jobs(trace, facts)
    assert sum(len(job.stages) == 1 for job in trace.jobs) == facts["zero_shuffle_jobs"]
    assert sum(not job.stages[0].tasks[0].inputs for job in trace.jobs) == facts["zero_input_jobs"]
    moved = sum(
        (stage.tasks[0].work - swim.START_SECONDS) * swim.BYTES_PER_SECOND * len(stage.tasks)
        for stage in stages_of(trace)
    )
    # Shuffled bytes are written once and read once.
    assert moved == pytest.approx(
        facts["input_bytes"] + 2 * facts["shuffle_bytes"] + facts["output_bytes"], rel=1e-9
    )


@samples("traces/FACTS.json", "alibaba")
def test_alibaba(path, facts):
    trace = read_trace(path, {}, flat_topology(1, slots=64))
    usable = [stage for stage in stages_of(trace) if stage.tasks]
    assert len(usable) == facts["usable_rows"] == facts["tasks"] - sum(trace.skipped.values())
    assert sum(stage.tasks[0].work for stage in usable) == facts["task_seconds"]
    assert sum(s.tasks[0].work * len(s.tasks) for s in usable) == facts["instance_seconds"]
    assert trace.jobs[-1].at == facts["last_submit_s"]
    assert max(map(critical_path, trace.jobs)) == facts["max_critical_path_s"]
    # The facts count jobs that never started, and the edges that names cut short make up.
    if not trace.notes:
        assert_same_jobs(trace, facts)
        assert sum(len(stage.after) for stage in usable) == facts["edges"]
        assert sum(len(stage.tasks) for stage in usable) == facts["instances"]


@samples("traces/FACTS.json", "wfformat")
def test_workflows(path, facts):
    (job,) = read_trace(path, {}, flat_topology(10)).jobs
    assert sum(len(stage.tasks) for stage in job.stages) == facts["tasks"]
    assert sum(len(stage.after) for stage in job.stages) == facts["edges"]
    assert sum(map(seconds, job.stages)) == pytest.approx(facts["task_seconds"], abs=0.001)
    assert critical_path(job) == pytest.approx(facts["critical_path_s"], abs=0.001)
    assert any(stage.tasks[0].inputs for stage in job.stages)
