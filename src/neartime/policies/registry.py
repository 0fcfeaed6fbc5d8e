"""From a policy's name and options, as users write them, to something that makes the policy."""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Final

from neartime.core.policy import Policy, PolicyFactory
from neartime.model.errors import InputError, suggest
from neartime.model.limits import MAX_NODES, MAX_SLOTS_PER_NODE
from neartime.model.units import parse_duration
from neartime.planning.mix import TaskType
from neartime.policies.options import (
    Parser,
    count_or_share,
    names,
    parse_options,
    positive,
    switch,
    whole_number,
)

DEFAULT_POLICY: Final = "neartime"

BUILT_IN: Final = {
    "neartime": "default.policy:Neartime",
    "fifo": "fifo:Fifo",
    "fluid": "fluid:Fluid",
    "c-mu": "c_mu:CMu",
    "jsq-maxweight": "jsq_maxweight:JsqMaxWeight",
    "pandas": "pandas:Pandas",
    "balanced-pandas": "balanced_pandas:BalancedPandas",
    "locality-aware": "locality_aware:LocalityAware",
    "locality-only": "locality_only:LocalityOnly",
    "load-balancing": "load_balancing:LoadBalancing",
    "delay": "delay:Delay",
    "pigeon": "pigeon:Pigeon",
    "mslo": "mslo:Mslo",
}

_COUNT: Final = whole_number(1, MAX_NODES * MAX_SLOTS_PER_NODE)
_PIGEON_OPTIONS: Final[dict[str, Parser]] = {
    "group": _COUNT,
    "reserved": count_or_share,
    "weight": _COUNT,
    "message": parse_duration,
    "cutoff": parse_duration,
    "short": names,
}
OPTIONS: Final[dict[str, dict[str, Parser]]] = {
    "c-mu": {"b": positive},
    "jsq-maxweight": {"levels": whole_number(2, 4)},
    "pandas": {"prefer_local": switch, "threshold": switch},
    "delay": {
        "wait": parse_duration,
        "rack_wait": parse_duration,
        "zone_wait": parse_duration,
        "oldest_first": switch,
    },
    "pigeon": _PIGEON_OPTIONS,
    "mslo": _PIGEON_OPTIONS,
}

_IN_FILE: Final = re.compile(r"(.*?\.py)(?::(.*))?", re.DOTALL)


def load_policy(text: str, mix: Sequence[TaskType] = ()) -> PolicyFactory:
    """Read `name`, `name:option=value,...` or `file.py:Class:option=value,...`.

    `fluid` plans for the mix, and with none measures its own.
    """
    try:
        return _load(text.strip(), mix)
    except InputError as error:
        raise InputError(f"policy {text!r}: {error}") from error.__cause__


def wants_mix(text: str) -> bool:
    """Whether the policy has a use for a mix, which can take long to work out."""
    return text.partition(":")[0].strip() == "fluid"


def policy_file(text: str) -> tuple[Path, str] | None:
    """For a policy in a user's file: its absolute path, and the class and options that follow."""
    in_file = _IN_FILE.fullmatch(text.strip())
    if in_file is None:
        return None
    path = os.path.expanduser(in_file[1])  # noqa: PTH111 (Path's raises for an unknown user)
    return Path(path).absolute(), in_file[2] or ""


def anchor_policy(text: str) -> str:
    """The same policy, for a process that has another working folder."""
    own = policy_file(text)
    return f"{own[0]}:{own[1]}" if own else text


def _load(text: str, mix: Sequence[TaskType]) -> PolicyFactory:
    name, _, written = text.partition(":")
    if name not in BUILT_IN:
        return _load_users(text)
    options = parse_options(written, OPTIONS.get(name, {}))
    if "cutoff" in options and "short" in options:
        raise InputError("give either cutoff or short, since each says which jobs are short")
    if wants_mix(name):
        options["mix"] = mix
    module, _, class_name = BUILT_IN[name].partition(":")
    make: Callable[..., Policy] = getattr(import_module(f"neartime.policies.{module}"), class_name)
    return partial(make, **options)


def _load_users(text: str) -> PolicyFactory:
    # Reading the installed packages' entry points is slow, so built-in policies skip all this.
    from neartime.policies.plugins import (
        Guarded,
        class_in_file,
        installed_class,
        installed_names,
        parsers_of,
    )

    name, _, written = text.partition(":")
    if own := policy_file(text):
        class_name, _, written = own[1].partition(":")
        policy_class = class_in_file(own[0], class_name)
    elif name in installed_names():
        policy_class = installed_class(name)
    else:
        raise InputError(f"unknown policy. {suggest(name, [*BUILT_IN, *installed_names()])}")
    options = parse_options(written, parsers_of(policy_class))
    return lambda core: Guarded(core, policy_class, **options)
