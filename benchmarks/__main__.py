"""Runs every benchmark, one at a time. Arguments, such as `--publish`, are passed to each."""

import subprocess
import sys
import time

SIMULATED = [
    "three_classes", "overload", "traces", "published_claims", "locality", "random_clusters",
]  # fmt: skip
TIMED = [
    "tiny_tasks", "simulator", "node", "attach", "across_hosts", "urgent", "service", "planning",
    "reports", "readers", "faults", "service_kills",
]  # fmt: skip


def start(name):
    return subprocess.Popen([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]])


def run(name):
    began = time.monotonic()
    code = start(name).wait()
    print(f"{name} took {time.monotonic() - began:.0f} s", flush=True)
    return code


# Neither the soak nor a simulation measures real time, so they can share the machine.
soak = start("soak")
codes = {name: run(name) for name in SIMULATED} | {"soak": soak.wait()}
codes |= {name: run(name) for name in TIMED}
if failed := [name for name, code in codes.items() if code]:
    sys.exit(f"These did not finish: {', '.join(failed)}")
