import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.live.commands.placeholders import fill_arguments, input_forms
from neartime.live.commands.shell import BASH, Script
from neartime.model.errors import InputError


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a/b.tar.gz", ["a/b.tar.gz", "a/b.tar", "b.tar.gz", "b.tar"]),
        ("a.d/b", ["a.d/b", "a.d/b", "b", "b"]),
        ("{/}.x", ["{/}.x", "{/}", "}.x", "}"]),
    ],
)
def test_the_input_s_forms(path, expected):
    assert fill_arguments(["{}", "{.}", "{/}", "{/.}"], input_forms(path)) == expected


def test_braces_that_name_nothing_are_left_alone():
    words = ["{print $1}", "{name}", "${slots}", "{a,b}", "{{}}", "${}", "{slots}"]
    filled = fill_arguments(words, {"": ["x"], "slots": ["2"]})
    assert filled == ["{print $1}", "{name}", "${slots}", "{a,b}", "{x}", "$x", "2"]


def test_several_files_are_several_arguments():
    values = {"inputs": ["a b", "c"]}
    assert fill_arguments(["{inputs}", "-i {inputs}"], values) == ["a b", "c", "-i a b c"]


def bash(script):
    return subprocess.run([*BASH, "-c", script], capture_output=True, check=True).stdout


# Each prints the value between brackets, from another kind of surroundings.
SURROUNDINGS = r"""printf '[%s]' {}  # it's a comment with {} in it
printf %s "[{}]" '[{}]' $'[{}]' \[{}\]
printf %s "$(printf '[%s]' {})" "$(printf %s "[{}]")" "`printf '[%s]' {}`"
head -c -1 <<END
[{}]
END
cat <<'END' >/dev/null
don't
END
: $((1 << 2)); printf %s "\"" "[{}]" | tail -c +2
"""
HOSTILE = [" ", "'", '"', "$(echo x)", "`echo x`", "\n", "\\", "*", ";", "-n", "{}", "é", "\udcff"]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(HOSTILE), min_size=1, max_size=5).map("".join))
def test_a_value_is_data_wherever_it_stands_in_a_script(value):
    printed = bash(Script(SURROUNDINGS, {""}).runnable({"": [value]}))
    assert printed == os.fsencode(f"[{value}]") * 10


def test_a_script_is_shown_as_it_could_be_typed():
    script = Script("printf '[%s]' {files} \"{}\" $(({slots} + 1))", {"", "files", "slots"})
    values = {"": ["it's"], "files": ["a b", "c"], "slots": ["2"]}
    assert bash(script.readable(values)) == bash(script.runnable(values)) == b"[a b][c][it's][3]"


def test_a_placeholder_in_a_quoted_here_document_is_refused():
    with pytest.raises(InputError, match="write <<END without quotes"):
        Script("python3 <<'END'\nopen('{}')\nEND", {""})
