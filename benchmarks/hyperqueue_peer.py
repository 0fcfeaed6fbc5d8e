"""HyperQueue, through its Python package, where it is installed."""

import importlib.util
import shutil
import subprocess
import sys
import textwrap

# Its server listens on every interface, so it gets a network that has only loopback.
_ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_CLUSTER = """
import os, sys, tempfile, time
from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
with tempfile.TemporaryDirectory() as folder, LocalCluster(folder, WorkerConfig()) as cluster:
    client = cluster.client()
    # Its own wait looks once a second, so tasks tell of their end through a pipe.
    ends = os.path.join(folder, "ends")
    os.mkfifo(ends)
    reader = open(os.open(ends, os.O_RDWR), "rb")
"""


def can_run():
    if not (importlib.util.find_spec("hyperqueue") and shutil.which("unshare")):
        return False
    return subprocess.run([*_ISOLATED, "true"]).returncode == 0


def command(script):
    """Runs the script with a `client` of a new cluster, and a `reader` of the pipe `ends`."""
    return [*_ISOLATED, sys.executable, "-c", _CLUSTER + textwrap.indent(script, "    ")]
