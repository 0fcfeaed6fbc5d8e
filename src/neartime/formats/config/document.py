"""The tables of several TOML files as one, each value remembering the file that gave it."""

import json
import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from neartime.model.errors import InputError
from neartime.model.limits import MAX_NESTING, MAX_STAGES_PER_JOB

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

    from neartime.formats.config.fields import Table

Key = tuple[str | int, ...]  # such as ("job", 0, "command")
_Model = TypeVar("_Model", bound="Table")

_BARE_KEY = re.compile(r"[\w-]+")
# tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]{{0,80}}+(?:{_KEY_PART}\.){{{MAX_NESTING}}}", re.M)
_JOB_HEADER = re.compile(r"\[\[[ \t]*+job[ \t]*+\]\]")
_UNQUOTED_NAME = re.compile(
    r"\s*+(?:\[[A-Za-z0-9_.-]++[^\s\"'\]]|[A-Za-z0-9_.-]*+[/\x80-\U0010ffff])"
)
_QUOTE_IT = "A name needs quotes if it holds a dot, a slash, a bracket or a letter outside ASCII."
_MAX_PROBLEMS_SHOWN = 5
_EXPECTED = {
    "model_type": "a table",
    "dict_type": "a table",
    "list_type": "a list, in square brackets",
    "string_type": "text, in quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_too_short": "some text",
}


class Document:
    def __init__(self) -> None:
        self.tables: dict[str, Any] = {}
        self._origins: dict[Key, Path] = {}

    def add(self, text: str, path: Path) -> None:
        """Take in a file. Tables merge key by key, and `[[arrays]]` of tables are joined."""
        self._origins.setdefault((), path)
        self._merge(self.tables, _parse(text, path), (), path)

    def read(self, model: type[_Model]) -> _Model:
        """Validate the top-level tables that are fields of `model`, and ignore the others."""
        from pydantic import ValidationError  # a command given no file never pays for pydantic

        known = model.known_keys()
        try:
            return model.model_validate({k: v for k, v in self.tables.items() if k in known})
        except ValidationError as error:
            problems = self._problems(error.errors(include_url=False))
        raise InputError("\n".join(problems[:_MAX_PROBLEMS_SHOWN]))

    def file(self, *key: str | int) -> Path:
        """The file that holds a key, such as `file("job", 0)`."""
        while key and key not in self._origins:
            key = key[:-1]
        return self._origins.get(key, Path("configuration"))

    def folder(self, *key: str | int) -> Path:
        """The absolute folder that paths under this key are relative to."""
        return self.file(*key).absolute().parent

    def error(self, key: Key, problem: object) -> InputError:
        """An error that names the file and the key. Entries of an array count from 1."""
        place = "".join(map(_spell, key)).removeprefix(".")
        return InputError(": ".join(filter(None, [str(self.file(*key)), place, str(problem)])))

    def _merge(self, ours: dict[str, Any], theirs: dict[str, Any], at: Key, path: Path) -> None:
        for name, value in theirs.items():
            key = (*at, name)
            if name not in ours:
                ours[name] = value
                self._origins[key] = path
            elif isinstance(value, dict) and isinstance(ours[name], dict) and len(at) < MAX_NESTING:
                self._merge(ours[name], value, key, path)
            elif _is_array_of_tables(value) and _is_array_of_tables(ours[name]):
                for entry in value:
                    self._origins[(*key, len(ours[name]))] = path
                    ours[name].append(entry)
            elif value != ours[name]:
                both = f"{_show(ours[name])} here, but {_show(value)} in {path}"
                raise self.error(key, f"it is {both}; set it in one file only")

    def _problems(self, errors: list["ErrorDetails"]) -> list[str]:
        # Each member of a union reports its own failure at the same key.
        by_key: dict[Key, list[ErrorDetails]] = {}
        for error in errors:
            by_key.setdefault(self._key_of(error), []).append(error)
        return [str(self.error(key, _describe(group))) for key, group in by_key.items()]

    def _key_of(self, error: "ErrorDetails") -> Key:
        """Pydantic's location, without the names that it gives to the members of a union."""
        key: list[str | int] = []
        value: Any = self.tables
        for step in error["loc"]:
            in_table = isinstance(value, dict) and step in value
            if in_table or (isinstance(value, list) and isinstance(step, int)):
                key.append(step)
                value = value[step]
        if error["type"] == "missing":
            key.append(error["loc"][-1])
        elif error["type"] == "unknown_key":
            key.append(error["ctx"]["key"])
        return tuple(key)


def _parse(text: str, path: Path) -> dict[str, Any]:
    too_deep = InputError(f"{path}: nested deeper than the limit of {MAX_NESTING}")
    if _DEEP_KEY.search(text):
        raise too_deep
    # Parsing that many would take seconds.
    if any(job.count("[[job.stage]]") > MAX_STAGES_PER_JOB for job in _JOB_HEADER.split(text)):
        raise InputError(f"{path}: more than the limit of {MAX_STAGES_PER_JOB:,} stages in a job")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        hint = f". {_QUOTE_IT}" if _UNQUOTED_NAME.match(line) else ""
        raise InputError(f"{path}: not valid TOML: {error}: {line.strip()[:80]!r}{hint}") from None


def _describe(errors: list["ErrorDetails"]) -> str:
    expected = []
    for error in errors:
        if error["type"] == "missing":
            return "this key is required"
        if error["type"] == "unknown_key":
            dotted = error["loc"][:1] == ("node",) and isinstance(error["ctx"]["value"], dict)
            return f"unknown key. {_QUOTE_IT}" if dotted else error["msg"]
        if error["type"] == "value_error":
            return str(error["ctx"]["error"])
        wanted = re.sub(r"^\w+ should (be |have )?", "", error["msg"])
        wanted = wanted.replace("less than or equal to", "at most")
        wanted = wanted.replace("greater than or equal to", "at least")
        expected.append(_EXPECTED.get(error["type"], wanted.removesuffix(" after validation")))
    return f"expected {' or '.join(dict.fromkeys(expected))}, but found {_show(errors[0]['input'])}"


def _is_array_of_tables(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _spell(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step + 1}]"
    return "." + (step if _BARE_KEY.fullmatch(step) else _show(step))


def _show(value: object) -> str:
    if isinstance(value, dict):
        return "a table"
    try:
        text = json.dumps(value, ensure_ascii=False, default=str)
    except ValueError:
        return "a number too long to print"
    return text if len(text) <= 80 else f"{text[:77]}..."
