"""A small file of our own in each format that is read, and the way to read it."""

import json

from neartime.formats.config.load import load_config
from neartime.formats.locations import read_locations
from neartime.formats.traces import read_trace
from neartime.model.topology import Node, Topology

CLUSTER = Topology(
    (
        Node("nœud-1", "r1", slots=4, aliases=("10.0.0.1",)),
        Node("n2.example.org", "r1", aliases=("10.0.0.2",)),
        Node("n3", "r2", aliases=("10.0.0.3",)),
        Node("n4", "r2", aliases=("10.0.0.4",), in_service=False),
    )
)


def kubernetes_node(name, labels=(), spec=(), ready="True", address="10.1.0.1"):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": dict(labels)},
        "spec": dict(spec),
        "status": {
            "conditions": [
                {"type": "DiskPressure", "status": "False"},
                {"type": "Ready", "status": ready},
            ],
            "addresses": [{"type": "InternalIP", "address": address}],
        },
    }


def kubernetes_list(*nodes):
    return json.dumps({"kind": "List", "items": nodes}, indent=1, ensure_ascii=False)


def workflow(**keys):
    return json.dumps({"name": "mosaïque", "workflow": keys}, indent=1, ensure_ascii=False)


TOPOLOGIES = {
    "toml": """
[racks]
"zürich/r1" = ["nœud-[1-2]"]
r2 = ["n3", "n4"]
[nodes]
names = ["spare[01-02]"]
slots = 2
memory = "1GiB"
data = "data/{node}"
cache = "10GB"
[node."n[3-4]"]
slots = 8
[node.n4]
in_service = false
aliases = ["10.0.0.4"]
[speed]
remote = 0.25
[bandwidth]
rack = "100MB/s"
[class."rápido"]
target = ["p50 < 500ms", "30s"]
reserve = 2
max_level = "zone"
overload = "refuse"
""",
    "slurm": """# core=top
SwitchName=top Switches=spine[1-2]
SwitchName=spine1 Switches=leaf[1-2] LinkSpeed=100
SwitchName=spine2 Switches=leaf3
SwitchName=leaf1\tNodes=nœud[08-10],login # the first rack
SwitchName=leaf2 Nodes=n[1,3]
SwitchName=leaf3 Nodes="gpu1"
""",
    "hadoop table": """# address, name, rack
10.0.0.1 nœud-1 /dc1/rack1
10.0.0.2\tn2 \t/dc1/rack2
""",
    "printTopology": """admin@namenode:~$ hdfs dfsadmin -printTopology
Rack: /rack1
   10.0.0.1:9866 (nœud-1) In Service
   10.0.0.2:9866 (n2) Decommission In Progress
Rack: /rack2
   10.0.0.3:50010
""",
    "kubernetes": kubernetes_list(
        kubernetes_node(
            "nœud-1", {"topology.kubernetes.io/region": "eu", "topology.kubernetes.io/zone": "eu-a"}
        ),
        kubernetes_node("n2", {"failure-domain.beta.kubernetes.io/zone": "b"}, address="10.1.0.2"),
    ),
}

FSCK_START = "FSCK started by ana (auth:SIMPLE) from /10.9.9.9 for path / at Mon Jun 1 2026\n"
LOCATIONS = {
    "fsck": FSCK_START
    + """/données <dir>
/données/a b.txt 30 bytes, replicated: replication=2, 2 block(s):  OK
0. BP-1-10.9.9.9-1:blk_1_1 len=20 Live_repl=2  [DatanodeInfoWithStorage[10.0.0.1:9866,DS-1,DISK], \
DatanodeInfoWithStorage[10.0.0.3:9866,DS-2,DISK]]
1. blk_-2_2 len=10 repl=1 [/dc1/r1/10.0.0.2:50010]
Status: HEALTHY
""",
    "csv": "file,host,size\nété.log,nœud-1,2KiB\nété.log,n3,2KiB\nb.log,n2,5\n",
}

TRACES = {
    "native": """\
{"job": "été", "at": 2, "class": "quick", "tasks": [{"work": 0.5, "on": ["nœud-1", "n3"]}]}
{"job": "b", "at": 1, "target": "p99 < 2s", "stages": [\
{"name": "map", "slots": 2, "memory": "1KiB", "estimate": 3, "tasks": [\
{"work": 1, "inputs": [{"on": ["n3"], "size": 9, "name": "ref"}], "output_size": 7}]}, \
{"name": "sum", "after": ["map"], "tasks": [{"work": 2}]}]}
""",
    "Eagle": "7.5 2 1.5  1 2\n9 1 5.68e-05 5.68e-05\n",
    "SWF": """; Computer: Zürich
1 0 -1 100 3 -1 -1 -1 600 -1 1 7 1 2 -1 -1 -1 -1
2 5 -1 0 -1 -1 -1 2 -1 -1 1 8 1 -1 -1 -1 -1 -1
""",
    "SWIM": """\
jöb0\t4\t4\t268435457\t1073741824\t1\tpath1\t\t
job1\t9\t5\t33554432\t0\t33554432\tpath1\t\t
job2\t9\t0\t0\t0\t0\tpath2\t\t
""",
    "Alibaba": """\
task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem
R2_1,1.0,jöb,1,Terminated,110,130,200.0,0.2
task_Nzg3_1,2,j_2,1,Terminated,50,51,50,0.2
M1,30.0,jöb,1,Terminated,100,110,100.0,0.2
""",
    "WfFormat": workflow(
        specification={
            "tasks": [
                {"id": "a", "name": "cut_1", "inputFiles": ["raw"], "outputFiles": ["mid", "log"]},
                {"id": "b", "name": "cut_2", "inputFiles": ["mid"], "parents": ["a"]},
            ],
            "files": [
                {"id": "raw", "sizeInBytes": 100},
                {"id": "mid", "sizeInBytes": 40},
                {"id": "log", "sizeInBytes": 5},
            ],
        },
        execution={
            "tasks": [
                {"id": "b", "runtimeInSeconds": 0, "coreCount": 2},
                {"id": "a", "runtimeInSeconds": 3.5},
            ]
        },
    ),
}


def understood_cluster(path):
    config = load_config([path])
    return config.topology, config.classes


def understood_locations(path):
    return read_locations(path, CLUSTER).files


def understood_trace(path):
    trace = read_trace(path, {}, CLUSTER)
    return trace.skipped, [
        (job.name, job.at, job.terms, stage.name, stage.needs, stage.parents, stage.tasks[:50])
        for job in trace.jobs
        for stage in job.stages
    ]


SAMPLES = {
    name: (text, read)
    for texts, read in (
        (TOPOLOGIES, understood_cluster),
        (LOCATIONS, understood_locations),
        (TRACES, understood_trace),
    )
    for name, text in texts.items()
}
