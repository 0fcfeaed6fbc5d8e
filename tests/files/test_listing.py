import os
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.live.files.folder import Folder
from neartime.live.files.patterns import Pattern, escape
from neartime.live.files.refs import FileError, Stamp
from neartime.model.errors import InputError
from tests.support.running import write_files

NAMES = ["a.log", ".hidden.log", "b.txt", "x/c.log", "x/y/d.log", "x/.git/e.log", "new\nline.log"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.log", ["a.log", "new\nline.log"]),
        ("./x/*.log", ["x/c.log"]),
        ("**/?.log", ["a.log", "x/c.log", "x/y/d.log"]),
        ("x/**", ["x/c.log", "x/y/d.log"]),
        (".*", [".hidden.log"]),
        ("[!a].*", ["b.txt"]),
        ("[!-b].*", ["a.log"]),
        ("[^-.]/c.log", ["x/c.log"]),
        ("[a-b].*", ["a.log", "b.txt"]),
        ("{folder}/{name}.log", ["x/c.log"]),
        ("nowhere/*", []),
    ],
)
def test_patterns_match_as_in_a_shell(tmp_path, pattern, expected):
    write_files(tmp_path, dict.fromkeys(NAMES, ""))
    assert sorted(Folder(tmp_path, "it").stamps([pattern], [])) == expected


def test_a_repeated_wildcard_has_one_value():
    pattern = Pattern("{sample}/{sample}_{lane}.fq")
    assert pattern.match("s1/s1_L2.fq") == {"sample": "s1", "lane": "L2"}
    assert pattern.match("s1/s2_L2.fq") is None


@settings(derandomize=True)
@given(
    st.lists(
        st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]", "]", "+"]), min_size=1, max_size=5
    ),
    st.text("ab]+", min_size=1, max_size=5),
)
def test_patterns_agree_with_fnmatch(pieces, name):
    text = "".join(pieces)
    assert (Pattern(text).match(name) is not None) == fnmatchcase(name, text)


@settings(derandomize=True)
@given(st.text("ab*?[]{}!^-\\\n", min_size=1, max_size=8))
def test_an_escaped_name_matches_itself_only(name):
    assert Pattern(escape(name)).match(name) == {}
    assert Pattern(escape(name)).match(name + "a") is None


def test_files_come_in_name_order_with_all_their_holders(network):
    nodes = network({"b1/a": "same", "a1/b": "1", "a2/a": "same"})
    os.utime(nodes.data / "a2/a", (1, 1))
    found = nodes.find("*")
    assert [(name, list(ref.stamps)) for name, ref in found.items()] == [
        ("a", ["a2", "b1"]),
        ("b", ["a1"]),
    ]


@pytest.mark.parametrize("other", ["longer", "two"])
def test_nodes_that_disagree_are_both_named(network, other):
    nodes = network({"a1/f": "one", "b2/f": other})
    for node in ("a1", "b2"):
        os.utime(nodes.data / node / "f", (1, 1))
    with pytest.raises(InputError, match="a1 and b2 disagree about 'f'"):
        nodes.find("*")


@pytest.mark.parametrize("pattern", ["../secret", "x/../../secret", "/etc/hostname"])
def test_a_name_cannot_leave_the_data_folders(network, pattern):
    with pytest.raises(InputError, match="leads outside"):
        network({"secret": "", "a1/x/f": ""}).find(pattern)


def test_links_are_followed_only_within_the_folder(tmp_path):
    write_files(tmp_path, {"secret/key": "s", "data/real": "r"})
    (tmp_path / "data/inside").symlink_to("real")
    (tmp_path / "data/file").symlink_to("../secret/key")
    (tmp_path / "data/folder").symlink_to("../secret")
    folder = Folder(tmp_path / "data", "the data folder")
    assert list(folder.stamps([], ["inside"])) == ["inside"]
    for name in ("file", "folder/key", "../secret/key"):
        with pytest.raises(FileError, match="leads outside the data folder"):
            folder.read(name, Stamp(1, 0), 0, 1)
