import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model.errors import InputError
from neartime.model.targets import Target, Terms, parse_target, parse_targets

seeded = settings(derandomize=True, max_examples=300)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("p99 < 2s", Target(2, 99)),
        (" P99.9<=500ms ", Target(0.5, 99.9)),
        ("p50 ≤ 1m", Target(60, 50)),
        ("p99 < 2s\n", Target(2, 99)),
        ("30s", Target(30)),
        (30, Target(30)),
    ],
)
def test_targets_as_people_write_them(text, target):
    assert parse_target(text) == target


@pytest.mark.parametrize("text", ["", "p99", "p99 > 2s", "p0 < 1s", "p999 < 1s", "0s", "-1", True])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError):
        parse_target(text)


def test_the_tightest_of_several_targets_is_the_limit():
    assert Terms(targets=parse_targets(["p99 < 2s", "p50 < 1s"])).limit == 1
    assert Terms(targets=parse_targets(None)).limit == math.inf


@seeded
@given(st.lists(st.sampled_from([*"p0199.e-< s=", "ms", "308"]), max_size=10).map("".join))
def test_any_text_gives_a_sound_target_or_a_refusal(text):
    try:
        target = parse_target(text)
    except InputError as refusal:
        assert repr(text) in str(refusal)
    else:
        assert 0 < target.seconds < math.inf
        assert 0 < target.percentile <= 100


@seeded
@given(st.floats(1e-9, 1e12), st.integers(1, 10**8))
def test_a_printed_target_reads_back(seconds, millionths):
    target = parse_target(str(Target(seconds, millionths / 1e6)))
    assert (target.seconds, target.percentile) == pytest.approx((seconds, millionths / 1e6))
