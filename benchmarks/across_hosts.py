"""Popular files on the test bed: Neartime beside Dask with and without hints, and the simulator.

The bed's head can't be reached from outside, so this module runs itself there for each trial.
"""

import csv
import hashlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from operator import itemgetter, truediv
from pathlib import Path

import tomli_w
from distributed import Client, get_worker, wait
from distributed.utils import sync

import neartime
from benchmarks.pages import compare, publish, table
from neartime.model.levels import LEVEL_NAMES, RACK, REMOTE
from neartime.model.topology import DEFAULT_SPEEDS
from tests.support.testbed import HEAD, Bed, obstacle

RACKS = {"r1": ["n1", "n2", "n3"], "r2": ["n4", "n5", "n6"]}
FILES, FILE_BYTES, WORK_SECONDS = 30, 2_000_000, 0.2
SEED = 0
OUR_RUNS = 5
FIRST_GUESS = {"rack": DEFAULT_SPEEDS[RACK], "remote": DEFAULT_SPEEDS[REMOTE]}
RACK_RATE, UPLINK_RATE = 25e6, 3.2e6
# Jobs, tasks in each, and jobs per second; with no rate they all arrive at once.
WORKLOADS = {"batch": (1, 120, None), "burst": (12, 10, None), "stream": (50, 3, 5.0)}
WAYS = {
    "none": "Dask, no hints",
    "strict": "Dask, strict `workers=`",
    "loose": "Dask, loose `workers=`",
    "futures": "Dask, files loaded as futures",
    "attached": "The same, attached",
}


def lay_out(bed, dice):
    """One copy of each file, on a random node. Returns the holders, the most popular first."""
    holders = {f"{number:02}.bin": dice.choice(bed.nodes) for number in range(FILES)}
    for name, node in holders.items():
        (bed.data(node) / name).write_bytes(dice.randbytes(FILE_BYTES))
    return holders


def draw_jobs(dice, holders, count, tasks, rate):
    jobs, at = [], 0.0
    for _ in range(count):
        popularity = [1 / rank for rank in range(1, FILES + 1)]
        jobs.append({"at": at, "files": dice.choices(list(holders.items()), popularity, k=tasks)})
        at += dice.expovariate(rate) if rate else 0.0
    return jobs


# On the bed's hosts.


def read_own(name, node):
    return Path("data", node, name).read_bytes()


def serve_files(dask_worker):
    dask_worker.handlers["read_file"] = read_own


def work(data):
    time.sleep(WORK_SECONDS)
    return hashlib.md5(data).hexdigest()


def read(name, node, address):
    """From its own disk, or else from the holder over Dask's connections."""
    worker = get_worker()
    if worker.name == node:
        return read_own(name, node)
    return sync(worker.loop, worker.rpc(address).read_file, name=name, node=node)


def read_and_work(*file):
    return work(read(*file))


def prepare(client):
    """Returns the workers' addresses."""
    client.run(serve_files)
    return {name: at for at, name in client.run(lambda dask_worker: dask_worker.name).items()}


def play_on_dask(client, way, jobs):
    addresses, loaded = prepare(client), {}
    if way in ("futures", "attached"):
        files = {name: node for job in jobs for name, node in job["files"]}
        loaded = {
            name: client.submit(read_own, name, at, workers=[at]) for name, at in files.items()
        }
        wait(list(loaded.values()))

    def submit(name, node):
        hints = {"workers": [node], "allow_other_workers": way == "loose"} if way != "none" else {}
        return client.submit(read_and_work, name, node, addresses[node], pure=False, **hints)

    def play(job):
        time.sleep(max(0.0, began + job["at"] - time.monotonic()))
        if loaded:
            client.gather(client.map(work, [loaded[name] for name, _ in job["files"]], pure=False))
        else:
            client.gather([submit(*file) for file in job["files"]])
        return time.monotonic() - began - job["at"]

    steering = neartime.attach(client, "cluster.toml") if way == "attached" else nullcontext()
    with steering, ThreadPoolExecutor(len(jobs)) as pool:
        began = time.monotonic()
        times = sorted(pool.map(play, jobs))
    return {"mean": statistics.mean(times), "p50": statistics.median(times), "p99": times[-1]}


def learned_slowdowns(dask_scheduler):
    kinds = dask_scheduler.plugins["neartime"].steering.host.core.estimates.kinds
    (kind,) = kinds.values()
    return dict(zip(LEVEL_NAMES, kind.slowdowns, strict=True))


