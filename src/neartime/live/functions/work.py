"""A Python function as the work of a stage."""

import pickle
from collections.abc import Iterable, Sequence
from itertools import takewhile

from neartime.live.files.loan import Loan
from neartime.live.files.refs import FileError, FileRef, UnreachableError
from neartime.live.functions.child import RETURNED, Call, Recipe
from neartime.live.functions.interpreters import Frame, Interpreters
from neartime.live.processes.family import POSIX
from neartime.live.processes.group import describe_exit
from neartime.live.work import Result, Site, Work
from neartime.model.runlog import DONE, FAILED, LOST

# Pickled arguments, the results of earlier stages, and the files that it names.
Item = tuple[bytes, tuple[bytes | list[bytes], ...], Sequence[FileRef]]


class FunctionWork(Work):
    """A result's value is what the function returned, pickled, or else what `child` made of its
    exception, or else nothing."""

    def __init__(self, recipe: Recipe, timeout: float) -> None:
        self.recipe = recipe
        self.timeout = timeout

    def run(self, site: Site, item: Item) -> Result:
        args, earlier, refs = item
        if not refs:
            return self._call(site, (args, earlier, {}))
        with Loan(site) as loan:
            try:
                paths = zip(refs, loan.lay_out(refs), strict=True)
            except FileError as error:
                return Result(LOST if isinstance(error, UnreachableError) else FAILED, str(error))
            result = self._call(site, (args, earlier, {ref.name: str(at) for ref, at in paths}))
            if tampering := loan.tampering():
                return Result(
                    FAILED,
                    f"it {tampering} among temporary copies of its inputs, where that would be"
                    ' lost; pass max_level="local" to run it where the file is',
                )
            return result

    def rush(self, site: Site, items: Iterable[Item], until: float) -> list[tuple[Result, float]]:
        calls: list[Call] = [(i[0], i[1], {}) for i in takewhile(lambda item: not item[2], items)]
        if not calls or not POSIX:
            return []
        interpreters = site.station.service(Interpreters)
        interpreter = interpreters.lend(site)
        interpreter.ask(self.recipe, calls, until)
        frames = interpreter.read(until)
        if len(frames) == len(calls):
            interpreter.read()
            interpreters.take_back(site)
        return [(_result(frame), frame[1]) for frame in frames]

    def _call(self, site: Site, call: Call) -> Result:
        interpreters = site.station.service(Interpreters)
        interpreter = interpreters.lend(site)
        try:
            # A rush may have left this very call under way.
            frames = interpreter.read()
            if not frames and not interpreter.ended:
                interpreter.ask(self.recipe, [call])
                interpreters.start_ahead()
                frames = interpreter.read()
            if frames:
                return _result(frames[0])
            return Result(FAILED, f"its process ended: {describe_exit(interpreter.end())}")
        finally:
            interpreters.take_back(site)


def _result(frame: Frame) -> Result:
    kind, _, packed = frame
    if kind == RETURNED:
        return Result(DONE, "", packed)
    return Result(FAILED, pickle.loads(packed)[0][:200], packed)
