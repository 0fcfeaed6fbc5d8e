import asyncio
import concurrent.futures
import itertools
import os
import threading
import traceback

import pytest

import neartime
from tests.support.functions import hold
from tests.support.running import is_gone, is_stopped, pid_in, until


def test_map_keeps_order_and_takes_closures_several_iterables_and_keywords(cluster):
    offset = 100
    job = cluster.map(lambda a, b, scale: (a + b) * scale + offset, range(300), range(300), scale=2)
    assert job.results() == [4 * n + 100 for n in range(300)]
    assert job[-1].result() == 4 * 299 + 100
    assert cluster.map(abs, []).results() == []
    assert cluster.submit(dict, a=1).result() == {"a": 1}


def test_equal_calls_each_run(cluster, tmp_path):
    def mark(_):
        with (tmp_path / "marks").open("a") as file:
            file.write("x")

    cluster.map(mark, [0] * 500).results()
    assert (tmp_path / "marks").read_text() == "x" * 500


def test_futures_work_with_the_standard_library(cluster):
    job = cluster.map(abs, range(-20, 0))
    assert sorted(f.result() for f in concurrent.futures.as_completed(job)) == list(range(1, 21))
    assert not concurrent.futures.wait(job).not_done

    async def awaited():
        return await asyncio.wrap_future(cluster.submit(pow, 2, 5))

    assert asyncio.run(awaited()) == 32


def test_a_callback_may_block_and_submit(cluster):
    inner = concurrent.futures.Future()
    first = cluster.submit(abs, -1)
    first.add_done_callback(lambda _: inner.set_result(cluster.map(abs, [-2]).results()))
    assert inner.result() == [2]


def test_an_exception_comes_back_with_its_remote_traceback_and_stops_no_other_task(cluster):
    def invert(number):
        return 1 / number

    job = cluster.map(invert, [1, 0, 2])
    with pytest.raises(ZeroDivisionError) as raised:
        job.results()
    shown = "".join(traceback.format_exception(raised.value))
    assert "task 1 of invert" in shown
    assert "return 1 / number" in shown
    first, error, last = job.results(return_exceptions=True)
    assert (first, type(error), last) == (1, ZeroDivisionError, 0.5)
    assert "ZeroDivisionError" in str(job.explain())


def test_retries_are_counted(cluster, tmp_path):
    def flaky(name):
        with (tmp_path / name).open("a") as file:
            file.write("x")
        assert len((tmp_path / name).read_text()) >= 3
        return name

    assert cluster.submit(flaky, "enough", retries=2).result() == "enough"
    assert isinstance(cluster.submit(flaky, "short", retries=1).exception(), AssertionError)
    assert (tmp_path / "short").read_text() == "xx"


def test_cancelling_a_running_function_stops_it_and_frees_its_slot(cluster, tmp_path):
    futures = [cluster.submit(hold, tmp_path, name) for name in "ab"]
    pids = [pid_in(tmp_path / name) for name in "ab"]
    waiting = cluster.submit(abs, -7)
    until(futures[0].running)
    assert futures[0].cancel()
    assert waiting.result() == 7
    assert is_gone(pids[0])
    assert not is_gone(pids[1])
    assert concurrent.futures.wait(futures[:1]).done


def test_cancelling_a_job_cancels_its_futures(cluster, tmp_path):
    job = cluster.map(hold, [tmp_path] * 5, range(5))
    futures = list(job)
    pid = pid_in(tmp_path / "0")
    with pytest.raises(TimeoutError):
        job.results(timeout=0.01)
    assert "waiting" in job.explain().states
    job.cancel()
    concurrent.futures.wait(futures)
    assert all(future.cancelled() for future in futures)
    assert is_gone(pid)
    with pytest.raises(concurrent.futures.CancelledError):
        job.results()


def test_an_urgent_function_pauses_a_long_one_which_resumes_where_it_was(cluster, tmp_path):
    bulk = cluster.map(hold, [tmp_path] * 2, "ab")
    pids = [pid_in(tmp_path / name) for name in "ab"]
    (tmp_path / "urgent").mkdir()
    urgent = cluster.map(hold, [tmp_path / "urgent"] * 2, "ab", target="1h")
    for name in "ab":
        pid_in(tmp_path / "urgent" / name)
    until(lambda: all(map(is_stopped, pids)))
    assert bulk.explain().states == {"paused": 2}
    (tmp_path / "urgent" / "go").touch()
    urgent.results()
    (tmp_path / "go").touch()
    assert bulk.results() == pids
    assert "gave its slot" in str(bulk.explain())


