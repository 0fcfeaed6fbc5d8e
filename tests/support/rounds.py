"""One `neartime run` of a three-stage job, with the handles to do it harm at a chosen moment.

Tasks wait halfway for a token from a pipe, so the harm meets a known set of running tasks however
loaded the machine is.
"""

import json
import os
import signal
import subprocess
import time
from collections import Counter, namedtuple
from contextlib import suppress

import psutil

from tests.support.running import RUN, is_gone, read_files, runs_table, until, write_files
from tests.support.verdict import MARK, Damage, survivors, violations

NODES = ("n1", "n2", "n3")
SLOTS = 2
ALL_SLOTS = len(NODES) * SLOTS
Waiter = namedtuple("Waiter", "pid task node")

_JOBS = """
[[job]]
name = "job"
retries = 1000
env = {{ {mark} = "{folder}" }}
[[job.stage]]
name = "copy"
each = "in/*"
outputs = {{ out = "out/{{/}}" }}
shell = "echo begun > {{out}}; . ./wait.sh copy; cat {{}} >> {{out}}"
[[job.stage]]
name = "digest"
each = "@copy"
shell = ". ./wait.sh digest; shasum=$(sha256sum < {{}}); echo ${{shasum%% *}}"
[[job.stage]]
name = "gather"
after = ["digest"]
command = ["cat", "{{inputs}}"]
"""
_WAIT = """
{prelude}
echo waits $$ $1 $NEARTIME_TASK $NEARTIME_NODE >> events
read -r -n 1 < tokens
echo passed $$ >> events
"""


class Round:
    """A context manager. Each input is on two of the holders, and `prelude` begins each task."""

    def __init__(self, folder, random, tasks, holders=NODES, size=200, prelude="", data=None):
        self.folder = folder
        self.random = random
        self.data = data or folder / "data"
        self.injected = Counter()  # by kind
        self.seconds = {}  # by what was timed, each time
        self.process = None
        self._tokens_given = 0
        names = [f"{index:04}" for index in range(tasks)]
        self.damage = Damage({name: name.encode() + random.randbytes(size) for name in names})
        for name, content in self.damage.inputs.items():
            chosen = random.sample(holders, min(2, len(holders)))
            write_files(self.data, {f"{node}/in/{name}": content for node in chosen})
        jobs = _JOBS.format(mark=MARK, folder=folder)
        write_files(folder, {"jobs.toml": jobs, "wait.sh": _WAIT.format(prelude=prelude)})
        write_files(folder, {"events": ""})
        (folder / "tmp").mkdir()
        os.mkfifo(folder / "tokens")
        self._tokens = os.open(folder / "tokens", os.O_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        for process in survivors(self.folder):
            with suppress(psutil.Error):
                process.kill()
        os.close(self._tokens)

    def start(self, *options, popen=subprocess.Popen, wrapper=()):
        folder = self.folder
        results = ("--json", "--runs", folder / "runs.csv", "--stdout", folder / "printed")
        command = ["env", f"TMPDIR={folder}/tmp", *wrapper, *RUN, folder / "jobs.toml"]
        with (folder / "json").open("w") as out, (folder / "told").open("w") as told:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": told}
            self.process = popen([*command, *results, *options], **streams)

    @property
    def told(self):
        return (self.folder / "told").read_text()

    def until(self, condition):
        def is_met():
            has_ended = self.process.poll() is not None
            value = condition()
            assert value or not has_ended, f"the run ended too soon:\n{self.told}"
            return value

        return until(is_met)

    def events(self):
        lines = (self.folder / "events").read_text().split("\n")[:-1]
        return [line.split() for line in lines]

    def waiters(self):
        """The tasks that wait for a token, once every token has been taken."""
        events = self.events()
        passed = {event[1] for event in events if event[0] == "passed"}
        if len(passed) < self._tokens_given:
            return []
        waits = (event[1:] for event in events if event[0] == "waits" and event[1] not in passed)
        return [
            Waiter(int(pid), (stage, int(index)), node)
            for pid, stage, index, node in waits
            if not is_gone(int(pid))
        ]

    def advance(self, tasks, slots=ALL_SLOTS):
        """Let so many tasks end. Returns those that then wait, when every slot has one."""
        self.let_pass(tasks)
        return self.until(lambda: len(waiters := self.waiters()) >= slots and waiters)

    def let_pass(self, tasks):
        self._tokens_given += os.write(self._tokens, b"." * tasks)

    def time(self, what, condition):
        began = time.monotonic()
        until(condition)
        self.seconds.setdefault(what, []).append(time.monotonic() - began)

    def end_run(self, number, what):
        """Signal it, and wait for its tasks to go. What it delivered need not be made again."""
        tasks = survivors(self.folder)
        self.process.send_signal(number)
        self.time(what, lambda: all(is_gone(task.pid) for task in tasks))
        assert self.process.wait() == (-number if number == signal.SIGKILL else 130), self.told
        self.check_leftovers()

    def check_leftovers(self):
        until(lambda: not survivors(self.folder) and not any((self.folder / "tmp").iterdir()))
        outputs = read_files(self.folder / "out")
        for name, content in outputs.items():
            assert content == b"begun\n" + self.damage.inputs[name], f"{name} is not whole"
        self.damage.finished_before = {("copy", int(name)) for name in outputs}

    def evidence(self):
        """Let the run finish, and return what the checker judges."""
        self.let_pass(20 * len(self.damage.inputs))
        code = self.process.wait(300)
        assert code in (0, 1), self.told
        assert "Traceback" not in self.told, self.told
        failures = json.loads((self.folder / "json").read_text())["failures"]
        rows = runs_table(self.folder / "runs.csv")
        printed = (self.folder / "printed").read_bytes()
        return code, failures, rows, printed, read_files(self.folder / "out")

    def judge(self):
        found = violations(self.damage, *self.evidence())
        assert not found, "\n".join([*found, self.told])
        self.check_leftovers()
        return self
