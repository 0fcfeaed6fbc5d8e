"""Kill a service at random moments under a stream of submissions, and check its promises."""

import json
import threading
import time
from collections import Counter
from itertools import count
from random import Random
from typing import NamedTuple

import neartime
from tests.support.service import Served

CLIENTS = 3
# Each run of a task leaves a line, so that a success which ran again can be seen.
_NOTE_RUN = 'echo "$KEY {index}" >> runs; echo "$KEY {index}"; sleep "$NAP"'


class Verdict(NamedTuple):
    acknowledged: int
    interrupted: int  # jobs that a kill left unfinished
    faults: list[str]


class _Stream:
    def __init__(self, served, seed):
        self.served = served
        self.random = Random(seed)
        self.is_over = threading.Event()
        self.jobs = {}  # by key, as acknowledged
        self.cancelled = set()
        self.ends = {}  # by id, the first that a client heard of
        self.runs_at_end = {}

    def submit_all(self, name):
        client = neartime.connect(state=self.served.state)
        for number in count():
            if self.is_over.wait(self.random.uniform(0, 0.1)):
                return
            key = f"{name}-{number}"
            table = {
                "shell": _NOTE_RUN,
                "count": self.random.randint(1, 3),
                "env": {"KEY": key, "NAP": self.random.choice(["0", "0", "0.2"])},
            }
            job = self.jobs[key] = _insist(
                client.submit, folder=self.served.folder, key=key, **table
            )
            if self.random.random() < 0.1:
                self.cancelled.add(job.id)
                _insist(client.cancel, job)
            for seen in _insist(client.jobs, 30):
                if seen.ended is not None:
                    self.ends.setdefault(seen.id, seen)
            self.note_runs()

    def note_runs(self):
        """For the jobs heard to have succeeded, how long the file of runs was by then."""
        new = [id for id, job in list(self.ends.items()) if id not in self.runs_at_end]
        size = (self.served.folder / "runs").stat().st_size
        for id in new:
            self.runs_at_end.setdefault(id, size)


def _insist(request, *arguments, **options):
    while True:
        try:
            return request(*arguments, **options)
        except ConnectionError:
            time.sleep(0.05)


def kill_under_load(folder, kills, seed):
    (folder / "runs").touch()
    with Served(folder, "--slots", "8") as served:
        stream = _Stream(served, seed)
        clients = [
            threading.Thread(target=stream.submit_all, args=[f"c{n}"], daemon=True)
            for n in range(CLIENTS)
        ]
        for client in clients:
            client.start()
        moments = Random(seed)
        for number in range(kills):
            time.sleep(moments.uniform(0, 1))
            served.kill()
            # Some kills land while it is still starting.
            if number + 1 < kills and moments.random() < 0.15:
                served.launch()
            else:
                served.start()
        stream.is_over.set()
        for client in clients:
            client.join()
        faults = list(_faults(served, stream))
    events = [json.loads(line) for line in served.log.read_text().splitlines() if line[:1] == "{"]
    ends = Counter(event["job"] for event in events if event["event"] == "job ended")
    faults += [f"job {id} was logged as ending {n} times" for id, n in ends.items() if n > 1]
    resumed = {event["job"] for event in events if event["event"] == "job resumed"}
    return Verdict(len(stream.jobs), len(resumed), faults)


def _faults(served, stream):
    stored = {job.id for job in served.client.jobs(None)}
    acknowledged = {job.id: key for key, job in stream.jobs.items()}
    if len(acknowledged) != len(stream.jobs):
        yield "two submissions were given one id"
    yield from (f"job {id} was lost" for id in acknowledged.keys() - stored)
    yield from (f"job {id} is a second job of one key" for id in stored - acknowledged.keys())
    ended = {id: served.client.wait(id, 120) for id in acknowledged.keys() & stored}
    runs = (served.folder / "runs").read_text()
    for id, job in ended.items():
        key = acknowledged[id]
        if stream.ends.get(id, job) != job:
            yield f"job {id} ended as {stream.ends[id]}, and again as {job}"
        if job.state != "done" and not (job.state == "cancelled" and id in stream.cancelled):
            yield f"job {id} ended as {job}"
        expected = "".join(f"{key} {index}\n" for index in range(job.size)).encode()
        if job.state == "done" and served.client.output(job) != expected:
            yield f"job {id} has the wrong output"
        if job.state == "done" and f"{key} " in runs[stream.runs_at_end.get(id, len(runs)) :]:
            yield f"job {id} ran again after it had succeeded"