def test_a_job_can_opt_out_of_being_paused(cluster, tmp_path):
    bulk = cluster.map(hold, [tmp_path] * 2, "ab", pausable=False)
    pid_in(tmp_path / "a"), pid_in(tmp_path / "b")
    urgent = cluster.map(abs, [-1], target="1h")
    assert urgent.explain().states == {"waiting": 1}
    (tmp_path / "go").touch()
    assert urgent.results() == [1]
    assert "gave its slot" not in str(bulk.explain())


def test_a_timeout_ends_the_function(cluster, tmp_path):
    with pytest.raises(neartime.TaskError, match="timed out after 300ms"):
        cluster.submit(hold, tmp_path, timeout="300ms").result()


def test_a_task_too_wide_for_any_node_fails_at_once_with_the_best_offer(cluster):
    with pytest.raises(neartime.TaskError, match=r"needs 3 slots.*2 slots on local"):
        cluster.submit(abs, 1, slots=3).result()


def test_a_task_learns_its_width(cluster):
    widths = [cluster.submit(os.getenv, "OMP_NUM_THREADS", slots=n).result() for n in (1, 2, 1)]
    assert widths == ["1", "2", "1"]


def test_an_executor_with_no_target_maps_as_one_job(cluster):
    before = cluster.summary().jobs
    with cluster.executor() as pool:
        assert list(pool.map(pow, range(50), itertools.repeat(2))) == [n * n for n in range(50)]
        assert list(pool.map(abs, [])) == []
        results = pool.map(int, ["1", "x"])
        assert next(results) == 1
        with pytest.raises(ValueError, match="'x'"):
            next(results)
    until(lambda: cluster.summary().jobs == before + 1)


def test_a_map_that_times_out_leaves_no_call_running(cluster, tmp_path):
    with cluster.executor() as pool, pytest.raises(TimeoutError):
        list(pool.map(hold, [tmp_path] * 9, "abcdefghi", timeout=0.1))

    until(lambda: all(is_gone(int(path.read_text())) for path in tmp_path.glob("?")))


def test_the_executor_passes_every_keyword_on_and_shuts_down(cluster):
    with cluster.executor(target="p95 < 1h") as pool:
        assert isinstance(pool, concurrent.futures.Executor)
        assert pool.submit(dict, target=1, timeout=2).result() == {"target": 1, "timeout": 2}
        assert list(pool.map(pow, [2, 3], [2, 2])) == [4, 9]
    with pytest.raises(RuntimeError):
        pool.submit(abs, 1)
    assert any(result.targets for result in cluster.summary().classes.values())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"target": "soon"}, "not a target"),
        ({"job_class": "gold"}, "table declares 'gold'"),
        ({"slots": 0}, "slots=0"),
        ({"retries": -1}, "retries=-1"),
        ({"memory": "lots"}, "not a size"),
        ({"timeout": "later"}, "not a duration"),
        ({"max_level": "rock"}, "Did you mean 'rack'"),
        ({"lock": threading.Lock()}, "can't be pickled"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(cluster, keywords, message):
    with pytest.raises(neartime.InputError, match=message):
        cluster.map(abs, [1], **keywords)


def test_a_job_past_the_limit_is_refused(cluster):
    with pytest.raises(neartime.InputError, match="the limit"):
        cluster.map(abs, range(10**12))


def test_leaving_the_block_waits_unless_it_raised(tmp_path):
    with neartime.Cluster(slots=1) as cluster:
        job = cluster.map(abs, range(50))
        last = job[-1]
    assert last.done()
    assert job.results() == list(range(50))
    assert job.explain().state == "done"
    with pytest.raises(RuntimeError, match="closed"):
        cluster.submit(abs, 1)

    with pytest.raises(KeyError), neartime.Cluster(slots=1) as cluster:
        future = cluster.submit(hold, tmp_path)
        pid = pid_in(tmp_path / "task")
        raise KeyError
    assert is_gone(pid)
    assert future.cancelled()
