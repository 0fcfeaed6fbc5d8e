"""Faults on real processes. Each function plays one round, has it judged, and returns it."""

import os
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from neartime.jobs.ledger import MAX_LOSSES
from tests.support.rounds import ALL_SLOTS, NODES, SLOTS, Round
from tests.support.running import find, is_gone, is_stopped, runs_table, until, write_files
from tests.support.testbed import HEAD
from tests.support.verdict import MARK, survivors

RACKS = {"r1": NODES[:2], "r2": NODES[2:]}
_CLUSTER = "[racks]\n" + "".join(f"{rack} = {list(nodes)}\n" for rack, nodes in RACKS.items())
_CLUSTER += f'[nodes]\nslots = {SLOTS}\ndata = "data/{{node}}"\n'
REHEARSAL = _CLUSTER + "rehearsal = true\n"
# n3 holds every input and runs nothing, so each is fetched, in twenty pieces.
_SLOW_FETCHES = REHEARSAL + '[node.n3]\nin_service = false\n[bandwidth]\nremote = "500KB/s"\n'
_SLOW_BYTES = 200_000
# It ignores polite signals, and so does its child in another session.
_STUBBORN = "[ -e lenient ] || { trap '' TERM HUP INT; setsid sleep 600 > /dev/null 2>&1 & }"
_URGENT = """
[[job]]
name = "urgent"
target = "1h"
at = "2s"
count = 2
env = {{ {mark} = "{folder}" }}
shell = "trap '' TERM HUP INT; sleep 600"
"""


def cluster_options(round, text, dask=None):
    write_files(round.folder, {"cluster.toml": text})
    return ("--cluster", round.folder / "cluster.toml", *(("--dask", dask.address) if dask else ()))


def _node_folders(dask):
    return find(dask.folder, "dask-scratch-space*/worker-*/neartime-*")


def _strike(round, node, waiters):
    victims = [waiter for waiter in waiters if waiter.node == node]
    round.damage.struck_nodes.add(node)
    round.damage.running_when_struck.update(victim.task for victim in victims)
    return victims


def _times_left(round):
    return round.told.count("left the cluster or fell silent")


def _replace(dask, node):
    dask.workers[node].wait()
    dask.add_workers(node, threads=SLOTS)


def kill_tasks(folder, random, count):
    with Round(folder, random, tasks=count + 10) as round:
        round.start(*cluster_options(round, REHEARSAL))
        for _ in range(count):
            victim = random.choice(round.advance(random.randrange(3)))
            os.kill(victim.pid, random.choice([signal.SIGKILL, signal.SIGTERM]))
            until(partial(is_gone, victim.pid))
            round.damage.killed[victim.task] += 1
            round.injected["Kill a task"] += 1
        return round.judge()


