"""Targets given on the command line, in place of those in the files."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from neartime.model.errors import InputError, suggest
from neartime.model.targets import Target, Terms, parse_target

_FOR_A_CLASS = re.compile(r"([^<=]+)=(.*)", re.DOTALL)


def retarget(terms: set[Terms], targets: Iterable[str]) -> dict[Terms, Terms]:
    """What each becomes. `NAME=TARGET` is for that class, and a bare one for jobs with none."""
    classes = sorted({each.job_class for each in terms} - {""})
    named: dict[str, tuple[Target, ...]] = {}
    bare: tuple[Target, ...] = ()
    for text in targets:
        if not (match := _FOR_A_CLASS.fullmatch(text)):
            bare += (parse_target(text),)
        elif (name := match[1].strip()) in classes:
            named[name] = (*named.get(name, ()), parse_target(match[2].strip()))
        else:
            raise InputError(f"--target: no job has the class {name!r}. {suggest(name, classes)}")
    if bare and all(each.targets or each.job_class in named for each in terms):
        raise InputError("--target: every job has a target; to replace one, write CLASS=TARGET")
    return {
        each: replace(each, targets=named.get(each.job_class) or each.targets or bare)
        for each in terms
    }
