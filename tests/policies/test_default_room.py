from random import Random

import pytest

from neartime.model.topology import Node
from tests.support.playground import engine_on, job, nodes, of, play, rows_of, slot_seconds

GIB = 1 << 30


def stream(seconds, until, every, **settings):
    return [job("small", 1, seconds, at=n * every, **settings) for n in range(int(until / every))]


@pytest.mark.parametrize("every", [0.1, 0.3, 0.6])
def test_a_wide_task_starts_after_two_rounds_of_a_stream_of_narrow_ones(every):
    rows = play(nodes(1, 4), [*stream(1.0, 60, every), job("wide", 1, 1.0, at=3.05, slots=4)])

    (wide,) = of(rows, "wide")
    assert sum(3.05 < row.start < wide.start for row in of(rows, "small")) <= 8


def test_a_later_task_that_fits_in_memory_starts_at_once():
    jobs = [
        job("first", 1, 100.0, memory=6 * GIB),
        job("large", 1, 1.0, at=1.0, memory=6 * GIB),
        job("small", 1, 1.0, at=50.0, memory=GIB),
    ]
    rows = play(nodes(1, 4, memory=8 * GIB), jobs)

    assert of(rows, "small")[0].start == 50.0
    assert of(rows, "large")[0].start == 100.0


def test_small_tasks_do_not_starve_one_that_needs_much_memory():
    jobs = [*stream(1.0, 60, 0.3, memory=2 * GIB), job("large", 1, 1.0, at=3.05, memory=7 * GIB)]
    rows = play(nodes(1, 4, memory=8 * GIB), jobs)

    assert of(rows, "large")[0].start < 7


def test_an_urgent_task_pauses_as_little_as_it_needs():
    jobs = [
        job("wide", 1, 9.0, slots=6),
        job("narrow", 2, 9.0),
        job("urgent", 1, 1.0, at=1.0, target="5s", slots=2),
    ]
    rows = play(nodes(1, 8), jobs)

    assert [row.job for row in rows if row.outcome == "paused"] == ["narrow", "narrow"]


@pytest.mark.parametrize("seed", range(3))
def test_mixed_widths_keep_unequal_nodes_busy(seed):
    random = Random(seed)
    sizes = [16, 16, 24, 32, 64, 8]
    cluster = [Node(f"n{n}", slots=slots, memory=slots * 4 * GIB) for n, slots in enumerate(sizes)]
    widths = [random.randint(1, 16) for _ in range(600)]
    jobs = [
        job(
            str(n),
            1,
            random.expovariate(1.0),
            slots=slots,
            memory=slots * random.randint(1, 4) * GIB,
        )
        for n, slots in enumerate(widths)
    ]
    rows = rows_of(engine_on(cluster).run(jobs))

    until = max(row.start for row in rows)
    busy = sum(slot_seconds([row], 0, until) * widths[int(row.job)] for row in rows)
    assert busy / (sum(sizes) * until) >= 0.9
