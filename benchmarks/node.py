"""The message node, beside the least Python program that gives the same kind of answer."""

import json
import random
import subprocess
import sys
import time

from benchmarks.pages import compare, publish, table

SIZES = ((6, 10), (2_000, 100_000))  # workers, jobs
RACK_SIZE = 20
ROUNDS = 3
SCRIPT = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    body = message["body"]
    if body["type"] == "init":
        holders, loads = body["data_map"], dict.fromkeys(body["workers"], 0)
        reply = {"type": "init_ok"}
    else:
        worker = min(holders[body["job"]["inputs"][0]], key=loads.get)
        loads[worker] += 1
        reply = {"type": "job_assigned", "worker": worker, "reason": "It holds the data"}
    reply["in_reply_to"] = body["msg_id"]
    print(json.dumps({"src": message["dest"], "dest": message["src"], "body": reply}), flush=True)
"""
RUNNERS = {
    "`neartime node`": [sys.executable, "-m", "neartime", "node"],
    "A minimal script": [sys.executable, "-c", SCRIPT],
}


def messages(workers, jobs):
    dice = random.Random(0)
    names = [f"node-{number}" for number in range(workers)]
    racks = {f"rack{n}": names[n : n + RACK_SIZE] for n in range(0, workers, RACK_SIZE)}
    files = {f"file{number}": dice.sample(names, 3) for number in range(10 * workers)}
    bodies = [{"type": "init", "workers": names, "topology": racks, "data_map": files}]
    for number, file in enumerate(dice.choices(list(files), k=jobs)):
        bodies.append({"type": "submit_job", "job": {"id": f"j{number}", "inputs": [file]}})
    return "".join(
        json.dumps({"src": "client", "dest": "scheduler", "body": body | {"msg_id": number}}) + "\n"
        for number, body in enumerate(bodies)
    )


def seconds(argv, text, jobs):
    began = time.perf_counter()
    done = subprocess.run(argv, input=text, capture_output=True, text=True, check=True)
    taken = time.perf_counter() - began
    assert done.stdout.count('"job_assigned"') == jobs
    return taken


def row(workers, jobs):
    text = messages(workers, jobs)
    rounds = [[seconds(argv, text, jobs) for argv in RUNNERS.values()] for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    ratio = compare("node", f"{jobs:,} jobs", "a minimal script", theirs / ours)
    return f"{workers:,}", f"{jobs:,}", f"{ours:.3f} s", f"{theirs:.3f} s", f"{ratio:.2f}×"


if __name__ == "__main__":
    publish(
        __file__,
        "The message node",
        "One `init`, and then jobs that each read a file of three replicas, from starting Python to"
        f" the last reply. The best of {ROUNDS} runs counts. The script takes the least loaded"
        " holder. It checks nothing, knows no racks or reported loads, and reads only one-line"
        " messages.",
        table(["Workers", "Jobs", *RUNNERS, "Script ÷ Neartime"], [row(*size) for size in SIZES]),
    )
