"""The API from the places where people type it."""

import subprocess
import sys

from tests.support.running import is_gone, pid_in, write_files


def python(folder, *arguments, stdin=None):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, input=stdin, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_script_with_no_main_guard_and_a_module_beside_it(tmp_path):
    script = """
import dataclasses, neartime, shapes

@dataclasses.dataclass
class Box:
    area: int

def measure(side):
    print("measuring")
    return Box(shapes.area(side))

with neartime.Cluster() as cluster:
    print(cluster.map(measure, [3]).results() == [Box(9)])
"""
    write_files(tmp_path, {"app/main.py": script, "app/shapes.py": "def area(s): return s * s"})
    assert python(tmp_path, "app/main.py") == "measuring\nTrue\n"


def test_python_c_under_a_running_event_loop_as_in_a_notebook(tmp_path):
    code = """
import asyncio, neartime
async def cell():
    with neartime.Cluster() as cluster:
        print(cluster.map(lambda n: n * 2, [1, 2]).results())
asyncio.run(cell())
"""
    assert python(tmp_path, "-c", code) == "[2, 4]\n"


def test_a_cluster_that_is_never_closed_ends_with_the_program(tmp_path):
    code = """
import neartime, os, pathlib, time
path = pathlib.Path("pid")
neartime.Cluster().submit(lambda: (path.write_text(str(os.getpid())), time.sleep(600)))
while not (path.exists() and path.read_text()):
    time.sleep(0.01)
"""
    python(tmp_path, "-c", code)
    assert is_gone(pid_in(tmp_path / "pid"))


def test_the_embedded_cluster_opens_no_network_socket(tmp_path):
    write_files(tmp_path, {"c.toml": '[racks]\nr = ["a", "b"]\n[nodes]\nrehearsal = true\n'})
    code = """
import socket, sys
families = set()
sys.addaudithook(lambda event, args: event == "socket.__new__" and families.add(args[1]))
import neartime, psutil
with neartime.Cluster("c.toml") as cluster:
    cluster.map(abs, range(10)).results()
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    print([c for p in family for c in p.net_connections("all") if c.laddr or c.raddr])
print(families - {socket.AF_UNIX})
"""
    assert python(tmp_path, "-c", code) == "[]\nset()\n"
