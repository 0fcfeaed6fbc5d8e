"""Which tasks' outputs are up to date, by the receipts that earlier runs left in the job's folder.

A task's *recipe* sums up its command and its inputs. Its receipt holds the recipe and the state
of the outputs, and a later task's recipe takes in the receipts of the tasks that it waits for.
"""

import os
from collections.abc import Container, Iterable
from pathlib import Path

import msgspec

from neartime.live.commands.digests import digest_of
from neartime.live.commands.plan import JobPlan, Product, Source, StagePlan, TaskKey
from neartime.live.files.node import Caller, NodeFiles, ask
from neartime.live.files.refs import FileRef, UnreachableError
from neartime.live.files.whole import STATE_FOLDER

# A file's size and modification time; None if it is missing.
_State = tuple[int, int] | None


class OutputReceipt(msgspec.Struct, frozen=True):
    recipe: str
    outputs: list[_State]
    node: str  # that ran it


class Freshness:
    def __init__(self, plan: JobPlan) -> None:
        """Notes the state of the inputs, so make it before any task runs. Blocks."""
        self.receipts: dict[TaskKey, OutputReceipt] = {}  # of the tasks that are up to date
        self._plan = plan
        self._whole_stages: dict[str, str] = {}
        self._own_parts = {
            stage.name: [self._own_part(stage, index) for index in range(stage.size)]
            for stage in plan.stages
            if stage.table.outputs
        }

    def survey(self, caller: Caller, among: Container[TaskKey] | None = None) -> None:
        """Fill `receipts` with those of earlier runs that still hold. Blocks."""
        for stage in self._plan.by_dependency.values():
            for index in range(stage.size if stage.table.outputs else 0):
                is_wanted = among is None or (stage.name, index) in among
                receipt = self._stored(stage, index) if is_wanted else None
                if (
                    receipt is not None
                    and receipt.recipe == self._recipe(stage, index)
                    and receipt.outputs == self._outputs_now(stage, index, receipt.node, caller)
                ):
                    self.receipts[stage.name, index] = receipt
        self._whole_stages.clear()  # those that weren't whole will be, when next asked about

    def _stored(self, stage: StagePlan, index: int) -> OutputReceipt | None:
        try:
            return msgspec.json.decode(self._path(stage, index).read_bytes(), type=OutputReceipt)
        except (OSError, msgspec.DecodeError):
            return None  # so a receipt that was cut short only costs a rerun

    def record(self, stage: StagePlan, index: int, node: str, caller: Caller) -> None:
        """The task's outputs are in place."""
        if recipe := self._recipe(stage, index):
            receipt = OutputReceipt(recipe, self._outputs_now(stage, index, node, caller), node)
            self.receipts[stage.name, index] = receipt
            path = self._path(stage, index)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(receipt))

    def _path(self, stage: StagePlan, index: int) -> Path:
        name = digest_of(stage.products(index)[0].name)
        return self._plan.folder / STATE_FOLDER / "receipts" / name

    def _own_part(self, stage: StagePlan, index: int) -> str:
        table = stage.table
        files = {
            key: list(map(self._version, group)) for key, group in stage.own_files(index).items()
        }
        uses_index = "{index}" in str(table.command or table.shell)
        return digest_of(
            [table.command, table.shell, table.env, table.leave_in, index if uses_index else None],
            [stage.wildcards(index), stage.outputs(index), files],
        )

    def _version(self, source: Source) -> object:
        if isinstance(source, Product):
            return source.name
        if isinstance(source, FileRef):
            return source.name, sorted({stamp[:2] for stamp in source.stamps.values()})
        return source, _state(self._plan.folder / source)

    def _recipe(self, stage: StagePlan, index: int) -> str:
        """Nothing if a task that it waits for has no receipt, and so may have changed anything."""
        earlier = [self._whole_stage(parent) for parent in stage.after]
        if stage.leader:
            earlier.append(self._mark((stage.leader.name, index)))
        return digest_of(self._own_parts[stage.name][index], earlier) if all(earlier) else ""

    def _mark(self, task: TaskKey) -> str:
        receipt = self.receipts.get(task)
        return digest_of(receipt.recipe, receipt.outputs) if receipt else ""

    def _whole_stage(self, stage: StagePlan) -> str:
        if stage.name not in self._whole_stages:
            tasks = [(stage.name, index) for index in range(stage.size)]
            whole = all(task in self.receipts for task in tasks)
            self._whole_stages[stage.name] = digest_of(*map(self._mark, tasks)) if whole else ""
        return self._whole_stages[stage.name]

    def _outputs_now(self, stage: StagePlan, index: int, node: str, caller: Caller) -> list[_State]:
        names = stage.outputs(index).values()
        if not stage.table.leave_in:
            return [_state(self._plan.folder / name) for name in names]
        try:
            return ask(
                caller, node, _states_on_node, left_folder(self._plan, stage, node), [*names]
            )
        except UnreachableError:
            return []


def left_folder(plan: JobPlan, stage: StagePlan, node: str) -> Path:
    """Where that node leaves the stage's outputs."""
    assert stage.table.leave_in is not None
    return plan.folder / stage.table.leave_in.replace("{node}", node)


def _states_on_node(files: NodeFiles, folder: Path, names: Iterable[str]) -> list[_State]:
    return [_state(folder / name) for name in names]


def _state(path: Path) -> _State:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
