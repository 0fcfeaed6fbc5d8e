"""The reference names every flag, key, variable and public name, each where it belongs."""

import re
from typing import get_args, get_origin

import click
import pytest

import neartime
from neartime.cli import exits
from neartime.cli.main import main
from neartime.formats.config.cluster import ClusterTables
from neartime.formats.config.fields import Table
from neartime.formats.config.jobs import JobTable
from neartime.formats.config.scenario import ScenarioTables
from neartime.service.client import Client
from tests.support.pages import DOCS
from tests.support.places import ROOT

_, *PARTS = re.split(r"(?m)^#+ (.*)\n", (DOCS / "reference.md").read_text(encoding="utf-8"))
SECTIONS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


class EveryTable(ClusterTables, ScenarioTables):
    job: list[JobTable]


def section(name):
    """The one whose heading has this as code, with the sections that it links to; or nothing."""
    text = "".join(text for heading, text in SECTIONS.items() if f"`{name}`" in heading)
    shared = (
        t for heading, t in SECTIONS.items() if f"(#{heading.lower().replace(' ', '-')})" in text
    )
    return text + "".join(shared)


def named_in(text):
    """The first word of each piece of code."""
    return {code.split()[0] for code in re.findall(r"`([^`]+)`", text)}


def commands(group, *path):
    for name in group.list_commands(None):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from commands(command, *path, name)
        else:
            yield " ".join([*path, name]), command


def table_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return annotation
    return next(filter(None, map(table_in, get_args(annotation))), None)


def keys(model, header="", prefix=""):
    """Each with its table's header. A table with no section of its own has dotted keys."""
    for key, field in zip(model.known_keys(), model.model_fields.values(), strict=True):
        path = f"{header.strip('[]')}.{key}".removeprefix(".")
        forms = {list: f"[[{path}]]", dict: f"[{path}.NAME]"}
        own = forms.get(get_origin(field.annotation), f"[{path}]")
        if (inner := table_in(field.annotation)) is None:
            yield (header, prefix + key) if header else (f"[{key}]", None)
        elif section(own) or not header:
            yield from keys(inner, own)
        else:
            yield from keys(inner, header, f"{key}.")


@pytest.mark.parametrize("name", dict(commands(main)))
def test_a_command_is_there_with_all_its_flags(name):
    options = [each for each in dict(commands(main))[name].params if isinstance(each, click.Option)]
    assert section(name)
    assert {flag for option in options for flag in option.opts} - named_in(section(name)) == set()


def test_no_flag_is_there_that_no_command_has():
    every = [main, *dict(commands(main)).values()]
    flags = {flag for command in every for option in command.params for flag in option.opts}
    listed = {word for word in named_in("".join(SECTIONS.values())) if re.match(r"--?\w", word)}
    assert listed - flags == {"-h", "--help"}


def test_every_table_is_there_with_all_its_keys():
    found = list(keys(EveryTable))
    assert {("[[job.stage]]", "leave_in"), ("[data.NAME]", "hot.reads")} < set(found)
    assert [header for header, _ in found if not section(header)] == []
    assert [pair for pair in found if pair[1] and pair[1] not in named_in(section(pair[0]))] == []


def test_every_exit_code_is_there():
    codes = {0} | {code for name, code in vars(exits).items() if name.isupper()}
    assert set(map(int, re.findall(r"(?m)^\| (\d+) ", SECTIONS["Exit codes"]))) == codes


def test_every_variable_is_there():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    variables = set(re.findall(r'"(NEARTIME_[A-Z_]+)"', source))
    assert "NEARTIME_URL" in variables
    assert variables - named_in(SECTIONS["Environment variables"]) == set()


def test_every_public_name_is_there():
    rows = re.findall(r"(?m)^\|(.*?)\|", SECTIONS["Python"])
    assert named_in("".join(rows)) == set(neartime.__all__)


@pytest.mark.parametrize(
    ("name", "kind"), [("Cluster", neartime.Cluster), ("File", neartime.File), ("connect", Client)]
)
def test_every_public_method_is_there(name, kind):
    (row,) = re.findall(rf"(?m)^\| `{name}` .*", SECTIONS["Python"])
    assert {each for each in vars(kind) if not each.startswith("_")} - named_in(row) == set()
