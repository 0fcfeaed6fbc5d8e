"""From a job's table to its plan. Whatever is wrong with it is found here, before anything runs."""

import hashlib
import os
import re
import shlex
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from posixpath import dirname, normpath

from neartime.formats.config.jobs import BUILT_IN_PLACEHOLDERS, JobRequest, StageTable
from neartime.live.commands.conflicts import check_outputs
from neartime.live.commands.placeholders import INPUT_FORMS, PLACEHOLDER, fill, names_in
from neartime.live.commands.plan import JobPlan, Product, Source, StagePlan
from neartime.live.commands.shelf import Listing, Shelf, matching
from neartime.live.commands.shell import Script
from neartime.live.commands.task import Command
from neartime.live.files.node import Caller
from neartime.live.files.patterns import Pattern, escape
from neartime.live.files.refs import FileRef
from neartime.model.errors import InputError, suggest
from neartime.model.levels import LOCAL, REMOTE
from neartime.model.limits import MAX_TASKS_PER_JOB, TOO_MANY_TASKS
from neartime.model.topology import Node
from neartime.model.units import format_room
from neartime.model.work import Needs, dependency_order

# `{.}.png` and `{}.gz` name a file beside the input, and a fetched copy has no neighbours.
_BESIDE_THE_INPUT = re.compile(r"\{\.\}|\{\}\.\w")
_MADE_EARLIER = "If an earlier stage makes it, name it in that stage's outputs."


def plan_jobs(jobs: Iterable[JobRequest], caller: Caller, nodes: Collection[Node]) -> list[JobPlan]:
    """Blocks while the nodes list their files. Raises `InputError`."""
    plans = [_Planner(job, Shelf(caller, nodes, job.folder), nodes).plan() for job in jobs]
    check_outputs(plans, nodes)
    return plans


def plan_again(
    job: JobRequest, listing: Listing, caller: Caller, nodes: Collection[Node]
) -> JobPlan:
    """The very tasks of the plan that had this listing, even if files have come and gone."""
    plan = _Planner(job, Shelf(caller, nodes, job.folder, listing), nodes).plan()
    check_outputs([plan], nodes)
    return plan


