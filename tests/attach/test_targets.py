import asyncio
import ctypes
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from urllib.request import urlopen

import dask
import pytest
from distributed import Client, wait

import neartime
from tests.support import turnstile
from tests.support.dask_cluster import DaskCluster
from tests.support.running import runs_table, until
from tests.support.turnstile import hold, names, step

ZONES = '[racks]\n"a/r1" = ["0", "1"]\n"b/r1" = ["2"]\n'


def codes(story):
    return {reason.code for task in story.tasks for reason in task.reasons}


def put(client, worker, size=1_000_000):
    return client.scatter(bytes(size), workers=[client.cluster.workers[worker].address], hash=False)


def test_urgent_work_borrows_a_thread_and_no_pause_is_claimed(start, tmp_path):
    client = start()
    other = start.another(client)
    steering, bulk_steering = neartime.attach(client), neartime.attach(other)
    bulk = other.map(hold, ["a", "b", "c"])
    until(names)
    with neartime.target("p99 < 60s", name="lookup"):
        chain = dask.delayed(step)("two", dask.delayed(step)("one"))
        assert chain.compute(scheduler=client) == "two"
    assert names()[1:] == ["one", "two"]
    assert "borrowed" in codes(steering.explain("lookup"))
    assert steering.summary().classes["p99 < 60s"].targets[0].met
    turnstile.release_all()
    wait(bulk)
    assert codes(bulk_steering.explain()) == {"idle", "lent", "freed"}
    rows = bulk_steering.runs(tmp_path / "runs.csv")
    assert [row["outcome"] for row in rows] == ["done"] * 3
    assert len(runs_table(tmp_path / "runs.csv")) == 3
    assert bulk_steering.summary().pauses == 0
    assert client.cluster.workers[0].state.nthreads == 1


def test_work_that_dask_placed_before_attaching_lends_too(start):
    client = start()
    bulk = client.map(hold, ["a", "b", "c"], workers=[client.cluster.workers[0].address])
    until(names)
    neartime.attach(client)
    with neartime.target("60s"):
        assert client.submit(step, "urgent").result() == "urgent"
    assert names()[1:] == ["urgent"]
    assert not any(future.done() for future in bulk)


@pytest.mark.parametrize("attach_first", [True, False])
def test_a_client_can_keep_its_threads_to_itself(start, attach_first):
    client = start()
    if attach_first:
        neartime.attach(client, lend=False)
    bulk = [client.submit(hold, "a")]
    until(names)
    steering = neartime.attach(client, lend=False)
    bulk.append(client.submit(hold, "b"))
    with neartime.target("60s"):
        urgent = client.submit(step, "urgent")
    until(lambda: len(client.cluster.scheduler.queued) == 2)
    assert codes(steering.explain()) == {"slots-full"}
    turnstile.release_all()
    wait([urgent, *bulk])
    assert names()[1] == "urgent"


def test_a_cancelled_task_that_runs_on_does_not_hold_up_urgent_work(start):
    client = start()
    neartime.attach(client)
    doomed = client.submit(hold, "doomed")
    until(names)
    client.cancel(doomed)
    with neartime.target("60s"):
        assert client.submit(step, "urgent").result() == "urgent"


def test_what_urgent_work_waits_for_becomes_urgent(start):
    client = start()
    steering = neartime.attach(client)
    bulk = client.submit(hold, "bulk")
    until(names)
    second = client.submit(step, "second", client.submit(step, "first"))
    with neartime.target("60s"):
        client.submit(step, "third", second).result()
    assert steering.explain().states == {"done": 3}
    assert not bulk.done()


def test_clients_share_the_slots_however_many_jobs_each_has(start):
    client = start(threads=4)
    other = start.another(client)
    neartime.attach(client)
    many = [other.map(hold, [f"a{job}-{task}" for task in range(4)]) for job in range(6)]
    until(lambda: len(names()) == 4)
    few = client.map(hold, [f"b{task}" for task in range(8)])
    until(lambda: len(client.cluster.scheduler.queued) == 28)
    for turn in range(8):
        turnstile.release(names()[turn])
        until(lambda turn=turn: len(names()) == 5 + turn)
        assert turn == 0 or sorted(name[0] for name in names()[-4:]) == list("aabb")
    del many, few


def test_a_block_is_one_job_and_outside_it_each_compute_is(start):
    client = start(2)
    steering = neartime.attach(client)
    with neartime.target("60s", name="block"):
        built_inside = dask.delayed(abs)(-3)
        assert client.submit(abs, -1).result() + dask.delayed(abs)(-2).compute() == 3
        with neartime.target(name="inner"):
            client.submit(abs, -4).result()
    built_inside.compute()
    client.gather(client.map(abs, [5, 6]))
    assert steering.summary().jobs == 4
    jobs = [row["job"] for row in steering.runs() if row["stage"] == "abs"]
    assert jobs == ["block", "block", "inner", "j1", "j2", "j2"]
    with pytest.raises(neartime.InputError, match="no job named 'blok'"):
        steering.explain("blok")