def play_on_neartime(client, way, jobs):
    command = ["sh", "-c", f'md5sum < "$0"; sleep {WORK_SECONDS}']
    tables = [
        {"name": f"j{number}", "at": job["at"], "items": [name for name, _ in job["files"]]}
        | {"command": command}
        for number, job in enumerate(jobs)
    ]
    Path("jobs.toml").write_text(tomli_w.dumps({"job": tables}))
    run = ["run", "jobs.toml", "--dask", client.scheduler.address, "--cluster", "cluster.toml"]
    # Being attached keeps the core alive after the run, so that it can be asked what it learned.
    with neartime.attach(client, "cluster.toml"):
        times = job_times(*run, "--runs", "runs.csv", "--record", "trace.jsonl")
        return times | {"learned": client.run_on_scheduler(learned_slowdowns)}


def time_idle_links(client, way, jobs):
    """The slowdown of one task at a time, by level."""
    addresses = prepare(client)
    name, node = jobs[0]["files"][0]
    rack, other = sorted(RACKS.values(), key=lambda nodes: node not in nodes)
    readers = {"local": node, "rack": min(set(rack) - {node}), "remote": other[0]}

    def seconds(reader):
        began = time.monotonic()
        file = (name, node, addresses[node])
        client.submit(read_and_work, *file, workers=[reader], pure=False).result()
        return time.monotonic() - began

    times = {level: min(seconds(reader) for _ in range(3)) for level, reader in readers.items()}
    return {level: times[level] / times["local"] for level in times}


