"""Outputs that must be refused before anything starts."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from stat import S_ISDIR

from neartime.live.commands.plan import JobPlan, Product, StagePlan, name_of
from neartime.live.files.folder import stays_inside
from neartime.live.files.whole import STATE_FOLDER
from neartime.model.errors import InputError
from neartime.model.topology import Node

_Task = tuple[JobPlan, StagePlan, int]


def check_outputs(plans: Sequence[JobPlan], nodes: Collection[Node]) -> None:
    data_folders = {Path(node.data).resolve(): node.name for node in nodes if node.data}
    writers: dict[Path, _Task] = {}
    for task, name in _outputs(plans):
        plan, stage, _ = task
        path = _destination(task, name)
        places = [path]
        if stage.table.leave_in:
            left_in = (stage.table.leave_in.replace("{node}", node.name) for node in nodes)
            places = [(plan.folder / folder / name).resolve() for folder in left_in]
        for folder in (parent for place in places for parent in place.parents):
            if folder in data_folders:
                whose = f"{data_folders[folder]}'s data folder, which Neartime never changes"
                raise _refusal(task, name, f"would lie in {whose}")
        if path in writers:
            raise _refusal(
                task,
                name,
                f"is written by {_describe(writers[path])} too. Give each its own name, with a"
                " named wildcard, {/.} or {index}",
            )
        writers[path] = task
    for path, task in writers.items():
        if taken := next((parent for parent in path.parents if parent in writers), None):
            raise _refusal(task, path.name, f"lies in {str(taken)!r}, which is an output too")
    if writers:
        _check_inputs(plans, writers)


def check_results(plans: Sequence[JobPlan], files: Mapping[str, Path]) -> None:
    """Refuse to write the run's own files, given by flag, over a task's input or output."""
    flags = {os.path.realpath(path): flag for flag, path in files.items()}
    # Following every input's links would be slow, so only the likely ones are followed.
    names = {name for path in files.values() for name in (path.name, path.resolve().name)}
    # A file that isn't there yet is no input.
    inputs = _inputs(plans) if any(path.is_file() for path in files.values()) else ()
    for role, found in (("an input", inputs), ("an output", _outputs(plans) if files else ())):
        for task, name in found:
            if name.rpartition("/")[2] in names and (
                flag := flags.get(os.path.realpath(task[0].folder / name))
            ):
                raise InputError(
                    f"--{flag}: can't write {name!r}: it is {role} of {_describe(task)}"
                )


def _outputs(plans: Sequence[JobPlan]) -> Iterator[tuple[_Task, str]]:
    for plan in plans:
        for stage in plan.stages:
            for index in range(stage.size if stage.table.outputs else 0):
                for name in stage.outputs(index).values():
                    yield (plan, stage, index), name


def _destination(task: _Task, name: str) -> Path:
    root = task[0].folder.resolve()
    path = Path(os.path.realpath(root / name))
    if not stays_inside(name) or not path.is_relative_to(root):
        raise _refusal(task, name, f"leads outside the job's folder, {root}")
    if name.partition("/")[0] == STATE_FOLDER:
        raise _refusal(task, name, f"lies in {STATE_FOLDER}, which is Neartime's own")
    if obstacle := _obstacle(path, is_delivered=not task[1].table.leave_in):
        raise _refusal(task, name, obstacle)
    if path != path.parent / Path(name).name or os.path.islink(root / name):  # noqa: PTH114
        raise _refusal(task, name, "is a link; an output is a file of its own")
    return path


def _obstacle(path: Path, is_delivered: bool) -> str:
    try:
        return "is a folder; an output is one file" if S_ISDIR(path.stat().st_mode) else ""
    except FileNotFoundError:
        return ""
    except OSError as error:  # such as a file in its folder's place
        return f"can't be written: {error.strerror}" if is_delivered else ""


def _check_inputs(plans: Sequence[JobPlan], writers: dict[Path, _Task]) -> None:
    for reader, name in _inputs(plans):
        if writer := writers.get(Path(os.path.realpath(reader[0].folder / name))):
            raise _refusal(
                writer,
                name,
                f"is also an input of {_describe(reader)}. Write outputs where no pattern matches"
                ' them, or chain the stages with each = "@stage" or after',
            )


def _inputs(plans: Sequence[JobPlan]) -> Iterator[tuple[_Task, str]]:
    """Each file that a job reads and doesn't make, with the first task to read it."""
    for plan in plans:
        seen: set[str] = set()
        for stage, index in plan.tasks():
            for source in (s for group in stage.own_files(index).values() for s in group):
                name = name_of(source)
                if not isinstance(source, Product) and name not in seen:
                    seen.add(name)
                    yield (plan, stage, index), name


def _describe(task: _Task) -> str:
    plan, stage, index = task
    label = stage.label(index)
    return f"task {plan.name}/{stage.name}/{index}" + (f" ({label!r})" if label else "")


def _refusal(task: _Task, name: str, problem: str) -> InputError:
    return InputError(f"{_describe(task)}: its output {name!r} {problem}")
