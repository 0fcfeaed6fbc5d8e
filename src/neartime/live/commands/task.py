"""One command on its node: inputs laid out, the process run, and its outputs gathered."""

import os
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from neartime.live.commands.capture import Capture, Pump
from neartime.live.commands.placeholders import Values, fill_arguments, input_forms
from neartime.live.commands.shell import BASH, Script
from neartime.live.files.loan import Loan
from neartime.live.files.node import NodeFiles
from neartime.live.files.refs import FileError, FileRef, UnreachableError
from neartime.live.files.whole import install, read_pieces
from neartime.live.processes.group import describe_exit
from neartime.live.work import THREAD_VARIABLES, Result, Site, Station, Stopped, Work
from neartime.model.runlog import DONE, FAILED, LOST

# Linux refuses a single argument of 128 KiB, and a character may take four bytes.
_LONGEST_SCRIPT_ARGUMENT = 30_000
_RUN_ON_A_HOLDER = 'set max_level = "local" (--max-level local) to run it where the file is'


class Assignment(Struct, array_like=True, gc=False):
    """What sets one task apart from the others of its stage."""

    index: int
    # By placeholder; "" is `{}`. A string is a path on the shared file system, or a plain item.
    files: dict[str, Sequence[str | FileRef]] = {}
    wildcards: dict[str, str] = {}
    outputs: dict[str, str] = {}  # by placeholder


class Yield(Struct, array_like=True, gc=False):
    """What an attempt left. Whatever is a `FileRef` stays on its node until it is discarded."""

    stdout: bytes | FileRef = b""
    stderr: bytes | FileRef = b""
    made: Sequence[FileRef] = ()  # its named outputs, or else its standard output as a file
    attempt: int = 0  # a random number


@dataclass(frozen=True)
class Command:
    """An argument list or a shell script, with its placeholders still to be filled."""

    words: Sequence[str] = ()
    script: Script | None = None

    def readable(self, values: Values) -> str:
        if self.script:
            return self.script.readable(values)
        return shlex.join(fill_arguments(self.words, values))


def placeholder_values(task: Assignment, paths: dict[str, list[str]], slots: int) -> Values:
    """`paths` holds where each of the task's named inputs and outputs lies."""
    values: dict[str, Sequence[str]] = {name: (text,) for name, text in task.wildcards.items()}
    values |= paths
    if "" in paths:
        values |= input_forms(paths[""][0])
    values["slots"] = (str(slots),)
    values.setdefault("index", (str(task.index),))
    return values


def stdout_name(stage: str, index: int) -> str:
    return f"stdout/{quote(stage, safe='')}-{index}"


@dataclass
class CommandWork(Work):
    command: Command
    folder: str
    env: dict[str, str]
    home: str  # under which the node keeps what these tasks make: the job's, then the stage's
    stage: str
    is_read: bool = False  # whether a later stage reads what they make
    leave_in: str = ""
    timeout: float = 0.0

    def run(self, site: Site, item: Assignment) -> Result:
        with Loan(site) as loan:
            try:
                return _Attempt(self, site, item, loan).run()
            except UnreachableError as error:
                return Result(LOST, str(error))
            except FileError as error:
                return Result(FAILED, str(error))

    def clear_away(self, station: Station) -> None:
        station.service(NodeFiles).discard(self.home.partition("/")[0])


