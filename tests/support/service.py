"""A real `neartime serve` on loopback, which can be stopped, killed and started again."""

import os
import signal
import subprocess

import neartime
from neartime.store.folder import StateFolder
from tests.support.cli import NEARTIME


def clean_environment(**variables):
    """Without whatever would lead a client to the developer's own service."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("NEARTIME_")}
    return own | variables


class Served:
    def __init__(self, folder, *arguments):
        self.folder = folder
        self.state = folder / "state"
        self.log = folder / "service.log"
        self.arguments = arguments
        self.client = neartime.connect(state=self.state)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.client.close()
        self.stop()

    def launch(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*NEARTIME, "serve", "--state", self.state, "--port", "0", *self.arguments],
                cwd=self.folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log,
                text=True, env=clean_environment(),
            )  # fmt: skip

    def start(self):
        self.launch()
        first, second = self.process.stdout.readline(), self.process.stdout.readline()
        assert second, self.log.read_text()
        self.url, self.link = first.split()[-1], second.split()[-1]
        self.token = StateFolder(self.state).token.read_text().strip()
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self.process.stdout.close()
        return self.process.wait()

    def kill(self):
        self.stop(signal.SIGKILL)

    def submit(self, *command, **table):
        return self.client.submit(command or None, folder=self.folder, **table)

    def begin(self, *arguments, env=None, **options):
        """Start a client command in the folder."""
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(
            [*NEARTIME, *map(str, arguments)], cwd=self.folder, text=True,
            env=clean_environment(**{"NEARTIME_STATE": str(self.state), **(env or {})}),
            **streams | options,
        )  # fmt: skip

    def run(self, *arguments, **options):
        with self.begin(*arguments, **options) as process:
            stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
