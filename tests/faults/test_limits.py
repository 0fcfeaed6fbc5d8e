import re
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime import InputError
from neartime.live.commands.shell import Script
from neartime.live.files.patterns import Pattern
from neartime.model import limits
from neartime.model.units import format_size
from tests.support.oversized_jobs import OVERSIZED_JOBS, refusal
from tests.support.places import ROOT

PAGE = ROOT / "docs" / "guarantees.md"
SYNTAX = [
    *"*?[]!^-\\/.{}'\"`$()#<\n\t a0é\udc80",
    "**",
    "{a}",
    "{}",
    "<<",
    "<<'E'",
    "E",
    "--",
    "&&",
]
texts = st.lists(st.sampled_from(SYNTAX), max_size=14).map("".join)
fuzz = settings(derandomize=True, deadline=None, max_examples=600)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
@pytest.mark.parametrize("name", OVERSIZED_JOBS)
def test_a_job_past_a_limit_is_refused_within_a_gigabyte(tmp_path, name):
    code, message, _ = refusal(name, tmp_path)
    assert code == 2, message
    assert re.search(r"the limit of|expected (at most|1 to)|not in the range", message)
    assert len(message) < 500
    assert not (tmp_path / "started").exists()


def test_the_page_of_guarantees_states_every_limit():
    rows = re.findall(r"(?m)^\|[^|]+\| ([\d,]+(?: MiB)?)[^|]*\| `(MAX_\w+)` \|", PAGE.read_text())
    assert {name: text.replace(" ", "") for text, name in rows} == {
        name: format_size(value) if name.endswith("_BYTES") else f"{value:,.0f}"
        for name, value in vars(limits).items()
        if name.startswith("MAX_")
    }


@fuzz
@given(texts, texts)
@pytest.mark.filterwarnings("error")
def test_any_pattern_is_read_or_refused(text, name):
    with suppress(InputError):
        pattern = Pattern(text)
        assert pattern.match(name) is None or name.startswith(pattern.prefix.rstrip("/"))


@fuzz
@given(texts)
def test_scanning_a_script_changes_only_its_placeholders(text):
    with suppress(InputError):
        assert Script(text, {"a"}).readable({"a": ["0a0"]}).replace("{a}", "0a0") == text.replace(
            "{a}", "0a0"
        )