class _Planner:
    def __init__(self, job: JobRequest, shelf: Shelf, nodes: Collection[Node]) -> None:
        self._job = job
        self._shelf = shelf
        self._nodes = nodes
        self._stages: dict[str, StagePlan] = {}

    def plan(self) -> JobPlan:
        tables = {table.name: table for table in self._job.table.stages}
        size = 0
        for name in dependency_order({name: table.parents for name, table in tables.items()}):
            try:
                stage = self._stages[name] = self._plan_stage(tables[name])
                if (size := size + stage.size) > MAX_TASKS_PER_JOB:
                    raise InputError(TOO_MANY_TASKS)
            except InputError as error:
                place = f", stage {name!r}" if self._job.table.stage else ""
                raise InputError(f"job {self._job.name!r}{place}: {error}") from None
        return JobPlan(self._job, self._stages, self._shelf.listing)

    def _plan_stage(self, table: StageTable) -> StagePlan:
        _check_room(table, self._nodes)
        stage = StagePlan(table, Command(), Needs(), table.count or 1)
        stage.after = [self._stages[name] for name in table.awaited]
        if table.follows:
            stage.leader = self._stages[table.follows]
            stage.leader.is_read = True
            stage.size = stage.leader.size
        elif table.each or table.items:
            stage.patterns = [Pattern(text) for text in table.patterns]
            stage.subjects = self._items(table.items) if table.items else self._matches(stage)
            stage.size = len(stage.subjects)
        _check_names(stage)
        for key, template in table.inputs.items():
            stage.named[key] = self._named_input(stage, key, template)
        stage.command = _command(stage)
        stage.needs = _needs(stage)
        return stage

    def _items(self, items: list[str]) -> Sequence[Source]:
        if self._shelf.is_shared:
            return items
        names = [normpath(item) for item in items]
        found = self._shelf.find((), names)
        if missing := next((name for name in names if name not in found), None):
            raise InputError(f"there is no file {missing!r} {self._shelf.place}")
        return [found[name] for name in names]

    def _matches(self, stage: StagePlan) -> list[Source]:
        if len({frozenset(pattern.wildcards) for pattern in stage.patterns}) > 1:
            raise InputError("the patterns of each must all have the same named wildcards")
        made = _made_before(stage.after)
        matches: dict[str, Source] = {}
        for pattern in stage.patterns:
            found: dict[str, Source] = dict(self._shelf.find([pattern.text], ()))
            found |= {name: made[name] for name in made if pattern.match(name) is not None}
            if not found:
                hint = f" {_MADE_EARLIER}" if stage.after else ""
                raise InputError(f"no file {self._shelf.place} matches {pattern.text!r}.{hint}")
            matches |= found
        return [self._claim(matches[name]) for name in sorted(matches)]

    def _named_input(self, stage: StagePlan, key: str, template: str) -> list[Sequence[Source]]:
        """For each task, the file that the template names, or all that it matches."""
        # A template with no placeholder is looked up once for all the tasks.
        indexes = range(stage.size if names_in([template]) else 1)
        is_pattern = not Pattern(PLACEHOLDER.sub("x", template)).is_plain
        wanted = [_wanted(template, stage.name_values(index), is_pattern) for index in indexes]
        if is_pattern:
            found = self._shelf.find(sorted({_widened(template, text) for text in wanted}), ())
        else:
            found = self._shelf.find((), sorted(set(wanted)))
        chain = _chain(stage)
        made = _made_before([earlier for link in (stage, *chain) for earlier in link.after])
        known: dict[str, Source] = {**found, **made}
        names = sorted(known) if is_pattern else []

        groups: list[Sequence[Source]] = []
        for index in range(stage.size if chain else len(wanted)):
            text = wanted[index % len(wanted)]
            own: dict[str, Source] = {p.name: p for link in chain for p in link.products(index)}
            sources = ChainMap(own, known)
            chosen = [text] if text in sources else []
            if is_pattern:
                clue = _clue(stage, template, index)
                pattern = Pattern(text)
                chosen = sorted(
                    {*matching(pattern, names, clue), *matching(pattern, sorted(own), "")}
                )
            if not chosen:
                needed_by = f", for {stage.label(index)!r}" if stage.label(index) else ""
                hint = f" {_MADE_EARLIER}" if stage.table.parents else ""
                raise InputError(
                    f"inputs.{key}: there is no file {text!r} {self._shelf.place}{needed_by}.{hint}"
                )
            groups.append([self._claim(sources[name]) for name in chosen])
        return groups * (stage.size // len(groups))

    def _claim(self, source: Source) -> Source:
        if isinstance(source, Product):
            self._stages[source.stage].is_read = True
        return source


def _wanted(template: str, values: Mapping[str, Sequence[str]], is_pattern: bool) -> str:
    if is_pattern:
        return fill(template, {key: [escape(text)] for key, (text,) in values.items()})
    return normpath(fill(template, values))


def _widened(template: str, text: str) -> str:
    """A pattern that serves all the tasks that look in one folder, so that it is read once."""
    *before, tail = PLACEHOLDER.split(template.rpartition("/")[2])
    if not before or text.rpartition("/")[2].startswith("."):
        return text
    return f"{dirname(text) or '.'}/*{tail.lstrip('*')}"


def _clue(stage: StagePlan, template: str, index: int) -> str:
    used = names_in([template])
    return max((v for k, v in stage.wildcards(index).items() if k in used), key=len, default="")


def _chain(stage: StagePlan) -> list[StagePlan]:
    """The stages that it follows task by task, nearest first."""
    chain = []
    while stage.leader:
        stage = stage.leader
        chain.append(stage)
    return chain


def _made_before(awaited: Sequence[StagePlan]) -> dict[str, Product]:
    """The named outputs that are all there once those stages have ended."""
    seen = set(awaited)
    pending = list(awaited)
    made: dict[str, Product] = {}
    while pending:
        stage = pending.pop()
        if stage.table.outputs:
            made |= {p.name: p for index in range(stage.size) for p in stage.products(index)}
        parents = {*stage.after, *filter(None, [stage.leader])} - seen
        seen |= parents
        pending += parents
    return made


def _check_names(stage: StagePlan) -> None:
    table = stage.table
    taken = {*BUILT_IN_PLACEHOLDERS, *table.inputs, *table.outputs}
    if clash := taken.intersection(stage.wildcard_names):
        raise InputError(f"{{{min(clash)}}} is a named wildcard and has another meaning too")
    known = [f"{{{name}}}" for name in stage.name_values(0)]
    for side, templates in (("inputs", table.inputs), ("outputs", table.outputs)):
        for key, template in templates.items():
            if unknown := {f"{{{name}}}" for name in names_in([template])}.difference(known):
                name = min(unknown)
                raise InputError(f"{side}.{key}: {name} names nothing. {suggest(name, known)}")


def _command(stage: StagePlan) -> Command:
    table = stage.table
    used = names_in(table.command or [table.shell or ""])
    stage.gathers = "inputs" in used and bool(table.parents)
    for parent in stage.after if stage.gathers else ():
        parent.is_read = True
    names = {"index", *stage.wildcard_names, *table.outputs, *stage.own_files(0)}
    names |= {"inputs"} if stage.gathers else set()
    names |= set(INPUT_FORMS) if stage.has_input else set()
    if table.command is None:
        return Command(script=Script(table.shell or "", names | {"slots"}))
    return Command(
        [*table.command, "{}"] if stage.has_input and not names & used else table.command
    )


def _needs(stage: StagePlan) -> Needs:
    table = stage.table
    text = table.shell or shlex.join(table.command or ())
    max_level = table.max_level
    if max_level is None:
        reads_one_file = not table.inputs and not table.parents and bool(stage.subjects)
        is_tied = reads_one_file and isinstance(stage.subjects[0], FileRef)
        max_level = LOCAL if is_tied and _BESIDE_THE_INPUT.search(text) else REMOTE
    return Needs(
        # Equal commands share what is learned. A digest keeps any secret in them out of traces.
        kind=f"command-{hashlib.sha256(os.fsencode(text)).hexdigest()[:12]}",
        slots=table.slots,
        memory=table.memory,
        estimate=table.estimate,
        max_level=max_level,
        pausable=table.pausable,
        repeatable=table.repeatable,
        retries=table.retries,
    )


def _check_room(table: StageTable, nodes: Collection[Node]) -> None:
    def offer(node: Node) -> tuple[int, int]:
        return min(node.slots or 1, table.slots), min(node.memory or table.memory, table.memory)

    best = max(nodes, key=offer, default=None)
    if best is not None and offer(best) != (table.slots, table.memory):
        asked = format_room(table.slots, table.memory)
        offered = format_room(best.slots or 1, (best.memory or 0) if table.memory else 0)
        raise InputError(f"each task needs {asked}, and the best offer is {offered} on {best.name}")