def job_times(*arguments):
    command = [sys.executable, "-m", "neartime", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (summary,) = json.loads(done.stdout)["results"]
    (times,) = summary["classes"].values()
    return {key: times[key] for key in ("mean", "p50", "p99")}


def on_head(address, way):
    play = {"neartime": play_on_neartime, "idle": time_idle_links}.get(way, play_on_dask)
    with Client(address) as client:
        print(json.dumps(play(client, way, json.load(sys.stdin))))


# Outside.


def trial(bed, way, jobs):
    before = bed.bytes_across_racks()
    code = "import sys, benchmarks.across_hosts as it; it.on_head(*sys.argv[1:])"
    done = bed.run(
        HEAD, sys.executable, "-c", code, bed.address, way, stdin=None, input=json.dumps(jobs)
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout) | {"across": bed.bytes_across_racks() - before}
    print(way, result, flush=True)
    return result


def slowdowns_in_table(bed):
    seconds = {}
    for row in csv.DictReader((bed.folder / "runs.csv").read_text().splitlines()):
        seconds.setdefault(row["level"], []).append(float(row["end"]) - float(row["start"]))
    local = statistics.mean(seconds["local"])
    return {level: (statistics.mean(each) / local, len(each)) for level, each in seconds.items()}


def predict(bed, learned, guess):
    speeds = {"rack": 1 / learned["rack"], "remote": 1 / max(learned["rack"], learned["remote"])}
    cluster = bed.folder / "learned.toml"
    tables = {"racks": RACKS, "speed": speeds, "simulation": {"guess": guess}}
    cluster.write_text(tomli_w.dumps(tables))
    return job_times("simulate", "--trace", bed.folder / "trace.jsonl", "--cluster", cluster)


def our_trial(bed, jobs):
    ours = trial(bed, "neartime", jobs)
    replays = [predict(bed, ours["learned"], guess) for guess in (FIRST_GUESS, {})]
    return ours | {"slowdowns": slowdowns_in_table(bed), "replays": replays}


def errors(ratios):
    """The median, and the range."""
    off = [ratio - 1 for ratio in ratios]
    return f"{statistics.median(off):+.0%} ({min(off):+.0%} to {max(off):+.0%})"


def speed_row(level, runs, idle):
    runs = [run for run in runs if level in run["slowdowns"]]
    reals, counts = zip(*(run["slowdowns"][level] for run in runs), strict=True)
    learned = [run["learned"][level] for run in runs]
    return [
        level, statistics.median_low(counts), f"{idle:.2f}×", f"{statistics.median(reals):.2f}×",
        f"{statistics.median(learned):.2f}×", errors(each / idle for each in learned),
        errors(map(truediv, learned, reals)),
    ]  # fmt: skip


def prediction_row(key, runs):
    live = statistics.median(run[key] for run in runs)
    replays = (errors(run["replays"][n][key] / run[key] for run in runs) for n in range(2))
    return [key, f"{live:.2f}", *replays]


def measure(bed, workload, jobs, idle):
    """Its rows of the three tables."""
    results = {name: trial(bed, way, jobs) for way, name in WAYS.items()}
    runs = sorted((our_trial(bed, jobs) for _ in range(OUR_RUNS)), key=itemgetter("mean"))
    ours = results["`neartime run`"] = runs[OUR_RUNS // 2]
    hinted = min(results[WAYS[way]]["mean"] for way in ("strict", "loose"))
    case = f"a {workload} over slow links"
    compare("run", case, "Dask's best `workers=` hints", hinted / ours["mean"])
    futures, attached = (results[WAYS[way]]["mean"] for way in ("futures", "attached"))
    compare("attach", case, "plain Dask with futures", futures / attached)
    times = [
        [name, f"{each['mean']:.2f}", f"{each['p99']:.2f}",
         f"{each['mean'] / ours['mean']:.2f}×", f"{each['across'] / 1e6:.0f}"]
        for name, each in results.items()
    ]  # fmt: skip
    levels = sorted({level for run in runs for level in run["slowdowns"]} - {"local"})
    speeds = [speed_row(level, runs, idle[level]) for level in levels]
    predictions = [prediction_row(key, runs) for key in ("p50", "p99")]
    return [[[workload, *row] for row in rows] for rows in (times, speeds, predictions)]


def main():
    if why := obstacle():
        sys.exit(why)
    dice, tables = random.Random(SEED), ([], [], [])
    with tempfile.TemporaryDirectory() as folder, Bed(folder, RACKS, RACK_RATE, UPLINK_RATE) as bed:
        holders = lay_out(bed, dice)
        workloads = {name: draw_jobs(dice, holders, *shape) for name, shape in WORKLOADS.items()}
        idle = trial(bed, "idle", workloads["batch"])
        for workload, jobs in workloads.items():
            for rows, new in zip(tables, measure(bed, workload, jobs, idle), strict=True):
                rows += new
    times, speeds, predictions = tables
    (_, tasks, _), (burst_jobs, burst_tasks, _), (stream_jobs, stream_tasks, rate) = (
        WORKLOADS.values()
    )
    publish(
        __file__,
        "Across hosts",
        f"""Six one-thread Dask workers in two racks, each in a network namespace that sees only its
own data folder, with TLS on. A node's link carries {RACK_RATE / 1e6:g} MB/s, and all that leaves a
rack shares {UPLINK_RATE / 1e6:g} MB/s. The hosts share one machine's cores. This needs root.

{FILES} files of {FILE_BYTES / 1e6:g} MB each lie on one random node, and are read with Zipf
popularity of exponent 1. A task hashes one file and sleeps for {WORK_SECONDS} s. The batch is
one job of {tasks} tasks, and the burst {burst_jobs} jobs of {burst_tasks} at once. The stream is
{stream_jobs} jobs of {stream_tasks} tasks, {rate:g} a second at random.
Caches start cold. The row of `neartime run` is its median run of {OUR_RUNS}, and each other row is
one run. The later tables give the median over those {OUR_RUNS}, and the range.

In the first three Dask rows, a task that runs elsewhere reads from the holder over Dask's own
connections, and keeps no copy. With futures, each file is loaded into its holder's memory before
the clock starts, and Dask keeps the copies that it fetches. `neartime run` starts a shell for each
task and keeps copies on disk. The kernel counted the bytes, which include Dask's own messages.""",
        table(
            ["Arrivals", "Way", "Mean job, s", "p99, s", "To `neartime run`", "MB out of racks"],
            times,
        ),
        """## Learned speeds

How many times longer a task takes at each level. The cluster file gave no speeds. "In the run" is
from the runs table, so it includes links that were shared by several fetches. That is what the
scheduler sees, and should learn.""",
        table(
            [
                "Arrivals",
                "Level",
                "Tasks",
                "Idle link",
                "In the run",
                "Learned",
                "Off idle",
                "Off run",
            ],
            speeds,
        ),
        """## The simulator's prediction

`neartime simulate` replays what `--record` wrote, with the learned speeds in its cluster file.
Like the live scheduler, the simulated one starts from the default guess of them. In the last column
it knows them from the start. With so few jobs, p99 is the slowest one.""",
        table(
            ["Arrivals", "Job time", "Live, s", "Simulator's error", "Knowing the speeds"],
            predictions,
        ),
    )


if __name__ == "__main__":
    main()
