import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model.errors import InputError
from neartime.model.units import (
    format_duration,
    format_size,
    parse_bandwidth,
    parse_duration,
    parse_rate,
    parse_size,
)

seeded = settings(derandomize=True, max_examples=300)


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_duration, "250ms", 0.25),
        (parse_duration, "1h30m", 5400),
        (parse_duration, " 1 Hour 5 min ", 3900),
        (parse_duration, "50µs", 5e-5),
        (parse_duration, 1e-7, 1e-7),
        (parse_duration, "2.5", 2.5),
        (parse_size, "64MiB", 64 * 2**20),
        (parse_size, "1.5 GB", 1.5e9),
        (parse_size, "4G", 4 * 2**30),
        (parse_size, 1000, 1000),
        (parse_bandwidth, "100MB/s", 1e8),
        (parse_bandwidth, "6GB/min", 1e8),
        (parse_rate, "300/min", 5),
        (parse_rate, 50, 50),
    ],
)
def test_amounts_as_people_write_them(parse, text, value):
    assert parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *(
            (parse_duration, text)
            for text in ("", "-1s", "1h30", "1,5s", "nan", "1e999", "2 weeks")
        ),
        *((parse_size, text) for text in ("", "-1", "1e999", "5 MB each", "100Mb")),
        *((parse_bandwidth, text) for text in ("100Mbps", "1Gb/s", "1MB/", "1MB/week")),
        *((parse_rate, text) for text in ("5x/s", "/s", "1e999/s", "1e308/ns")),
    ],
)
def test_anything_else_is_refused(parse, text):
    with pytest.raises(InputError):
        parse(text)


pieces = st.sampled_from([*"0159.e-+/ ", "308", "s", "ns", "m", "h", "B", "Gi", "µ", "İ", "ſ", "٣"])  # noqa: RUF001


@seeded
@given(st.lists(pieces, max_size=8).map("".join) | st.text(max_size=8) | st.floats())
@pytest.mark.parametrize("parse", [parse_duration, parse_size, parse_bandwidth, parse_rate])
def test_any_text_gives_a_finite_amount_or_a_refusal(parse, text):
    try:
        assert 0 <= parse(text) < math.inf
    except InputError as refusal:
        assert "expected" in str(refusal) or "bits or bytes" in str(refusal)


@seeded
@given(st.floats(1e-9, 1e9), st.integers(0, 2**60))
def test_what_is_printed_reads_back_to_three_digits(seconds, size):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.006)
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.006)
