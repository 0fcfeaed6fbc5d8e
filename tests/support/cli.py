"""The `neartime` command, in this process and as a new one."""

import sys

from click.testing import CliRunner

from neartime.cli.main import main

NEARTIME = (sys.executable, "-m", "neartime")


def invoke(*arguments, code=0):
    """Run it in this process, and check its exit code."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result
