import asyncio
import logging
import subprocess
import sys
from logging.handlers import BufferingHandler

import pytest
from distributed import Client, wait

import neartime
from tests.support import turnstile
from tests.support.dask_cluster import DaskCluster
from tests.support.running import until
from tests.support.turnstile import hold, names, step

POLICY = """
from neartime import Policy

class Broken(Policy):
    def arrived(self, task):
        raise KeyError("oops")

    def freed(self, worker):
        pass
"""


def traces(dask_scheduler):
    """All that steering changes on a scheduler."""
    stealing = dask_scheduler.extensions["stealing"]
    tables = (dask_scheduler.plugins, dask_scheduler.worker_plugins, dask_scheduler.handlers)
    patched = {"_TRANSITIONS_TABLE", "add_replica", "put_key_in_stealable"}
    found = patched & {*vars(dask_scheduler), *vars(stealing)}
    return sorted([*found, *(name for table in tables for name in table if "neartime" in name)])


def test_steering_lasts_until_the_last_client_detaches_or_closes(start):
    client = start()
    other, scheduler = start.another(client), client.cluster.scheduler
    first, second = neartime.attach(client), neartime.attach(other)
    client.submit(abs, 1).result()
    neartime.detach(client)
    assert not first.attached
    assert first.summary().jobs == 1
    other.submit(abs, 2).result()
    assert "_TRANSITIONS_TABLE" in traces(scheduler)
    other.close()
    until(lambda: not traces(scheduler))
    assert second.summary().jobs == 1
    with neartime.target("1s"):
        assert client.submit(abs, -3).result() == 3


def test_detaching_hands_waiting_tasks_back_with_their_restrictions(start):
    client = start(2)
    neartime.attach(client)
    futures = client.map(hold, range(8), workers=[client.cluster.workers[1].address])
    until(names)
    neartime.detach(client)
    turnstile.release_all()
    assert client.gather(futures) == list(range(8))
    assert {worker for _, worker in turnstile.started} == {1}


def test_dask_tasks_and_commands_share_one_core(start):
    client = start()
    steering = neartime.attach(client)
    bulk = client.map(hold, ["a", "b"])
    until(names)
    with neartime.Cluster(dask=client) as cluster:
        assert cluster.map(abs, [-1], target="60s").results() == [1]
        assert len(names()) == 1
        assert "[lent]" in str(steering.explain())
        steering.detach()
        turnstile.release_all()
        wait(bulk)
        assert cluster.map(abs, [-2]).results() == [2]


def test_a_second_attach_replaces_the_first_unless_it_is_refused(start):
    client = start()
    first = neartime.attach(client)
    with pytest.raises(neartime.InputError, match="being steered with the policy 'neartime'"):
        neartime.attach(client, policy="fifo")
    assert first.attached
    second = neartime.attach(client)
    client.submit(abs, 1).result()
    assert (first.attached, second.summary().jobs) == (False, 1)


@pytest.mark.parametrize("policy", ["fifo", "delay:wait=10ms", "balanced-pandas", "mslo"])
def test_other_policies_steer_graphs(start, policy):
    client = start(2)
    steering = neartime.attach(client, policy=policy)
    with neartime.target("60s"):
        assert client.submit(sum, client.map(abs, range(10))).result() == 45
    assert (steering.summary().policy, steering.summary().tasks) == (policy, 11)


def test_when_a_policy_fails_dask_takes_over(start, tmp_path):
    (tmp_path / "broken.py").write_text(POLICY)
    client = start()
    steering = neartime.attach(client, policy=f"{tmp_path}/broken.py:Broken")
    with pytest.warns(UserWarning, match="no longer steered.*oops"):
        assert client.gather(client.map(step, range(5))) == list(range(5))
        until(lambda: not traces(client.cluster.scheduler))
        steering.summary()


