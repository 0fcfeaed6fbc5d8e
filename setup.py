"""Compiles the hot path with mypyc. Where that can't be done, the same source runs interpreted."""

import os
import sys
from pathlib import Path

from setuptools import setup

HOT_PATH = [
    "core/*.py",
    "jobs/*.py",
    "policies/**/*.py",
    "formats/traces/native.py",
    "model/runlog.py",
    "simulation/engine.py",
]
# An editable install would leave compiled modules beside the source, to shadow later edits. The
# others only describe or pack the source.
UNCOMPILED_COMMANDS = {"editable_wheel", "egg_info", "dist_info", "sdist"}


def extensions():
    if os.environ.get("NEARTIME_INTERPRETED") or UNCOMPILED_COMMANDS.intersection(sys.argv):
        return []
    from mypyc.build import mypycify

    package = Path("src/neartime")
    sources = sorted(
        str(path)
        for pattern in HOT_PATH
        for path in package.glob(pattern)
        if path.name != "__init__.py"
    )
    # mypy would otherwise spend minutes on whichever of our libraries are installed already.
    flags = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    flags += ["--no-warn-unused-configs", "--allow-subclassing-any", "--no-warn-return-any"]
    modules = mypycify([*flags, *sources], opt_level="3", debug_level="0", group_name="neartime")
    for module in modules:
        module.optional = True
        if sys.platform != "win32":
            # Calls between exported functions could be neither inlined nor made directly.
            module.extra_compile_args = [
                *module.extra_compile_args,
                "-fvisibility=hidden",
                "-fno-plt",
            ]
    return modules


setup(ext_modules=extensions())
