"""Seeded fault simulation of the core and the ledger: `python -m tests.support.fault_seeds`.

A seed picks a policy, a cluster, jobs and a storm of faults. The invariants are checked after
every event, and the runs table at the end.
"""

import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from random import Random

import click

from neartime.core.invariants import check_core, require
from neartime.core.state import RUNNING, SUSPENDED
from neartime.jobs.records import BLOCKED, READY
from neartime.model.levels import LOCAL, RACK, REMOTE, ZONE
from neartime.model.runlog import CANCELLED, DONE, FAILED, LOST, STRETCH, UNFINISHED
from neartime.model.targets import Target, Terms
from neartime.model.topology import Node, Topology
from neartime.model.work import Input, JobSpec, Needs, StageSpec, TaskSpec
from neartime.policies.registry import BUILT_IN, DEFAULT_POLICY, load_policy
from neartime.simulation.engine import Engine

# The default has by far the most states to reach.
POLICIES = [*BUILT_IN, *[DEFAULT_POLICY] * 6]
STORM_SECONDS = 30.0
MAX_EVENTS = 200_000
FILES = ["a", "b", "c"]


class Storm:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.policy = POLICIES[seed % len(POLICIES)]
        self.racks = random.choice([[""], ["r1", "r2"], ["eu/r1", "eu/r2", "us/r1", ""]])
        self.nodes = {f"w{n}": self._node(f"w{n}") for n in range(random.randint(1, 7))}
        self.files = {name: self._holders() for name in FILES}
        self.classes = [self._terms(number) for number in range(4)]
        self.jobs = {}  # each with its stages
        self.started = {}
        self.events = 0
        self.struck = Counter()
        self.engine = Engine(
            Topology(tuple(self.nodes.values()), (1.0, 0.8, 0.5, random.choice([0.4, 0.05]))),
            load_policy(self.policy),
            seed,
            reserves={terms.job_class: terms.reserve for terms in self.classes if terms.reserve},
            explains=random.random() < 0.5,
            check=self.check,
            window=random.choice([2, 5, 1000]),
        )

    def run(self):
        random, engine = self.random, self.engine
        for number in range(random.randint(3, 14)):
            spec = self._job(f"job{number}")
            engine.at(self._moment(), lambda _, spec=spec: self._submit(spec))
        faults = random.sample(FAULTS, random.randint(1, len(FAULTS)))
        for _ in range(random.randint(0, 40)):
            engine.at(self._moment(), lambda _, fault=random.choice(faults): self._strike(fault))  # noqa: B008
        engine.run_until(STORM_SECONDS)
        # A task may wait for as long as its only possible worker drains.
        for name in list(self.workers):
            engine.drain(name, False)
        if not self.workers:
            self.join()
        engine.finish()
        self.check_ending()
        return self

    @property
    def workers(self):
        return self.engine.core.cluster.by_name

    # The faults. Each returns whether it found something to strike.

    def join(self):
        gone = [name for name in self.nodes if name not in self.workers]
        name = self._any(gone) or f"w{len(self.nodes)}"
        self.engine.add_worker(self.nodes.setdefault(name, self._node(name)))
        return True

    def die(self):
        if name := self._any(self.workers):
            self.engine.remove_worker(name)
        return name

    def replace(self):
        return self.die() and self.join()

    def drain(self):
        if name := self._any(self.workers):
            self.engine.drain(name, not self.workers[name].draining)
        return name

    def slow_down(self):
        self.engine.slow_down(self._any(self.nodes), self.random.choice([1.0, 3.0, 30.0]))
        return True

    def lose_replica(self):
        self.engine.core.drop_copy(self.engine.now, self._any(FILES), self._any(self.nodes))
        return True

    def gain_replica(self):
        self.engine.core.add_copy(self.engine.now, self._any(FILES), self._any(self.nodes))
        return True

    def fail_task(self):
        return self._finish(RUNNING, self.random.choice([FAILED, LOST]))

    def finish_while_paused(self):
        return self._finish(SUSPENDED, self.random.choice([DONE, FAILED]))

    def finish_while_stopping(self):
        execution = self._any(self.engine.executions.values())
        if execution:
            task, now = execution.task, self.engine.now
            self.engine.ledger.cancel(now, task.run.job)
            self.engine.core.finish(now, task, self.random.choice([DONE, FAILED, LOST]))
        return execution

    def report_again(self):
        engine = self.engine
        task = self._any(task for task in self.started.values() if task not in engine.executions)
        if task:
            before = (bytes(engine.log.stretches), bytes(task.run.states))
            outcome = self.random.choice([DONE, FAILED, LOST, CANCELLED])
            engine.core.finish(engine.now, task, outcome)
            engine.core.cancel(engine.now, task)
            engine.ledger.ended(engine.now, task, outcome)
            after = (bytes(engine.log.stretches), bytes(task.run.states))
            require(before == after, "a late report changes nothing", task.label())
        return task

    def cancel_job(self):
        if job := self._any(self.jobs):
            self.engine.cancel(job)
        return job

    def cancel_task(self):
        stage = self._any(stage for stages in self.jobs.values() for stage in stages if stage.size)
        if stage:
            self.engine.ledger.cancel_task(
                self.engine.now, stage, self.random.randrange(stage.size)
            )
        return stage

    def _finish(self, state, outcome):
        tasks = (execution.task for execution in self.engine.executions.values())
        if task := self._any(task for task in tasks if task.state == state):
            self.engine.core.finish(self.engine.now, task, outcome)
        return task

    def _strike(self, fault):
        self.struck[fault.__name__] += bool(fault(self))

    # The checks.

    def check(self, engine):
        self.events += 1
        require(self.events < MAX_EVENTS, "a run comes to an end")
        check_core(engine.core)
        started = {task.id: task for w in self.workers.values() for task in w.running + w.paused}
        driven = {task.id for task in engine.executions}
        require(started.keys() == driven, "the driver runs what the core started")
        self.started |= started
        in_core = {
            task.id for task in (started | engine.core.waiting).values() if not task.discarded
        }
        in_ledger = set()
        for job, stages in self.jobs.items():
            unsettled = 0
            for stage in stages:
                in_ledger.update(stage.attempts)
                unsettled += stage.states.count(BLOCKED) + stage.states.count(READY)
                require(stage.succeeded == stage.states.count(DONE), "successes add up", job.name)
            require(job.unsettled == unsettled, "a task is settled once", job.name)
            require((job.outcome == UNFINISHED) == bool(unsettled), "a job ends with its tasks")
        require(in_core == in_ledger, "the core and the ledger know the same attempts")
        if engine.core.explains:
            for task in engine.core.waiting.values():
                require(bool(engine.core.why_waiting(task).text), "a wait has a reason")

    def check_ending(self):
        engine = self.engine
        require(not engine.open_jobs, "every job ends")
        stage_names = list(engine.log.stages)
        starts, ends, last_end = {}, {}, 0.0
        for job, stage, task, _, _, outcome, arrived, start, end, *_ in STRETCH.iter_unpack(
            engine.log.stretches
        ):
            require(arrived <= start <= end >= last_end, "time runs forwards")
            last_end, key = end, (job, stage_names[stage], task)
            starts[key] = min(start, starts.get(key, start))
            if outcome == DONE:
                ends.setdefault(key, []).append(end)
        for job, stages in self.jobs.items():
            sizes = {stage.name: stage.size for stage in stages}
            repeats = 0
            for stage in stages:
                for index, state in enumerate(stage.states):
                    key = (job.id, stage.name, index)
                    require((state == DONE) == (key in ends), "a success has its row", str(key))
                    repeats += len(ends.get(key, [0])) - 1
                    parents = [(name, n) for name in stage.spec.after for n in range(sizes[name])]
                    parents += [(stage.spec.follows, index)] if stage.spec.follows else []
                    for parent in parents if key in starts else []:
                        ready = ends.get((job.id, *parent), [float("inf")])[0]
                        require(ready <= starts[key], "a task waits for its parents", str(key))
            require(repeats <= job.remade, "only a lost output is made twice", job.name)

    # What a seed is made of.

    def _submit(self, spec):
        job = self.engine.ledger.submit(self.engine.now, spec)
        self.jobs[job] = list(job.stages)

    def _any(self, choices):
        choices = list(choices)
        return self.random.choice(choices) if choices else None

    def _moment(self):
        """Often a whole second, so that events coincide."""
        moment = self.random.uniform(0, STORM_SECONDS)
        return float(int(moment)) if self.random.random() < 0.4 else moment

    def _node(self, name):
        choose = self.random.choice
        return Node(name, choose(self.racks), choose([1, 1, 2, 4]), choose([None, None, 4, 8]))

    def _holders(self):
        count = self.random.randint(1, min(3, len(self.nodes)))
        return tuple(self.random.sample(list(self.nodes), count))

    def _terms(self, number):
        choose = self.random.choice
        return Terms(
            job_class=f"class{number}",
            targets=(Target(choose([0.5, 3, 20, 100]), choose([99, 100])),) if number else (),
            reserve=choose([0] * 9 + [1]),
            max_level=choose([REMOTE] * 6 + [ZONE, RACK, LOCAL]),
            overload=choose(["best-effort", "keep", "keep", "refuse"]),
            owner=choose(["", "", "ann"]),
        )

    def _job(self, name):
        random, stages = self.random, []
        for number in range(random.choice([1, 1, 1, 2, 3, 4])):
            leader = self._any(stages) if random.random() < 0.4 else None
            size = len(leader.tasks) if leader else random.choice([0, 1, 1, 1, 2, 4, 8, 16])
            after = tuple(stage.name for stage in stages if random.random() < 0.5)
            mean = random.choice([0.1, 1.0, 1.0, 10.0])
            tasks = [self._task(mean) for _ in range(size)]
            follows = leader.name if leader else ""
            stages.append(StageSpec(f"s{number}", tasks, self._needs(mean), after, follows))
        return JobSpec(name, tuple(stages), terms=random.choice(self.classes))

    def _needs(self, mean):
        choose = self.random.choice
        return Needs(
            kind=str(mean),
            slots=choose([1] * 6 + [2, 4]),
            memory=choose([0] * 4 + [2, 6]),
            estimate=choose([0.0, 0.0, mean]),
            pausable=choose([True] * 4 + [False]),
            repeatable=choose([False, False, True]),
            retries=choose([0, 2]),
        )

    def _task(self, mean):
        random = self.random
        inputs = [
            Input(self.files[name], 5, name)
            if name
            else Input(self._holders(), random.randint(0, 9))
            for name in random.sample([*FILES, "", "", ""], random.choice([0, 1, 1, 1, 3]))
        ]
        work = random.choice([0.0, mean, mean, *[random.expovariate(1 / mean)] * 5])
        return TaskSpec(work, tuple(inputs), random.choice([0, 7]))


FAULTS = [
    Storm.join,
    Storm.die,
    Storm.replace,
    Storm.drain,
    Storm.slow_down,
    Storm.lose_replica,
    Storm.gain_replica,
    Storm.fail_task,
    Storm.finish_while_paused,
    Storm.finish_while_stopping,
    Storm.report_again,
    Storm.cancel_job,
    Storm.cancel_task,
]


def failure_of(seed):
    """What went wrong and how to see it again, or None."""
    try:
        Storm(seed).run()
    except Exception:
        again = f"python -m tests.support.fault_seeds --first {seed} --count 1"
        return f"Seed {seed} ({POLICIES[seed % len(POLICIES)]}): {again}\n{traceback.format_exc()}"
    return None


@click.command()
@click.option("--first", default=0, show_default=True)
@click.option("--count", default=10_000, show_default=True)
def main(first, count):
    with ProcessPoolExecutor() as pool:
        failures = list(
            filter(None, pool.map(failure_of, range(first, first + count), chunksize=50))
        )
    for failure in failures:
        click.echo(failure)
    click.echo(f"{count - len(failures):,} of {count:,} seeds passed.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
