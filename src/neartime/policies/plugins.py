"""Users' own policies, from a file or an entry point, with their mistakes reported as such."""

import inspect
import sys
import traceback
from collections.abc import Callable
from hashlib import sha256
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Final, cast

from neartime.core.policy import Policy
from neartime.core.scheduler import Core
from neartime.core.state import Task, Worker
from neartime.model.errors import InputError, suggest
from neartime.model.reasons import Reason
from neartime.policies import options

ENTRY_POINT_GROUP: Final = "neartime.policies"

_PARSERS: Final[dict[str, options.Parser]] = {
    "bool": options.switch,
    "int": options.whole_number(),
    "float": options.number,
}


def installed_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def installed_class(name: str) -> type[Policy]:
    entry = entry_points(group=ENTRY_POINT_GROUP)[name]
    try:
        found = entry.load()
    except Exception as error:
        raise InputError(f"loading {entry.value} {_describe(error, '')}") from error
    return _checked(found, entry.value)


def class_in_file(path: Path, name: str) -> type[Policy]:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    # Named by its place, so that a file called `random.py` shadows nothing.
    module = ModuleType(f"neartime_policy_{sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"loading it {_describe(error, str(path))}") from error
    if name in vars(module):
        return _checked(vars(module)[name], name)
    defined = [
        key
        for key, value in vars(module).items()
        if inspect.isclass(value) and value.__module__ == module.__name__
    ]
    problem = f"it has no class {name!r}" if name else f"name a class, as in {path.name}:Mine"
    raise InputError(f"{problem}. {suggest(name, defined)}")


def parsers_of(policy_class: type[Policy]) -> dict[str, options.Parser]:
    """Its constructor's parameters after the core, read by their annotations or defaults."""
    constructor = cast(Any, policy_class).__init__
    if not inspect.isfunction(constructor):
        return {}
    parsers: dict[str, options.Parser] = {}
    for parameter in list(inspect.signature(constructor).parameters.values())[2:]:
        kind = parameter.annotation
        if kind is parameter.empty:
            kind = type(parameter.default)
        type_name = kind.__name__ if isinstance(kind, type) else str(kind)
        parsers[parameter.name] = _PARSERS.get(type_name.removesuffix(" | None"), str)
    return parsers


class Guarded(Policy):
    """Passes every call to a user's policy, and names the place of whatever that raises."""

    def __init__(self, core: Core, policy_class: Any, /, **settings: object) -> None:
        super().__init__(core)
        self.name: str = policy_class.__name__
        self.file: str = getattr(sys.modules.get(policy_class.__module__), "__file__", None) or ""
        self.policy: Policy = self._call(lambda: policy_class(core, **settings))
        if not hasattr(self.policy, "core"):
            raise InputError(f"policy {self.name}: its __init__ must call super().__init__(core)")

    def takes(self, task: Task) -> bool:
        return bool(self._call(lambda: self.policy.takes(task)))

    def arrived(self, task: Task) -> None:
        self._call(lambda: self.policy.arrived(task))

    def freed(self, worker: Worker) -> None:
        self._call(lambda: self.policy.freed(worker))

    def finished(self, task: Task) -> None:
        self._call(lambda: self.policy.finished(task))

    def withdrawn(self, task: Task) -> None:
        self._call(lambda: self.policy.withdrawn(task))

    def moved(self, task: Task, worker: Worker) -> None:
        self._call(lambda: self.policy.moved(task, worker))

    def woken(self, token: object) -> None:
        self._call(lambda: self.policy.woken(token))

    def honours_targets(self) -> bool:
        return bool(self._call(lambda: self.policy.honours_targets()))

    def why_waiting(self, task: Task) -> Reason:
        reason: Reason = self._call(lambda: self.policy.why_waiting(task))
        return reason

    def _call(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Exception as error:
            raise InputError(f"policy {self.name} {_describe(error, self.file)}") from error


def _checked(found: Any, name: str) -> type[Policy]:
    if not (inspect.isclass(found) and issubclass(found, Policy)):
        raise InputError(f"{name} is not a subclass of neartime.Policy")
    for method, argument in (("arrived", "task"), ("freed", "worker")):
        if getattr(found, method) is getattr(Policy, method):
            raise InputError(f"{name} must define {method}(self, {argument})")
    return found


def _describe(error: BaseException, file: str) -> str:
    """What was raised, and the innermost line of the user's file that led to it."""
    frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename == file]
    place = f" at {file}:{frames[-1].lineno}, in {frames[-1].name}" if frames else ""
    return f"raised {type(error).__name__}{place}: {error}"
