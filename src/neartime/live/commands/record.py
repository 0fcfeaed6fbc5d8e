"""A live run as jobs that the simulator can replay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from neartime.jobs.records import JobRun
from neartime.live.commands.job import CommandJob
from neartime.model.runlog import DONE, FAILED, PAUSED, STRETCH, RunLog
from neartime.model.work import JobSpec, StageSpec


def recorded_jobs(log: RunLog, jobs: Iterable[tuple[CommandJob, JobRun]]) -> Iterator[JobSpec]:
    """In order of arrival. A task's work is its attempt's time on a slot, less its fetching."""
    seconds = _seconds_of_work(log)
    for job, run in sorted(jobs, key=lambda pair: pair[1].arrived):
        chained = {name for s in run.spec.stages if s.follows for name in (s.name, s.follows)}
        stages: list[StageSpec] = []
        for stage in run.spec.stages:
            worked = seconds[run.id, stage.name]
            # A task that never ran is left out, unless a chain needs it to keep its place.
            indexes = range(len(stage.tasks)) if stage.name in chained else sorted(worked)
            tasks = [
                replace(
                    stage.tasks[index],
                    work=round(worked.get(index, 0.0), 6),
                    output_size=job.output_sizes.get((stage.name, index), 0),
                )
                for index in indexes
            ]
            stages.append(replace(stage, tasks=tasks))
        if any(stage.tasks for stage in stages):
            yield replace(run.spec, stages=tuple(stages), at=round(run.arrived, 6))


def _seconds_of_work(log: RunLog) -> defaultdict[tuple[int, str], dict[int, float]]:
    """By job and stage, and then by task."""
    stage_names = list(log.stages)
    work: defaultdict[tuple[int, str], dict[int, float]] = defaultdict(dict)
    so_far: dict[tuple[int, int, int, int], float] = {}
    for job, stage, task, node, _, outcome, _, start, end, fetch, _ in STRETCH.iter_unpack(
        log.stretches
    ):
        attempt = (job, stage, task, node)
        seconds = so_far.pop(attempt, 0.0) + end - start
        if outcome == PAUSED:
            so_far[attempt] = seconds
        elif outcome == DONE or (outcome == FAILED and task not in work[job, stage_names[stage]]):
            work[job, stage_names[stage]][task] = max(0.0, seconds - fetch)
    return work