class _Attempt:
    def __init__(self, work: CommandWork, site: Site, task: Assignment, loan: Loan) -> None:
        self.work = work
        self.site = site
        self.task = task
        self.loan = loan
        self.files = site.station.service(NodeFiles)
        self.number = secrets.randbits(32)
        self.home = f"{work.home}/{task.index}-{self.number:08x}"

    def run(self) -> Result:
        # Outputs share a tree with lent inputs, so that an index lands beside its file.
        outputs = {key: self.loan.view / name for key, name in self.task.outputs.items()}
        paths = self._lay_out_inputs() | {key: [str(path)] for key, path in outputs.items()}
        for path in outputs.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        arguments = self._arguments(placeholder_values(self.task, paths, self.site.slots))

        pump = self.site.station.service(Pump)
        out = Capture(pump, lambda: self.site.scratch() / "stdout")
        err = Capture(pump, lambda: self.site.scratch() / "stderr")
        pump.printing[self.work.home, self.task.index] = (self.number, out, err)
        try:
            cause = self._execute(arguments, out, err)
        finally:
            pump.printing.pop((self.work.home, self.task.index), None)
            stdout, stderr = out.finish(), err.finish()
        if error := out.error or err.error:
            cause = f"what it printed could not be kept on {self.files.name}: {error.strerror}"
        cause = self._judge(cause, outputs)

        left = Yield(self._for_owner(stdout, "stdout"), self._for_owner(stderr, "stderr"))
        left.attempt = self.number
        if not cause:
            try:
                left.made = self._keep_outputs(outputs) or self._keep_stdout(left.stdout)
            except FileError as problem:
                cause = str(problem)
        return Result(FAILED if cause else DONE, cause, left)

    def _lay_out_inputs(self) -> dict[str, list[str]]:
        groups = self.task.files
        refs = [item for group in groups.values() for item in group if isinstance(item, FileRef)]
        lent = iter(self.loan.lay_out(refs) if refs else ())
        return {
            key: [
                self._shared(item) if isinstance(item, str) else str(next(lent)) for item in group
            ]
            for key, group in groups.items()
        }

    def _shared(self, item: str) -> str:
        looks_like_a_flag = item.startswith("-") and os.path.lexists(Path(self.work.folder, item))
        return f"./{item}" if looks_like_a_flag else item

    def _arguments(self, values: Values) -> list[str]:
        command = self.work.command
        if command.script is None:
            return fill_arguments(command.words, values)
        script = command.script.runnable(values)
        if len(script) <= _LONGEST_SCRIPT_ARGUMENT:
            return [*BASH, "-c", "--", script]
        path = self.site.scratch() / "script"
        path.write_bytes(os.fsencode(script))
        return [*BASH, str(path)]

    def _execute(self, arguments: list[str], out: Capture, err: Capture) -> str:
        """Why it failed, or nothing."""
        work, site = self.work, self.site
        folder = work.folder if os.path.isdir(work.folder) else str(site.scratch())  # noqa: PTH112
        env = dict.fromkeys(THREAD_VARIABLES, str(site.slots))
        env |= {"PWD": folder, "NEARTIME_NODE": self.files.name}
        env |= {"NEARTIME_TASK": str(self.task.index)} | work.env
        try:
            status = site.run(arguments, cwd=folder, env=env, stdout=out.writer, stderr=err.writer)
        except Stopped:
            return "it was stopped"
        except FileNotFoundError:
            hint = "; give each word as an argument, or use shell" if " " in arguments[0] else ""
            return f"program not found: {arguments[0]!r}{hint}"
        except OSError as error:
            return f"{arguments[0]!r} could not be started: {error.strerror}"
        return describe_exit(status) if status else ""

    def _judge(self, cause: str, outputs: dict[str, Path]) -> str:
        """Add to the process's own verdict what it did to its inputs and outputs."""
        if tampering := self.loan.tampering(outputs.values()):
            remedy = "have it write to a named output"
            if not any(ref.home for ref in self.loan.lent):
                remedy = f"{_RUN_ON_A_HOLDER}, or {remedy}"
            lost = f"it {tampering} among temporary copies of its inputs, where that would be lost"
            return "; ".join(filter(None, [cause, lost, remedy]))
        if cause:
            # gzip and xz refuse to replace a file that has other links, as large copies do.
            is_hint_due = self.loan.has_links and cause.startswith("exit")
            hint = f" on a fetched copy (if it changes its input, {_RUN_ON_A_HOLDER})"
            return cause + hint if is_hint_due else cause
        for key, path in outputs.items():
            if path.is_symlink() or not path.is_file() or path.resolve() != self._aside(key):
                what = "made a link or a folder in place of" if path.exists() else "did not write"
                name = self.task.outputs[key]
                return f"it exited 0 but {what} its output {name!r}, which belongs at {{{key}}}"
        return ""

    def _aside(self, key: str) -> Path:
        return self.site.scratch().resolve() / self.loan.view.name / self.task.outputs[key]

    def _for_owner(self, stream: bytes | Path, name: str) -> bytes | FileRef:
        if isinstance(stream, bytes):
            return stream
        return self.files.keep(f"{self.home}/printed", name, stream)

    def _keep_outputs(self, outputs: dict[str, Path]) -> list[FileRef]:
        named = {self.task.outputs[key]: path for key, path in outputs.items()}
        if self.work.leave_in and named:
            folder = Path(self.work.leave_in.replace("{node}", self.files.name))
            install(folder, {name: read_pieces(path) for name, path in named.items()})
        return [self.files.keep(f"{self.home}/made", name, path) for name, path in named.items()]

    def _keep_stdout(self, stdout: bytes | FileRef) -> list[FileRef]:
        if not self.work.is_read:
            return []
        path = self.site.scratch() / "stdout"
        if isinstance(stdout, bytes):
            path.write_bytes(stdout)
        else:
            path.hardlink_to(self.files.original(stdout)[0])
        name = stdout_name(self.work.stage, self.task.index)
        return [self.files.keep(f"{self.home}/made", name, path)]
