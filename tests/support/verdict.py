"""The one checker of a run under faults. It sees the runs table, the outputs and the system."""

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import psutil

MARK = "NEARTIME_FAULT_ROUND"  # in the environment of every task


@dataclass
class Damage:
    """What the injected faults entitle a run to, and nothing else may go wrong."""

    inputs: dict  # the content of each by name, in order; None once it is deleted
    killed: Counter = field(default_factory=Counter)  # attempts by task: so many fail
    struck_nodes: set = field(default_factory=set)
    running_when_struck: Counter = field(default_factory=Counter)  # attempts by task
    spoilt: Counter = field(default_factory=Counter)  # by task: at least so many attempts fail
    disk_was_full: bool = False
    doomed: dict = field(default_factory=dict)  # by task, words that its cause must have
    finished_before: set = field(default_factory=set)  # by an earlier run that was killed


def violations(damage, code, failures, rows, stdout, outputs):
    """What is wrong with a run of the job in `injections`, as sentences."""
    return [
        *_wrong_ends(damage, code, failures),
        *_wrong_rows(damage, rows),
        *_wrong_outputs(damage, stdout, outputs),
    ]


def survivors(folder):
    """The live processes of the tasks of the round that was played in this folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder):
                found.append(process)
    return found


def _wrong_ends(damage, code, failures):
    causes = {(failure["stage"], failure["task"]): failure["cause"] for failure in failures}
    if code != bool(damage.doomed):
        yield f"it exited {code}"
    for task in causes.keys() | damage.doomed.keys():
        if task not in damage.doomed or damage.doomed[task] not in causes.get(task, ""):
            yield f"{task} ended with {causes.get(task, 'no failure')!r}"


def _wrong_rows(damage, rows):
    by_task = defaultdict(list)
    for row in sorted(rows, key=lambda row: float(row["end"])):
        by_task[row["stage"], int(row["task"])].append(row)
    spared = [index for index in range(len(damage.inputs)) if ("copy", index) not in damage.doomed]
    due = {(stage, index) for stage in ("copy", "digest") for index in spared}
    due |= set() if damage.doomed else {("gather", 0)}

    for task in due | by_task.keys():
        own = by_task[task]
        outcomes = Counter(row["outcome"] for row in own)
        successes = [row["worker"] for row in own if row["outcome"] == "done"]
        if bool(successes) != (task in due) and task not in damage.finished_before:
            yield f"{task} succeeded {len(successes)} times"
        if not damage.struck_nodes.issuperset(successes[:-1]):
            yield f"{task} ran again, though its output on {successes[:-1]} was never lost"
        if any(float(a["end"]) > float(b["start"]) + 1e-5 for a, b in pairwise(own)):
            yield f"{task} had two slots at once"
        fewest = damage.killed[task] + damage.spoilt[task]
        is_open_ended = damage.disk_was_full or damage.spoilt[task]
        if outcomes["failed"] < fewest or (outcomes["failed"] > fewest and not is_open_ended):
            yield f"{task} failed {outcomes['failed']} times, not {fewest}"
        lost, running = outcomes["lost"], damage.running_when_struck[task]
        if lost < running or (lost and not damage.struck_nodes):
            yield f"{task} was lost {lost} times, and was running at {running} faults"
        # Inputs have a second holder, so only a later stage can be lost for want of a file.
        lost_on = {row["worker"] for row in own if row["outcome"] == "lost"}
        if task[0] == "copy" and not lost_on <= damage.struck_nodes:
            yield f"{task} was lost on {lost_on}, which came to no harm"
        if outcomes["cancelled"]:
            yield f"{task} was cancelled"


def _wrong_outputs(damage, stdout, outputs):
    names = [
        name for index, name in enumerate(damage.inputs) if ("copy", index) not in damage.doomed
    ]
    expected = {name: b"begun\n" + damage.inputs[name] for name in names}
    for name in expected.keys() | outputs.keys():
        if outputs.get(name) != expected.get(name):
            yield f"the output {name} is {'wrong' if name in outputs else 'missing'}"
    digests = "".join(f"{hashlib.sha256(expected[name]).hexdigest()}\n" for name in names)
    if stdout.decode() != digests * (1 if damage.doomed else 2):
        yield "what the tasks printed is wrong"
