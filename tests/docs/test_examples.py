"""The manual's examples, read from its pages.

Those that need a service, another host, an installation or a long simulation are not run, but
their flags must exist.
"""

import re
import shlex
import subprocess
import sys
import tomllib
from itertools import takewhile

import pytest

from neartime.formats.config.jobs import read_jobs
from neartime.formats.config.load import load_config
from neartime.formats.traces import read_trace
from neartime.simulation.loading import load_source
from tests.support.cli import NEARTIME, invoke
from tests.support.pages import DOCS, PAGES, blocks, page_name
from tests.support.running import write_files

SHELL = ("", "sh", "console")
FILES = {
    "logs/a.log": "ERROR\nERROR\n",
    "logs/b.log": "fine\n",
    "books/a.txt": "one two\n",
    "books/b.txt": "three\n",
    "fruit.txt": "pear\nfig\npear\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, FILES)
    return tmp_path


def example(page, languages, sign):
    """The one block of the page that holds this text."""
    (block,) = (text for text in blocks(DOCS / page, *languages) if sign in text)
    return block


def output_of(*command):
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def shell(script):
    function = f'neartime() {{ {shlex.join(NEARTIME)} "$@"; }}'
    return output_of("bash", "-e", "-o", "pipefail", "-c", f"{function}\n{script}")


def python(script):
    return output_of(sys.executable, "-c", script)


def each_block(*languages):
    return [
        pytest.param(text, id=f"{page_name(page)}-{index}")
        for page in PAGES
        for index, text in enumerate(blocks(page, *languages))
    ]


@pytest.mark.parametrize("text", each_block("toml"))
def test_every_toml_block_loads(folder, text):
    tables = tomllib.loads(text)
    if tables.keys() == {"project"}:  # a package's own pyproject.toml
        return
    if tables.keys() == {"inputs"}:  # a key of a stage
        text = f'[[job]]\ncommand = ["true"]\n{text}'
    write_files(folder, {"example.toml": text})
    config = load_config(["example.toml"])
    assert len(read_jobs(config)) == text.count("[[job]]")
    if "workload" in tables:
        assert next(iter(load_source("example.toml").jobs(1.0, 0))).stages


@pytest.mark.parametrize("text", each_block("python"))
def test_every_python_block_compiles(text):
    compile(text, "example", "exec")


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_every_command_has_the_flags_that_it_is_shown_with(page):
    text = "\n".join(blocks(page, *SHELL)).replace("\\\n", " ")
    for line in re.findall(r"(?m)(?:^|[$|] +|bin/)neartime ([a-z]+(?: .*)?)$", text):
        # Lines of output begin with the policy's name, which is the command's too.
        if not line.startswith("at load"):
            line = re.sub(r"<\(.*?\)", "FILE", line)
            words = takewhile(
                lambda word: word not in ("--", "|"), shlex.split(line, comments=True)
            )
            invoke(*words, "--help")


SIX_NODES = example("clusters.md", ["toml"], "[racks]")
TWO_RACKS = '[racks]\nrack1 = ["node-[1-4]"]\nrack2 = ["node-[5-8]"]\n[nodes]\nslots = 8'
ON_TWO_NODES = "".join(f"logs/day-{day}.log,node-{n}\n" for day in range(1, 6) for n in (1, 2))
SIX_FILES = ON_TWO_NODES + "logs/day-6.log,node-5"
THREE_STAGES = """
[[job]]
target = "p99 < 30s"
stage = [
    { name = "scan", count = 200, estimate = "1s", command = ["true"] },
    { name = "prices", estimate = "2s", command = ["true"] },
    { name = "join", count = 8, estimate = "1.5s", command = ["true"], after = ["scan", "prices"] },
]
"""


@pytest.mark.parametrize(
    ("page", "sign", "files"),
    [
        ("clusters.md", "--cluster cluster.toml", {"cluster.toml": SIX_NODES}),
        ("planning.md", "plan capacity", {"cluster.toml": TWO_RACKS, "files.csv": SIX_FILES}),
        ("planning.md", "--work 200ms", {}),
        ("planning.md", "budget jobs.toml", {"jobs.toml": THREE_STAGES}),
        ("node.md", "neartime node", {}),
    ],
)
def test_a_transcript_is_what_the_command_prints(folder, page, sign, files):
    write_files(folder, files)
    transcript = example(page, SHELL, sign).removeprefix("$ ")
    command, end, shown = transcript.partition("\nEND\n" if "<<" in transcript else "\n")
    assert shell(command + end) == shown


def test_the_jobs_file_runs(folder):
    jobs = example("running.md", ["toml"], "[[job]]").replace('at = "3s"', "at = 0")
    write_files(folder, {"jobs.toml": jobs, "logs/b.log": "ERROR\n"})
    assert shell("neartime run jobs.toml") == "2\n1\n2 books/a.txt\n1 books/b.txt\n3\n"


def test_a_pipeline_as_flags(folder):
    shell(example("pipelines.md", SHELL, "--task-slots 2").replace("run ", "run --slots 2 "))
    assert (folder / "sorted/fruit.txt").read_text() == "fig\npear\n"


def test_a_pipeline_from_python():
    assert "b'2 " in python(example("pipelines.md", ["python"], "Command("))


def test_functions_and_their_stages():
    first, second = (example("python.md", ["python"], s) for s in ("def rebuild", "cluster.stage"))
    lines = python(first + second).splitlines()
    assert (lines[0], lines[-1]) == ("[2, 0]", "[4] [2, 0]")


def test_a_dask_program(folder):
    write_files(folder, {"program.py": example("dask-programs.md", ["python"], "__main__")})
    assert re.search(r"1 job .*\n.*\np99 < 2s ", output_of(sys.executable, "program.py"))


def test_planning_from_python_raises_nothing():
    script = example("planning.md", ["python"], "plan_budget")
    exec(script, {"scan_seconds": [0.5, 1, 2]})


def test_the_native_trace(folder):
    write_files(folder, {"jobs.jsonl": example("traces.md", ["json"], '"j1"')})
    assert [len(job.stages) for job in read_trace("jobs.jsonl").jobs] == [1, 2]
