"""Several hosts on one machine: network namespaces joined by bridges, with a real Dask on TLS.

    node --rack_rate-- its rack's bridge --uplink_rate-- the core bridge ---- head

`head` runs the scheduler and the clients. Each node sees only its own folder under `data/`.
The namespaces have no names and no route out. They vanish with the process that made them.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from tests.support.places import ROOT
from tests.support.running import RUN

HEAD = "head"
_SWITCH = "switch"
_TOOLS = ("ip", "tc", "unshare", "nsenter", "setpriv", "openssl")
_SHAPE = "root tbf rate {bits}bit burst 128k latency 20ms"
_WAIT_FOR_WORKERS = """
import sys, distributed
with distributed.Client(sys.argv[1], timeout=120) as client:
    client.wait_for_workers(int(sys.argv[2]), timeout=120)
"""


@cache
def obstacle():
    """Why there can be no test bed on this machine; empty if there can."""
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        return f"the test bed needs Linux with {', '.join(missing)}"
    script = "ip link add b0 type bridge; ip link add v0 type veth; tc qdisc add dev v0 "
    command = ["unshare", "--net", "--mount", "sh", "-ec", script + _SHAPE.format(bits=8_000_000)]
    trial = subprocess.run(command, capture_output=True, text=True)
    if trial.returncode:
        return f"the test bed needs root, to make network namespaces: {trial.stderr.strip()}"
    return ""


class Bed:
    """A context manager. `racks` maps racks to their nodes, and rates are bytes per second."""

    def __init__(self, folder, racks, rack_rate=100e6, uplink_rate=20e6, threads=1):
        self.folder = Path(folder)
        self.racks = racks
        self.nodes = [node for nodes in racks.values() for node in nodes]
        self.ips = {host: f"10.77.0.{n}" for n, host in enumerate([HEAD, *self.nodes], 1)}
        self.address = f"tls://{self.ips[HEAD]}:8786"
        self.cluster_file = self.folder / "cluster.toml"
        self.workers = {}  # their processes, by node
        self.threads = threads
        self._rates = (rack_rate, uplink_rate)
        self._holders = {}  # the processes that keep the namespaces alive
        self._ports = {}  # on the switch, by host or rack
        self._stack = ExitStack()

    def __enter__(self):
        if why := obstacle():
            pytest.skip(why)
        with ExitStack() as self._stack:
            self._lay_out_files()
            self._wire()
            self.start_dask()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def data(self, node):
        return self.folder / "data" / node

    def run(self, host, *command, **options):
        """As `subprocess.run` on that host, in the bed's folder, capturing text."""
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL} | options
        return subprocess.run(self._on(host, command), **options)

    def start(self, host, *command, **options):
        """As `subprocess.Popen`. It is killed with the bed, or when the calling thread ends."""
        return self._own(subprocess.Popen(self._on(host, command), **options))

    def neartime_run(self, *arguments):
        """The command for `run` or `start` that runs work on the bed's cluster."""
        cluster = ("--dask", self.address, "--cluster", self.cluster_file)
        return (*RUN, *cluster, *arguments)

    def start_dask(self):
        self._start_daemon(HEAD, "scheduler", "--port", "8786")
        for node in self.nodes:
            self.start_worker(node)
        self.wait_for_workers(len(self.nodes))

    def start_worker(self, node):
        options = ("--name", node, "--nthreads", self.threads, "--no-nanny")
        self.workers[node] = self._start_daemon(node, "worker", self.address, *options)

    def wait_for_workers(self, count):
        done = self.run(HEAD, sys.executable, "-c", _WAIT_FOR_WORKERS, self.address, count)
        assert done.returncode == 0, f"{done.stderr}\nSee the logs in {self.folder}"

    def cut(self, name):
        """Silently drop all traffic of a node, of `HEAD`, or between a rack and the rest."""
        self._configure(_SWITCH, f"ip link set dev {self._ports[name][0]} nomaster")

    def mend(self, name):
        self._configure(_SWITCH, "ip link set dev {} master {}".format(*self._ports[name]))

    def bytes_across_racks(self):
        """All that has left any rack so far, as the kernel counted it."""
        counters = Path(f"/proc/{self._holders[_SWITCH].pid}/net/dev").read_text().splitlines()
        received = {row[0]: int(row[1]) for row in map(str.split, counters[2:])}
        return sum(received[f"{self._ports[rack][0]}:"] for rack in self.racks)

    def _lay_out_files(self):
        for node in self.nodes:
            self.data(node).mkdir(parents=True, exist_ok=True)
        racks = "".join(f'"{rack}" = {list(nodes)}\n' for rack, nodes in self.racks.items())
        self.cluster_file.write_text(f'[racks]\n{racks}\n[nodes]\ndata = "data/{{node}}"\n')
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
        files = "-days 2 -subj /CN=dask -keyout key.pem -out cert.pem"
        command = f"{request} {files}".split()
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        tls = "DASK_DISTRIBUTED__COMM__TLS__"
        self._settings = {
            "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": True,
            "DASK_TEMPORARY_DIRECTORY": self.folder,
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
            f"{tls}CA_FILE": self.folder / "cert.pem",
        }
        for role in ("SCHEDULER", "WORKER", "CLIENT"):
            self._settings[f"{tls}{role}__CERT"] = self.folder / "cert.pem"
            self._settings[f"{tls}{role}__KEY"] = self.folder / "key.pem"

    def _wire(self):
        rack_rate, uplink_rate = self._rates
        self._make_namespace(_SWITCH)
        self._configure(_SWITCH, "ip link add name core up type bridge")
        self._add_host(HEAD, "core", None)
        for number, (rack, nodes) in enumerate(self.racks.items()):
            bridge, up, down = f"rack{number}", f"up{number}", f"down{number}"
            self._ports[rack] = (down, "core")
            self._configure(
                _SWITCH,
                f"ip link add name {bridge} up type bridge",
                f"ip link add name {up} up master {bridge} type veth peer name {down}",
                f"ip link set dev {down} up master core",
                *_shaped(up, uplink_rate),
                *_shaped(down, uplink_rate),
            )
            for node in nodes:
                self._add_host(node, bridge, rack_rate)

    def _add_host(self, host, bridge, rate):
        pid, port = self._make_namespace(host), f"port{len(self._ports)}"
        self._ports[host] = (port, bridge)
        link = f"ip link add name {port} up master {bridge} type veth peer name eth0 netns {pid}"
        self._configure(_SWITCH, link, *_shaped(port, rate))
        address = f"ip address add {self.ips[host]}/24 dev eth0"
        self._configure(host, "ip link set lo up", address, "ip link set eth0 up")
        self._configure(host, *_shaped("eth0", rate))
        if host == HEAD:
            self._configure(host, "mount -t tmpfs none data")
        else:
            self._configure(
                host, "mkdir -p own", f"mount --bind data/{host} own", "mount -t tmpfs none data",
                f"mkdir data/{host}", f"mount --move own data/{host}",
            )  # fmt: skip

    def _make_namespace(self, host):
        # `cat` ends when our end of its input closes, however we die.
        command = ["unshare", "--net", "--mount", "cat"]
        holder = self._holders[host] = self._own(subprocess.Popen(command, stdin=subprocess.PIPE))
        while Path(f"/proc/{holder.pid}/comm").read_text() != "cat\n":
            assert holder.poll() is None, "no namespace could be made"
            time.sleep(0.002)
        return holder.pid

    def _configure(self, host, *lines):
        done = self.run(host, "sh", "-ec", "\n".join(lines))
        assert done.returncode == 0, done.stderr

    def _start_daemon(self, host, *arguments):
        local = ("--host", self.ips[host], "--protocol", "tls", "--no-dashboard")
        with (self.folder / f"{host}.log").open("ab") as log:
            command = (sys.executable, "-m", "dask", *arguments, *local)
            return self.start(host, *command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _on(self, host, command):
        enter = ("nsenter", "--target", self._holders[host].pid, "--net", "--mount")
        settings = (f"{name}={value}" for name, value in self._settings.items())
        mortal = ("setpriv", "--pdeathsig", "KILL")
        return list(map(str, (*enter, "env", "-C", self.folder, *settings, *mortal, *command)))

    def _own(self, process):
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


def _shaped(device, rate):
    return [f"tc qdisc add dev {device} {_SHAPE.format(bits=int(rate * 8))}"] if rate else []
