"""Tiny tasks share Dask tasks, and nothing that users see may show it."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neartime
from neartime.live.scheduler.bundles import share_out
from tests.support.functions import hold
from tests.support.running import pid_in, runs_table, until


@pytest.fixture
def marks(tmp_path):
    """A function that counts its calls by argument, and the counts."""

    def mark(number):
        with (tmp_path / "marks").open("a") as file:
            file.write(f"{number}\n")
        return number

    (tmp_path / "marks").touch()
    return mark, lambda: Counter(map(int, (tmp_path / "marks").read_text().split()))


def was_bundled(job):
    return any(r.code == "bundled" for task in job.explain().tasks for r in task.reasons)


def test_under_pauses_each_task_runs_once_and_no_rows_overlap(tmp_path, marks):
    mark, counts = marks
    with neartime.Cluster(slots=1) as cluster:
        job = cluster.map(mark, range(6000), name="tiny")
        while not job.done():
            assert cluster.submit(abs, -1, target="1h").result() == 1
            job.wait(0.02)
        cluster.write_runs(tmp_path / "runs.csv")
    assert job.results() == list(range(6000))
    assert counts() == Counter(range(6000))
    assert was_bundled(job)
    rows = runs_table(tmp_path / "runs.csv")
    done = [int(row["task"]) for row in rows if (row["job"], row["outcome"]) == ("tiny", "done")]
    assert sorted(done) == list(range(6000))
    assert any(row["outcome"] == "paused" for row in rows)
    spans = sorted((float(row["start"]), float(row["end"])) for row in rows)
    assert all(float(row["arrived"]) <= float(row["start"]) <= float(row["end"]) for row in rows)
    # A task that ended while paused has a last row that takes no time.
    spans = [(start, end) for start, end in spans if end > start]
    assert all(first[1] <= second[0] for first, second in pairwise(spans))


def test_a_long_task_in_a_bundle_holds_up_no_other(tmp_path, marks):
    mark, counts = marks
    with neartime.Cluster(slots=2) as cluster:
        job = cluster.map(lambda n: hold(tmp_path) if n == 1000 else mark(n), range(3000))
        pid_in(tmp_path / "task")
        until(lambda: job.explain().states == {"done": 2999, "running": 1})
        assert job[1000].cancel()
    assert was_bundled(job)
    assert counts() == Counter(range(3000)) - Counter([1000])


def test_retries_and_timeouts_apply_to_each_task(tmp_path, marks):
    mark, counts = marks

    def task(number):
        mark(number)
        return hold(tmp_path) if number == 700 else 1 / (number % 500)

    with neartime.Cluster(slots=2) as cluster:
        job = cluster.map(task, range(1, 1500), retries=1, timeout=2)
        results = job.results(return_exceptions=True)
    failed = {n: type(r) for n, r in enumerate(results, 1) if isinstance(r, Exception)}
    assert failed == {500: ZeroDivisionError, 700: neartime.TaskError, 1000: ZeroDivisionError}
    assert counts() == Counter(range(1, 1500)) + Counter(list(failed))


def test_cancelling_midway_settles_every_task(marks):
    mark, counts = marks
    with neartime.Cluster(slots=2) as cluster:
        job = cluster.map(mark, range(50_000))
        job[2000].result()
        job.cancel()
        job.wait()
        assert set(job.explain().states) == {"done", "cancelled"}
        assert max(counts().values()) == 1
        assert cluster.submit(abs, -1, slots=2).result() == 1


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(0, 100), min_size=2, max_size=10).map(sorted),
    st.lists(st.floats(1e-6, 10), min_size=1, max_size=10),
)
def test_shares_fill_the_rows_in_order(times, seconds):
    rows = list(zip(times[::2], times[1::2], strict=False))
    shares = list(share_out(rows, seconds))
    pieces = [piece for share in shares for piece in share]
    assert all(any(low <= start <= end <= high for low, high in rows) for start, end in pieces)
    assert all(first[1] <= second[0] for first, second in pairwise(pieces))
    total = sum(end - start for start, end in rows)
    for share, own in zip(shares, seconds, strict=True):
        held = sum(end - start for start, end in share)
        assert held == pytest.approx(total * own / sum(seconds), abs=1e-9)
