"""What holds for all the formats alike."""

import gzip
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model.errors import InputError
from tests.support.format_samples import SAMPLES

every_format = pytest.mark.parametrize("name", SAMPLES)

WAYS_TO_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n\t\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t \n"),
    "indented": lambda text: "  " + text.replace("\n", "\n  "),
    "no last line feed": str.rstrip,
    "gzip": lambda text: gzip.compress(f"\ufeff{text}".encode()),
}


@every_format
@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_file_reads_the_same_however_it_was_saved(save, name, way):
    text, read = SAMPLES[name]
    assert read(save(WAYS_TO_SAVE[way](text))) == read(save(text))


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="no named descriptors")
@pytest.mark.parametrize("name", ["slurm", "fsck", "native"])
def test_a_pipe_reads_like_a_file(save, name):
    text, read = SAMPLES[name]
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(text.encode()))
    os.close(writer)
    assert read(f"/dev/fd/{reader}") == read(save(text))
    os.close(reader)


@every_format
def test_other_encodings_and_damaged_gzip_are_refused(save, name):
    text, read = SAMPLES[name]
    with pytest.raises(InputError, match="not UTF-8"):
        read(save(text.encode("utf-16")))
    with pytest.raises(InputError, match="not UTF-8"):
        read(save(text.encode() + b"\n\xe9\n"))
    with pytest.raises(InputError, match="damaged or cut short"):
        read(save(gzip.compress(text.encode())[:-9]))


ODD_TOKENS = [
    "", " ", "\n", "\t", "-1", "0", "nan", "inf", "1e999", "9" * 400, "9" * 5000, "²", "٣", "1_0",
    "null", "true", "[]", "{}", '""', *"[]{}\"'\\/,;=#:.-_", "\\u0000", "\\ud800", "\x1b", "\u2028",
]  # fmt: skip


@every_format
@settings(derandomize=True, deadline=None, max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)))
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, name, data):
    text, read = SAMPLES[name]
    tokens = re.findall(r'"[^"]*"|[\w.]+|.', text, re.DOTALL)
    for _ in range(data.draw(st.integers(1, 4))):
        place = data.draw(st.integers(0, len(tokens) - 1))
        tokens[place] = data.draw(st.sampled_from(ODD_TOKENS) | st.sampled_from(tuple(tokens)))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text("".join(tokens), encoding="utf-8")
    try:
        read(path)
    except InputError as refusal:
        assert str(path) in str(refusal)