def test_an_unsupported_dask_is_named(start, monkeypatch):
    client = start()
    scheduler = client.cluster.scheduler
    (worker,) = scheduler.workers.values()
    worker.versions = {"packages": {"distributed": "2024.8.0"}}
    with pytest.raises(neartime.InputError, match=r"the worker 0 at .* runs distributed 2024\.8"):
        neartime.attach(client)
    old = {"packages": {"distributed": "2023.1.0"}}
    monkeypatch.setitem(scheduler.handlers, "versions", lambda: old)
    with pytest.raises(neartime.InputError, match=r"scheduler .* runs distributed 2023\.1"):
        neartime.attach(client)
    until(lambda: not traces(scheduler))


@pytest.mark.parametrize("lacking", ["scheduler", "worker bare"])
def test_a_host_without_neartime_is_named_and_the_cluster_left_as_it_was(tmp_path, lacking):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden" / "neartime.py").write_text("raise ModuleNotFoundError('no neartime')")
    bare = {"PYTHONPATH": str(tmp_path / "hidden")}
    with DaskCluster(tmp_path, bare if lacking == "scheduler" else None) as cluster:
        cluster.add_workers("bare", env=bare)
        with Client(cluster.address) as client:
            with pytest.raises(neartime.InputError, match=f"{lacking} at .* can't import Neartime"):
                neartime.attach(client)
            plugins = client.run_on_scheduler(
                lambda dask_scheduler: [*dask_scheduler.plugins, *dask_scheduler.worker_plugins]
            )
            assert "neartime" not in plugins
            assert client.submit(abs, -1).result() == 1


def test_the_preload_steers_clients_that_never_attach(tmp_path):
    (tmp_path / "cluster.toml").write_text('[class.near]\nmax_level = "rack"')
    preload = {
        "DASK_DISTRIBUTED__SCHEDULER__PRELOAD": "['neartime.preload']",
        "DASK_DISTRIBUTED__SCHEDULER__PRELOAD_ARGV": "['--cluster', 'cluster.toml']",
    }
    with DaskCluster(tmp_path, preload) as cluster, Client(cluster.address) as client:
        cluster.add_workers("a", "b", env={"NEARTIME_LOCATION": "eu/rack1"})
        cluster.add_workers("far", env={"NEARTIME_LOCATION": "eu/rack2"})
        steering = neartime.attach(client)
        until(lambda: len(steering.nodes) == 3)
        steering.detach()
        a, b, far = (client.scatter(n, workers=[w]) for n, w in enumerate(["a", "b", "far"]))
        with neartime.target(job_class="near"):
            assert client.submit(max, a, b).result() == 1
            with pytest.raises(RuntimeError, match="max_level = 'rack'"):
                client.submit(max, a, far).result()


def test_a_bad_cluster_file_keeps_a_preloaded_scheduler_from_starting(tmp_path):
    command = [sys.executable, "-m", "dask", "scheduler", "--host", "127.0.0.1", "--port", "0"]
    command += ["--dashboard-address", "127.0.0.1:0", "--preload", "neartime.preload"]
    command += ["--cluster", "missing.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "missing.toml" in done.stderr
    assert "Traceback" not in done.stderr


def test_an_asynchronous_client_detaches_on_leaving_async_with(start):
    address = start().scheduler.address

    async def main():
        async with Client(address, asynchronous=True) as client:
            async with await neartime.attach(client) as steering:
                with pytest.raises(TypeError, match="async with"), steering:
                    pass
                assert steering.attached
            return steering.attached

    assert not asyncio.run(main())


def test_a_worker_that_is_closing_as_the_steering_ends_logs_no_error(start):
    client = start()
    neartime.attach(client)
    worker, errors = client.cluster.workers[0], BufferingHandler(100)
    errors.setLevel(logging.ERROR)
    client.sync(worker.plugin_remove, "neartime")  # as closing does
    logging.getLogger("distributed.worker").addHandler(errors)
    try:
        neartime.detach(client)
    finally:
        logging.getLogger("distributed.worker").removeHandler(errors)
    assert not errors.buffer
