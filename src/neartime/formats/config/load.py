"""Reads cluster, jobs and scenario files into one configuration.

A command validates its own top-level tables with a model whose fields are those tables:

    class JobTables(Table):
        job: list[Job] = []

    jobs = config.read(JobTables).job
    folder = config.folder("job", 0)
    raise config.error(("job", 0, "class"), "no such class")
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from neartime.formats.config.document import Document
from neartime.formats.mixups import meant_for
from neartime.formats.source import Source
from neartime.formats.topologies import read_foreign_topology
from neartime.formats.topologies.layout import Layout
from neartime.model.errors import InputError, suggest
from neartime.model.limits import MAX_CONFIG_BYTES
from neartime.model.targets import Terms
from neartime.model.topology import Topology

# Top-level keys of jobs.py and scenario.py. A command that has no use for one ignores it.
OTHER_TABLES = ("job", "simulation", "data", "workload", "fault")


class Config(Document):
    def __init__(self) -> None:
        super().__init__()
        self.topology = Topology()  # no nodes when none is declared
        self.classes: dict[str, Terms] = {}
        self.notes: list[str] = []  # what the user should know of how a foreign file was read

    @property
    def reserves(self) -> dict[str, int]:
        """Slots kept free, by class."""
        return {name: terms.reserve for name, terms in self.classes.items() if terms.reserve}


def load_config(
    paths: Iterable[Path | str | None] = (), given: Mapping[str, Any] | None = None
) -> Config:
    """Read our TOML and other tools' topology files, told apart by content. Skips each `None`.

    `given` holds further tables, from a program.
    """
    config = Config()
    layout = Layout()
    files = {Path(path).absolute(): Path(path) for path in paths if path is not None}
    if given:
        config.tables = deepcopy(dict(given))
    elif not files:
        return config
    for path in files.values():
        source = Source(path)
        with meant_for("--cluster", source):
            if not read_foreign_topology(source, layout):
                config.add(source.text(MAX_CONFIG_BYTES), path)
    return _interpret(config, layout)


def parse_config(text: str, path: Path) -> Config:
    """Read the TOML of a file that somebody else has opened."""
    config = Config()
    config.add(text, path)
    return _interpret(config, Layout())


def declared_class(name: str, classes: Mapping[str, Terms]) -> Terms:
    if name not in classes:
        raise InputError(f"no [class] table declares {name!r}. {suggest(name, classes)}")
    return classes[name]


def _interpret(config: Config, layout: Layout) -> Config:
    # Imported here because pydantic takes a tenth of a second.
    from neartime.formats.config.cluster import ClusterTables, build_classes, build_topology

    known = [*ClusterTables.known_keys(), *OTHER_TABLES]
    for name in config.tables:
        if name not in known:
            raise config.error((name,), f"unknown key. {suggest(name, known)}")
    tables = config.read(ClusterTables)
    config.topology = build_topology(tables, config, layout)
    config.classes = build_classes(tables)
    config.notes = layout.notes
    return config
