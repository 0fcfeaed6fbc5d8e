"""Files on the nodes as arguments, and the pickling of calls that may hold them."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from neartime.live.files.refs import FileRef
from neartime.live.functions.child import pack, path_of

_named: ContextVar[list[FileRef]] = ContextVar("the files that the value being packed names")
_by_value_lock = threading.RLock()


class File:
    """A file in the nodes' data folders. A task gets it as a `Path` on the node where it runs."""

    __slots__ = ("_ref",)

    def __init__(self, ref: FileRef) -> None:
        self._ref = ref

    @property
    def name(self) -> str:
        """Relative to the data folders."""
        return self._ref.name

    @property
    def size(self) -> int:
        return self._ref.size

    @property
    def holders(self) -> tuple[str, ...]:
        return tuple(self._ref.stamps)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<File {self.name!r} on {', '.join(self.holders)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        named = _named.get(None)
        if named is None:
            return (File, (self._ref,))
        named.append(self._ref)
        return (path_of, (self.name,))


def pack_with_files(value: object) -> tuple[bytes, list[FileRef]]:
    named: list[FileRef] = []
    token = _named.set(named)
    try:
        return pack(value), named
    finally:
        _named.reset(token)


def search_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100 - Path is far slower


@contextmanager
def own_modules_by_value() -> Iterator[None]:
    """Have the code of the modules beside the script travel, for nodes that lack its folder."""
    folder = Path(sys.path[0]).absolute()
    with _by_value_lock:
        registered = cloudpickle.list_registry_pickle_by_value()
        own = [
            module
            for name, module in sys.modules.copy().items()
            if "." not in name and name not in registered and _lies_in(module, name, folder)
        ]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)


def _lies_in(module: ModuleType, name: str, folder: Path) -> bool:
    stem = f"{folder}{os.sep}{name}"
    file = getattr(module, "__file__", None)
    return name != "neartime" and file in (f"{stem}.py", f"{stem}{os.sep}__init__.py")