def kill_workers(folder, random, dask, count=3, tasks=50):
    """Each is replaced under its old name, at once or when the run has gone on without it."""
    with Round(folder, random, tasks) as round:
        round.start(*cluster_options(round, _CLUSTER, dask))
        for _ in range(count):
            node = random.choice(NODES)
            victims = _strike(
                round, node, round.advance(random.randrange(2 * tasks // (count + 1)))
            )
            dask.workers[node].kill()
            round.time("A killed worker's tasks are gone", partial(_are_gone, victims))
            round.let_pass(random.choice([0, 5]))
            _replace(dask, node)
            round.injected["Kill and replace a worker"] += 1
        round.judge()
        until(lambda: not _node_folders(dask))
        return round


def _are_gone(waiters):
    return all(is_gone(waiter.pid) for waiter in waiters)


def _silence(round, node, begin, end, kind):
    victims = _strike(round, node, round.advance(round.random.randrange(5, 12)))
    before = _times_left(round)
    begin()
    try:
        round.time("A silent worker is noticed", lambda: _times_left(round) > before)
    finally:
        end()
    until(partial(_are_gone, victims))
    round.injected[kind] += 1


def freeze_workers(folder, random, dask, count):
    """Each is thawed once it has been noticed, and must then take work again."""
    with Round(folder, random, tasks=10 + 6 * count) as round:
        round.start(*cluster_options(round, _CLUSTER, dask))
        for _ in range(count):
            node = random.choice(NODES)
            send = dask.workers[node].send_signal
            freeze, thaw = partial(send, signal.SIGSTOP), partial(send, signal.SIGCONT)
            _silence(round, node, freeze, thaw, "Freeze a worker")
        round.advance(0)
        round.judge()
        until(lambda: not _node_folders(dask))
        return round


def cut_links(folder, random, bed, count):
    """A node's link or a rack's, on the test bed. It is mended once it has been noticed."""
    with Round(folder, random, tasks=10 + 6 * count, data=bed.folder / "data") as round:
        options = ("--dask", bed.address, "--cluster", bed.cluster_file)
        round.start(*options, popen=lambda command, **streams: bed.start(HEAD, *command, **streams))
        for _ in range(count):
            link = random.choice([*NODES, "r2"])
            node = RACKS.get(link, [link])[0]
            _silence(round, node, partial(bed.cut, link), partial(bed.mend, link), "Cut a link")
        round.advance(0)
        return round.judge()


def poison_workers(folder, random, dask):
    """One task kills every worker that it meets. It alone must fail."""
    poison = '[ "$1 $NEARTIME_TASK" = "copy 0" ] && echo kills $PPID >> events && kill -9 $PPID'
    with Round(folder, random, tasks=6, prelude=f"{poison} && exec sleep 600") as round:
        round.damage.doomed["copy", 0] = f"it was lost {MAX_LOSSES} times"
        round.damage.struck_nodes.update(NODES)
        round.start(*cluster_options(round, _CLUSTER, dask))
        round.let_pass(100)
        while round.injected.total() < MAX_LOSSES:
            dead = until(lambda: [n for n in NODES if dask.workers[n].poll() is not None])
            _replace(dask, dead[0])
            round.injected["A task kills its worker"] += 1
        return round.judge()


def lose_the_holder(folder, random, dask):
    """The only holder of every input dies, and is not replaced until the run has ended."""
    with Round(folder, random, tasks=4, holders=["n3"]) as round:
        text = (folder / "jobs.toml").read_text()
        write_files(folder, {"jobs.toml": text.replace("retries", 'max_level = "local"\nretries')})
        round.start(*cluster_options(round, _CLUSTER, dask))
        _strike(round, "n3", round.advance(0, slots=SLOTS))
        names = enumerate(round.damage.inputs)
        round.damage.doomed = {("copy", index): f"in/{name}'" for index, name in names}
        dask.workers["n3"].kill()
        round.time("A run fails for a holder that left", lambda: round.process.poll() is not None)
        _replace(dask, "n3")
        round.injected["Kill the only holder of an input"] += 1
        return round.judge()


def signal_runs(folder, random, numbers, dask=None):
    """With stubborn tasks running and paused. Each next run takes up what is left."""
    with Round(folder, random, tasks=10 + 2 * len(numbers), prelude=_STUBBORN) as round:
        options = cluster_options(round, _CLUSTER if dask else REHEARSAL, dask)
        jobs = (folder / "jobs.toml").read_text()
        write_files(folder, {"jobs.toml": jobs + _URGENT.format(mark=MARK, folder=folder)})
        for number in numbers:
            round.start(*options)
            round.advance(random.randrange(3), slots=ALL_SLOTS - 2)
            round.until(partial(_has_paused_tasks, folder))
            name = f"{number.name} to the client" + (" of a Dask cluster" if dask else "")
            round.end_run(number, f"Every task's process is gone after {name}")
            until(lambda: not dask or not _node_folders(dask))
            round.injected[name] += 1
        write_files(folder, {"jobs.toml": jobs, "lenient": ""})
        round.start(*options)
        return round.judge()


def _has_paused_tasks(folder):
    with suppress(psutil.Error):
        return any(is_stopped(process.pid) for process in survivors(folder))
    return False


def kill_scheduler(folder, random, dask):
    """The run fails with a row for every running task, and the next one finishes the job."""
    with Round(folder, random, tasks=12) as round:
        round.start(*cluster_options(round, _CLUSTER, dask))
        waiters = round.advance(random.randrange(1, 8))
        dask.scheduler.kill()
        round.time("Tasks are gone with their scheduler", partial(_are_gone, waiters))
        assert round.process.wait() == 1
        assert "the connection to the Dask scheduler was lost" in (folder / "json").read_text()
        rows = runs_table(folder / "runs.csv")
        cut_short = {(r["stage"], int(r["task"])) for r in rows if r["outcome"] == "cancelled"}
        assert cut_short >= {waiter.task for waiter in waiters}
        round.check_leftovers()
        until(lambda: not _node_folders(dask))
        round.injected["Kill the scheduler"] += 1
        dask.restart()
        dask.add_workers(*NODES, threads=SLOTS)
        round.start(*cluster_options(round, _CLUSTER, dask))
        return round.judge()


def _catch_a_transfer(round, tmp, spared):
    """Stop the run while it fetches an input. Returns the input's name and its partial copy."""

    def under_way():
        for path in find(tmp, "neartime-*/*/*worker-*/neartime-*/cache/*"):
            with suppress(OSError):
                content = path.read_bytes()
                name = content[:4].decode(errors="replace")
                if len(content) < _SLOW_BYTES / 2 and name in round.damage.inputs.keys() - spared:
                    return name, path
        return None

    def caught():
        round.let_pass(len(round.waiters()))
        with suppress(OSError):  # folders come and go
            if not under_way():
                return None
        round.process.send_signal(signal.SIGSTOP)
        until(partial(is_stopped, round.process.pid))
        return under_way() or round.process.send_signal(signal.SIGCONT)

    return round.until(caught)


def spoil_inputs(folder, random, changes, deletions):
    """A changed input is fetched again by a retry, and a deleted one fails its task by name."""
    with Round(folder, random, 2 * (changes + deletions) + 4, ["n3"], _SLOW_BYTES) as round:
        _retry_twice(folder)
        round.start(*cluster_options(round, _SLOW_FETCHES))
        damage, spoilt = round.damage, set()
        for is_deleted in random.sample(
            [False] * changes + [True] * deletions, changes + deletions
        ):
            name, _ = _catch_a_transfer(round, folder / "tmp", spoilt)
            path, task = folder / "data/n3/in" / name, ("copy", int(name))
            spoilt.add(name)
            damage.spoilt[task] += 1
            if is_deleted:
                path.unlink()
                damage.doomed[task] = f"'in/{name}' is no longer in n3's data folder"
            else:
                # The worst case: the same size, with the modification time put back.
                before = path.stat()
                damage.inputs[name] = name.encode() + random.randbytes(_SLOW_BYTES)
                path.write_bytes(damage.inputs[name])
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            round.process.send_signal(signal.SIGCONT)
            round.injected[f"{'Delete' if is_deleted else 'Change'} an input in transit"] += 1
        return round.judge()


def _retry_twice(folder):
    text = (folder / "jobs.toml").read_text()
    write_files(folder, {"jobs.toml": text.replace("retries = 1000", "retries = 2")})


def fill_disk(folder, random, count):
    """The nodes' caches and scratch space are on a small file system that only the run can see."""
    mount = 'mount -t tmpfs -o size=32m none "$TMPDIR" && exec "$@"'
    with Round(folder, random, 3 * count + 4, ["n3"], _SLOW_BYTES) as round:
        wrapper = ("unshare", "--mount", "sh", "-c", mount, "sh")
        round.start(*cluster_options(round, _SLOW_FETCHES), wrapper=wrapper)
        tmp = Path(f"/proc/{round.process.pid}/root{folder}/tmp")
        round.damage.disk_was_full, spoilt = True, set()
        for _ in range(count):
            name, copy = _catch_a_transfer(round, tmp, spoilt)
            spoilt.add(name)
            round.damage.spoilt["copy", int(name)] += 1
            # It takes whatever comes free, until the transfer has failed.
            with (tmp / "filler").open("wb", buffering=0) as filler:
                _fill(filler)
                round.process.send_signal(signal.SIGCONT)
                round.until(lambda copy=copy, filler=filler: _fill(filler) or not copy.exists())
            (tmp / "filler").unlink()
            round.injected["Fill the cache's disk"] += 1
        return round.judge()


def _fill(file):
    with suppress(OSError):
        while True:
            file.write(bytes(1 << 20))
