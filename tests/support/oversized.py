"""Files just past, or far past, each limit on what is read."""

import gzip
import resource
import subprocess
import sys

from neartime.model import limits

MEMORY_CAP = 2**30
CLUSTER = "from neartime.formats.config.load import load_config; read = lambda p: load_config([p])"
TRACE = "from neartime.formats.traces import read_trace as read"
_SCRIPT = """
import sys
from neartime import InputError
{reader}
try:
    read(sys.argv[1])
except InputError as error:
    print(error)
"""


def _numbered(template, count):
    return "".join(template.replace("#", str(number)) for number in range(count))


def _nodes(template):
    return _numbered(template, limits.MAX_NODES + 1)


def _stages(template):
    return _numbered(template, limits.MAX_STAGES_PER_JOB + 1)


_TASKS = limits.MAX_TASKS_PER_JOB + 1
_NEST = "[" * 10**6

# What is too large -> the reader, and a function that makes the content.
OVERSIZED = {
    "host range": (CLUSTER, lambda: '[racks]\nr = "n[1-999999999999]"'),
    "product of ranges": (CLUSTER, lambda: "SwitchName=s Nodes=n" + "[0-99]" * 40),
    "list in a range": (CLUSTER, lambda: "SwitchName=s Nodes=n[" + "1," * 7_000_000 + "1]"),
    "brackets in a name": (CLUSTER, lambda: "SwitchName=s Nodes=n" + "[1]" * 5_000_000),
    "nodes in many ranges": (
        CLUSTER,
        lambda: "[racks]\n" + _numbered('r# = "r#n[1-9999]"\n', 9999),
    ),
    "nodes, TOML": (CLUSTER, lambda: "[racks]\nr = [" + _nodes('"n#",') + "]"),
    "nodes, Slurm": (CLUSTER, lambda: _nodes("SwitchName=s# Nodes=n#\n")),
    "repeated nodes, Slurm": (CLUSTER, lambda: _nodes("SwitchName=s# Nodes=n[1-99999]\n")),
    "nodes, Hadoop table": (CLUSTER, lambda: _nodes("n# /r\n")),
    "nodes, printTopology": (CLUSTER, lambda: "Rack: /r\n" + _nodes("n#:1\n")),
    "nodes, Kubernetes": (
        CLUSTER,
        lambda: '{"items":[' + '{"metadata":{"name":"n"}},' * 5_000_000 + "{}]}",
    ),
    "switches under switches": (
        CLUSTER,
        lambda: (
            "".join(f"SwitchName=s{n + 1} Switches=s{n}\n" for n in range(9999))
            + "SwitchName=s0 Nodes=n"
        ),
    ),
    "dotted TOML key": (CLUSTER, lambda: "a." * 10**6 + "a = 1"),
    "nested TOML": (CLUSTER, lambda: f"a = {_NEST}"),
    "nested JSON, Kubernetes": (CLUSTER, lambda: f'{{"a": {_NEST}'),
    "nested JSON, WfFormat": (TRACE, lambda: f'{{"workflow": {{"a": {_NEST}'),
    "TOML file": (CLUSTER, lambda: b"#" * (limits.MAX_CONFIG_BYTES + 1)),
    "JSON file": (TRACE, lambda: b'{"workflow": {'.ljust(limits.MAX_JSON_BYTES + 1)),
    "line": (TRACE, lambda: b"{".ljust(limits.MAX_LINE_BYTES + 1)),
    "gzip bomb of jobs": (TRACE, lambda: gzip.compress(b"0 1 1 1\n" * 2**21) * 600),
    "gzip bomb of blank lines": (CLUSTER, lambda: gzip.compress(b"\n" * 2**24) * 600),
    "tasks, Eagle": (TRACE, lambda: f"0 1 1 1\n0 {_TASKS} 1" + " 1" * _TASKS),
    "tasks, SWF": (TRACE, lambda: f"1 0 -1 1 {_TASKS}" + " -1" * 13),
    "tasks, SWIM": (TRACE, lambda: f"job0\t1\t1\t{10**30}\t0\t0"),
    "tasks, Alibaba": (TRACE, lambda: _numbered("M#,9000000,j,1,Terminated,1,2,1,1\n", 99)),
    "stages, native": (
        TRACE,
        lambda: '{"job":"j","at":0,"stages":[' + _stages('{"name":"#","tasks":[]},')[:-1] + "]}",
    ),
    "stages, Alibaba": (TRACE, lambda: _stages("M#,1,j,1,Terminated,1,2,1,1\n")),
    "stages, WfFormat": (
        TRACE,
        lambda: '{"workflow":{"tasks":[' + '{"parents":[]},' * 9_000_000 + "{}]}}",
    ),
}


def write_oversized(name, path):
    content = OVERSIZED[name][1]()
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def refusal(name, path):
    """The message with which a fresh process, under the memory cap, refuses the file."""
    return subprocess.run(
        [sys.executable, "-c", _SCRIPT.format(reader=OVERSIZED[name][0]), path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
