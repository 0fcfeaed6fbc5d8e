"""A real `dask scheduler` and `dask worker`s on loopback, started as their users start them."""

import json
import os
import subprocess
import sys

from tests.support.running import until

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class DaskCluster:
    def __init__(self, folder, env=None):
        self.folder = folder
        self.env = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(folder), **(env or {})}
        self.workers = {}
        self._processes = []
        self._file = folder / "scheduler.json"

    def __enter__(self):
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", self._file)
        until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]
        return self

    def __exit__(self, *error):
        for process in self._processes:
            process.kill()
            process.wait()

    def restart(self):
        """A new scheduler with no workers."""
        self.__exit__()
        self._file.unlink(missing_ok=True)
        self.__enter__()

    def add_workers(self, *names, threads=1, env=None):
        """Returns when the scheduler has them."""
        for name in names:
            options = ("--name", name, "--nthreads", str(threads), "--no-nanny")
            self.workers[name] = self._start("worker", self.address, *options, env=env, log=name)
        for name in names:
            until(lambda name=name: "Registered to" in self.log(name))

    def log(self, name="scheduler"):
        return (self.folder / f"{name}.log").read_text()

    def _start(self, *arguments, env=None, log="scheduler"):
        with (self.folder / f"{log}.log").open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
                cwd=self.folder, env=self.env | (env or {}), stdout=file, stderr=file,
            )  # fmt: skip
        self._processes.append(process)
        return process
