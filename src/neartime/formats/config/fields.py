"""The base of every table's model, and the field types that tables share."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, model_validator
from pydantic_core import PydanticCustomError

from neartime.model.errors import InputError, suggest
from neartime.model.levels import LEVEL_NAMES
from neartime.model.limits import MAX_SLOTS_PER_NODE
from neartime.model.targets import Target, parse_targets
from neartime.model.units import parse_bandwidth, parse_duration, parse_rate, parse_size

_Value = TypeVar("_Value")


class Table(BaseModel):
    """A TOML table. Values are not coerced, so declare arrays as `list`, never as `tuple`.

    A validator reports a problem by raising `InputError`; the file and the key are added to it.
    """

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        known = cls.known_keys()
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                context = {"key": key, "value": table[key], "hint": suggest(key, known)}
                raise PydanticCustomError("unknown_key", "unknown key. {hint}", context)
        return table


def _written(parse: Callable[[str | float], _Value]) -> PlainValidator:
    """Any other type of value is refused in the parser's own words."""
    return PlainValidator(lambda value: parse(value if type(value) in (int, float) else str(value)))


def _parse_targets(value: object) -> tuple[Target, ...]:
    return parse_targets([str(item) for item in (value if isinstance(value, list) else [value])])


def parse_level(name: str | float) -> int:
    if name not in LEVEL_NAMES:
        raise InputError(f"{name!r} is not a level. {suggest(str(name), LEVEL_NAMES)}")
    return LEVEL_NAMES.index(name)


Duration = Annotated[float, _written(parse_duration)]  # seconds
Size = Annotated[int, _written(parse_size)]  # bytes
Bandwidth = Annotated[float, _written(parse_bandwidth)]  # bytes per second
Rate = Annotated[float, _written(parse_rate)]  # events per second
Level = Annotated[int, _written(parse_level)]
Targets = Annotated[tuple[Target, ...], PlainValidator(_parse_targets)]  # one, or a list
Slots = Annotated[int, Field(ge=1, le=MAX_SLOTS_PER_NODE)]
Text = Annotated[str, Field(min_length=1)]
Fraction = Annotated[float, Field(ge=1e-6, le=1)]


class Speeds(Table):
    """Fractions of local speed."""

    rack: Fraction | None = None
    zone: Fraction | None = None
    remote: Fraction | None = None
