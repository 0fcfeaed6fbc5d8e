"""Joining a job's stages to each other."""

from neartime.jobs.records import JobRun, Links, StageRun
from neartime.model.errors import InputError
from neartime.model.work import Input, dependency_order, parents_by_name


def link_stages(job: JobRun) -> list[StageRun]:
    """Returns the stages with each behind its parents."""
    by_name = {stage.name: stage for stage in job.stages}
    try:
        parents = parents_by_name([(stage.name, stage.spec.parents) for stage in job.stages])
        order = dependency_order(parents)
    except InputError as error:
        raise InputError(f"job {job.name!r}: {error}") from None

    links = {stage.name: Links() for stage in job.stages}
    for stage in job.stages:
        own = stage.links = links[stage.name]
        for name in dict.fromkeys(stage.spec.after):
            own.after.append(by_name[name])
            links[name].dependants.append(stage)
        own.awaited = len(own.after)
        if stage.spec.follows:
            own.follows = by_name[stage.spec.follows]
            links[stage.spec.follows].followers.append(stage)
            if own.follows.size != stage.size:
                raise InputError(
                    f"job {job.name!r}: stage {stage.name!r} has {stage.size} tasks, and"
                    f" {own.follows.name!r}, which it follows task by task, has {own.follows.size}"
                )
    return [by_name[name] for name in order]


def inputs_of(stage: StageRun, links: Links, index: int) -> tuple[Input, ...]:
    """A task's own inputs, and the outputs that it reads, where they lie now."""
    if links.gathered_after != stage.job.remade:
        links.gathered_after = stage.job.remade
        links.gathered = gather_outputs(links)
    inputs = stage.spec.tasks[index].inputs + links.gathered
    if links.follows is not None and links.follows.links is not None:
        inputs += links.follows.links.outputs.get(index, ())
    return inputs


def gather_outputs(links: Links) -> tuple[Input, ...]:
    """The outputs of the earlier stages, added up by where they lie.

    The sums keep a task's cost of placement from growing with the number of earlier tasks.
    """
    sizes: dict[tuple[str, ...], int] = {}
    for parent in links.after:
        if parent.links is not None:
            for outputs in parent.links.outputs.values():
                for output in outputs:
                    sizes[output.holders] = sizes.get(output.holders, 0) + output.size
    return tuple([Input(holders, size) for holders, size in sizes.items()])
