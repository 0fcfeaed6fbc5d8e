import json
import tracemalloc
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neartime
from neartime.simulation.loading import load_source


def write(path, count, seed=0, swaps=0, last=None):
    random = Random(seed)
    lines = [
        {"job": f"j{n}", "at": n / 3, "class": "web", "tasks": [{"work": random.random()}]}
        for n in range(count)
    ]
    for _ in range(swaps):
        lines.append(lines.pop(random.randrange(count)))
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines + ([last] if last else [])))
    return path


@settings(derandomize=True, max_examples=12, deadline=None)
@given(count=st.integers(1, 2_500), seed=st.integers(0, 9), swaps=st.integers(0, 2))
def test_it_gives_what_reading_whole_gives_in_any_order(tmp_path_factory, count, seed, swaps):
    trace = write(tmp_path_factory.mktemp("trace") / "t.jsonl", count, seed, swaps)
    whole = load_source(trace=trace, workers=2)

    streamed = neartime.simulate(trace=trace, workers=2)

    assert streamed[0] == whole.run().summary
    assert streamed.notes == whole.config.notes != []


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"job": "x", "at": 1e4, "tasks": [{"wrok": 1}]}, "line 2001"),
        ({"job": "x", "at": 1e4, "slots": 9, "tasks": [{"work": 1}]}, "needs 9 slots"),
    ],
)
@pytest.mark.parametrize("seeds", [1, 2])
def test_a_mistake_at_the_end_is_still_an_error(tmp_path, last, message, seeds):
    with pytest.raises(neartime.InputError, match=message):
        neartime.simulate(trace=write(tmp_path / "t", 2_000, last=last), workers=2, seeds=seeds)


def test_it_keeps_under_half_as_much_in_memory(tmp_path):
    trace = write(tmp_path / "t.jsonl", 10_000)

    def kept(streams):
        tracemalloc.start()
        source = load_source(trace=trace, workers=2, streams=streams)
        source.run()
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    assert kept(False) > 2 * kept(True)