def test_threads_have_blocks_of_their_own(start):
    client = start(2)
    steering, together = neartime.attach(client), Barrier(4)

    def work(number):
        with neartime.target(f"{number}0s", name=f"thread{number}"):
            together.wait()
            client.gather(client.map(abs, range(number), pure=False))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 2, 3, 4]))
    assert [steering.explain(f"thread{n}").states["done"] for n in (1, 2, 3, 4)] == [1, 2, 3, 4]


def test_asyncio_tasks_have_blocks_of_their_own(start):
    address = start(2).scheduler.address

    async def work(client, number):
        with neartime.target("60s", name=f"task{number}"):
            for _ in range(number):
                await client.submit(abs, number, pure=False)

    async def main():
        async with Client(address, asynchronous=True) as client:
            steering = await neartime.attach(client)
            await asyncio.gather(work(client, 2), work(client, 3))
            stories = [await steering.explain(name) for name in ("task2", "task3")]
            await neartime.detach(client)
        return [(story.state, story.states["done"]) for story in stories]

    assert asyncio.run(main()) == [("done", 2), ("done", 3)]


def test_a_task_runs_where_most_of_its_bytes_are(start, cluster_file):
    client = start(3)
    steering = neartime.attach(client, cluster_file(ZONES))
    small = [put(client, 0, 1_000) for _ in range(3)]
    client.submit(step, "reader", *small, put(client, 2)).result()
    assert turnstile.started == [("reader", 2)]
    assert steering.summary().fetched_bytes == {"local": 0, "rack": 0, "zone": 0, "remote": 3_000}


def test_fetches_come_from_the_nearest_holder(start, cluster_file):
    client = start(3)
    neartime.attach(client, cluster_file(ZONES))
    reader, near, far = (client.cluster.workers[number] for number in range(3))
    for number in range(12):
        data = client.scatter(number, workers=[near.address, far.address], broadcast=True)
        client.submit(abs, data, workers=[reader.address]).result()
    assert [entry["who"] for entry in reader.transfer_incoming_log] == [near.address] * 12


def test_a_class_keeps_to_its_max_level(start, cluster_file):
    client = start(3)
    steering = neartime.attach(client, cluster_file(f'{ZONES}[class.home]\nmax_level = "zone"'))
    here, there = put(client, 0), put(client, 2)
    with neartime.target(job_class="home"):
        readers = client.map(hold, range(6), [here] * 6)
        until(lambda: len(names()) == 2)
        turnstile.release_all()
        wait(readers)
        with pytest.raises(RuntimeError, match="can't run under max_level = 'zone'"):
            client.submit(step, "both", here, there).result()
    assert {worker for _, worker in turnstile.started} == {0, 1}
    assert steering.summary().fetched_bytes["remote"] == 0


def test_a_reserve_is_kept_free_for_its_class(start, cluster_file):
    client = start(threads=3)
    steering = neartime.attach(client, cluster_file("[class.quick]\nreserve = 1"))
    bulk = client.map(hold, range(5))
    until(lambda: len(names()) == 2)
    assert "reserved" in codes(steering.explain())
    with neartime.target(job_class="quick"):
        client.submit(step, "quick").result()
    assert names()[2:] == ["quick"]
    with neartime.target(job_class="qick"), pytest.raises(neartime.InputError, match="'quick'"):
        client.submit(step, "misspelt").result()
    del bulk


def test_a_bad_target_is_refused_at_once():
    with pytest.raises(neartime.InputError, match="is not a target"):
        neartime.target("soon")


def test_metrics_appear_on_dasks_endpoint_while_attached(start):
    client = start()
    url = f"http://127.0.0.1:{client.cluster.scheduler.http_server.port}/metrics"
    with neartime.attach(client) as steering:
        with neartime.target("1us"):
            client.gather(client.map(abs, range(3)))
        steering.summary()
        page = urlopen(url).read().decode()
    assert "dask_scheduler_workers" in page
    assert 'neartime_tasks_total{level="local",outcome="done"} 3.0' in page
    assert 'neartime_late_jobs_total{class="0.001ms",target="0.001ms"} 1.0' in page
    assert "neartime" not in urlopen(url).read().decode()


def test_urgent_work_takes_no_thread_beside_a_call_that_holds_the_gil(tmp_path):
    def hog(_):
        ctypes.PyDLL(None).sleep(3)

    with DaskCluster(tmp_path) as cluster, Client(cluster.address) as client:
        cluster.add_workers("a")
        with neartime.attach(client) as steering:
            bulk = client.map(hog, range(9))
            wait(bulk, return_when="FIRST_COMPLETED")
            with neartime.target("60s", name="lookup"):
                assert client.submit(abs, -1).result() == 1
            assert codes(steering.explain("lookup")) == {"freed"}
            assert sum(future.done() for future in bulk) < 9
            cluster.workers["a"].kill()


def test_a_block_that_began_before_attaching_ends(start):
    client = start()
    with neartime.target("60s"):
        client.submit(abs, 1).result()
        steering = neartime.attach(client)
        client.submit(abs, 2).result()
    assert steering.explain().state == "done"
