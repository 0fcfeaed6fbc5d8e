"""How long each reader takes: beside simulating, at ten times the size, and past each limit."""

import json
import random
import tempfile
import time
from collections import deque
from pathlib import Path

from benchmarks.pages import publish, table
from neartime.formats.config.load import load_config
from neartime.formats.locations import read_locations
from neartime.formats.traces import read_trace
from neartime.model.topology import flat_topology
from neartime.policies.registry import load_policy
from neartime.simulation.engine import Engine
from tests.support.format_samples import kubernetes_list, kubernetes_node, workflow
from tests.support.oversized import OVERSIZED, refusal, write_oversized
from tests.support.places import SHARED

CLUSTER = flat_topology(250, slots=16)
PUBLIC = (
    "eagle/YH1_sub.tr",
    "swf/LCG_first20000jobs.swf",
    "swim/FB-2009_samples_24_times_1hr_0.tsv",
    "alibaba/selected_DAGs_first200jobs_noheader.csv",
    "wfformat/v1.5_montage-chameleon-2mass-01d-001.json",
)
REPEATS = 3
rng = random.Random(0)


def lines(row):
    return lambda count: "".join(f"{row(number)}\n" for number in range(count))


def holders():
    return [node.name for node in rng.sample(CLUSTER.nodes, 3)]


def native_job(n):
    return json.dumps({"job": f"j{n}", "at": n / 100, "tasks": [{"work": 0.5, "on": holders()}]})


def chains(count):
    tasks = [
        {"id": f"t{n}", "name": f"t{n}", "parents": [f"t{n - 1}"] * (n % 10 > 0)}
        | {"inputFiles": [f"f{n}"], "outputFiles": [f"f{n + 1}"]}
        for n in range(count)
    ]
    files = [{"id": f"f{n}", "sizeInBytes": 10**6} for n in range(count + 1)]
    runs = [{"id": task["id"], "runtimeInSeconds": rng.random()} for task in tasks]
    return workflow(specification={"tasks": tasks, "files": files}, execution={"tasks": runs})


def fsck_file(n):
    replicas = ", ".join(f"DatanodeInfoWithStorage[{host}:9866,DS-1,DISK]" for host in holders())
    return f"/f{n} 9 bytes, 1 block(s):  OK\n0. BP-1:blk_{n}_1 len=9 Live_repl=3  [{replicas}]"


def racks_of_20(row):
    return lambda count: lines(lambda n: row(n, f"r{n}n[1-20]"))(count // 20)


# Format -> the rows of the smaller file, and what makes a file of so many rows.
# One task to a row is the worst case for reading against simulating.
TRACES = {
    "Native": (40_000, lines(native_job)),
    "Eagle": (20_000, lines(lambda n: f"{n / 100} 1 0.5 {rng.random()}")),
    "SWF": (20_000, lines(lambda n: f"{n} {n} -1 {n % 97} 1" + " -1" * 13)),
    "SWIM": (20_000, lines(lambda n: f"job{n}\t{n}\t1\t{n + 1}\t0\t9\tpath{n % 999}")),
    "Alibaba": (
        20_000,
        lines(lambda n: f"{('M1', 'R2_1')[n % 2]},1,j_{n // 2},1,Terminated,{n + 1},{n + 9},50,1"),
    ),
    "WfFormat": (5_000, chains),
}
LISTINGS = {
    "fsck": (10_000, lines(fsck_file)),
    "CSV of locations": (20_000, lines(lambda n: f"f{n // 3},w{n % 250 + 1}")),
}
TOPOLOGIES = {
    "TOML": (10_000, racks_of_20(lambda n, hosts: f'racks.r{n} = "{hosts}"')),
    "Slurm": (10_000, racks_of_20(lambda n, hosts: f"SwitchName=s{n} Nodes={hosts}")),
    "Hadoop table": (10_000, lines(lambda n: f"n{n} /r{n // 20}")),
    "printTopology": (10_000, lines(lambda n: f"Rack: /r{n // 20}\n 10.0.0.{n}:9866 (n{n})")),
    "Kubernetes": (
        5_000,
        lambda count: kubernetes_list(*(kubernetes_node(f"n{n}") for n in range(count))),
    ),
}


def least_seconds(action, repeats=REPEATS):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        kept = action()  # freeing it is no part of reading
        times.append(time.process_time() - began)
        del kept
    return min(times)


def trace_of(path):
    return read_trace(path, {}, CLUSTER)


def against_simulating(name, path):
    jobs = trace_of(path).jobs
    tasks = sum(len(stage.tasks) for job in jobs for stage in job.stages)
    reading = least_seconds(lambda: trace_of(path))
    policy = load_policy("neartime")
    simulating = least_seconds(lambda: Engine(CLUSTER, policy).run(jobs), 1 if tasks > 1e3 else 5)
    return name, f"{tasks:,}", ms(reading), ms(simulating), f"{reading / simulating:.2f}"


def ms(seconds):
    return f"{seconds * 1e3:,.1f} ms"


def timed_refusal(name, path):
    write_oversized(name, path)
    began = time.perf_counter()
    assert refusal(name, path), f"{name} was not refused"
    return name, f"{path.stat().st_size:,}", f"{time.perf_counter() - began:.2f} s"


def main(path):
    versus = [
        against_simulating(f"`{Path(name).name}`", SHARED / "traces" / name)
        for name in PUBLIC
        if SHARED.exists()
    ]
    growth = []
    for formats, read in (
        (TRACES, trace_of),
        (LISTINGS, lambda path: read_locations(path, CLUSTER)),
        (TOPOLOGIES, lambda path: load_config([path])),
    ):
        for name, (count, make) in formats.items():
            path.write_text(make(count), encoding="utf-8")
            small = least_seconds(lambda read=read: read(path))
            if formats is TRACES:
                versus.append(against_simulating(f"{name}, one task a row", path))
            path.write_text(make(10 * count), encoding="utf-8")
            large = least_seconds(lambda read=read: read(path))
            growth.append((name, f"{count:,}", ms(small), ms(large), f"{large / small:.1f}×"))
            if name == "Native":
                text = path.read_text(encoding="utf-8")
                peer = least_seconds(lambda text=text: deque(map(json.loads, text.splitlines()), 0))
                native = f"{large / peer:.2f}× the {ms(peer)}"
    publish(
        __file__,
        "Reading files",
        "## Beside simulating",
        "Processor time to read a trace, and to simulate it under the default policy on 250 nodes"
        f" of 16 slots. Reading is the least of {REPEATS} runs. The named files are public traces;"
        " the others are generated with one task to a row, which is the worst case.",
        table(("Trace", "Tasks", "Reading", "Simulating", "Ratio"), versus),
        "## At ten times the size",
        "Generated files. A row is a job, a task, a block, a copy or a node.",
        table(("Format", "Rows", "Reading", "Ten times as many", "Growth"), growth),
        f"The larger native trace is read, checked and sorted in {native} that `json.loads` takes"
        " to parse its lines and keep nothing.",
        "## Past a limit",
        "Wall time for a new Python process, capped at 1 GiB of address space, to refuse the file.",
        table(("Too large", "Bytes", "Refused in"), [timed_refusal(n, path) for n in OVERSIZED]),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "input")
