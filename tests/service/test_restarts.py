import resource
import signal
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.dask_cluster import DaskCluster
from tests.support.running import is_gone, pid_in, run, start, until, write_files
from tests.support.service import Served
from tests.support.service_kills import kill_under_load

HOLD = "while [ ! -e go ]; do sleep 0.02; done"


def runs(folder):
    return Counter((folder / "runs").read_text().split())


def test_a_graph_killed_halfway_goes_on_from_its_recorded_successes(tmp_path):
    hold_the_rest = f"[ {{index}} -lt 5 ] || {HOLD}"
    stages = [
        {"name": "a", "count": 20, "shell": "echo a{index} >> runs; echo {index}"},
        {
            "name": "b",
            "each": "@a",
            "after": "a",
            "outputs": {"out": "b/{index}"},
            "shell": f"{hold_the_rest}; echo b{{index}} >> runs; cat {{}} > {{out}}",
        },
        {"name": "c", "count": 10, "after": "b", "shell": "cat {inputs} | paste -sd+"},
    ]
    with Served(tmp_path, "--slots", "20") as served:
        job = served.submit(stage=stages)
        until(lambda: served.client.explain(job)["states"].get("done") == 25)
        served.kill()
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(served.client.wait, job)
            served.start()
            (tmp_path / "go").touch()
        assert waiting.result().tasks["done"] == 50
        total = "+".join(map(str, range(20)))
        assert served.client.output(job).decode().split() == [*total.split("+"), *[total] * 10]
        assert served.client.explain(job, "a/0")["tasks"][0]["reasons"]
    recorded = [f"a{n}" for n in range(20)] + [f"b{n}" for n in range(5)]
    assert {runs(tmp_path)[name] for name in recorded} == {1}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_keeps_its_tasks_although_files_came_and_went(tmp_path, number):
    write_files(tmp_path, {"1.in": "one\n", "2.in": "two\n"})
    script = f"[ {{index}} = 0 ] || {{ echo $$ > pid; {HOLD}; }}; cat {{}}; rm {{}}"
    with Served(tmp_path, "--slots", "2") as served:
        job = served.submit(shell=script, each="*.in")
        pid = pid_in(tmp_path / "pid")
        until(lambda: served.client.explain(job)["states"].get("done"))
        assert served.stop(number) == (0 if number == signal.SIGTERM else -number)
        until(lambda: is_gone(pid))
        write_files(tmp_path, {"0.in": "too late\n", "go": ""})
        served.start()
        assert served.client.output(job) == b"one\ntwo\n"


def test_a_cancellation_keys_and_learned_times_outlast_a_crash(tmp_path):
    lesson = {"count": 4, "target": "1h", "key": "teacher"}
    with Served(tmp_path) as served:
        teacher = served.client.wait(served.submit("sleep", "0.1", **lesson))
        with closing(sqlite3.connect(served.state / "neartime.db")) as database:
            query = "SELECT 1 FROM learned WHERE lesson LIKE '%\"finished\":4,%'"
            until(lambda: database.execute(query).fetchall())
        stubborn = served.submit(shell="trap '' TERM; echo $$ > pid; echo x >> runs; sleep 600")
        until(lambda: (tmp_path / "runs").exists())
        served.client.cancel(stubborn)
        served.kill()
        served.start()
        assert served.client.wait(stubborn).state == "cancelled"
        assert runs(tmp_path) == {"x": 1}
        assert served.submit("sleep", "0.1", **lesson) == teacher
        assert served.submit("sleep", "0.1", target="20ms").promise == "impossible"


def test_no_acknowledged_job_is_lost_or_ends_twice_under_kills(tmp_path):
    verdict = kill_under_load(tmp_path, kills=4, seed=7)
    assert verdict.faults == []
    assert verdict.acknowledged


def test_a_second_service_or_run_on_the_same_state_is_refused(served):
    for command in (["serve", "--port", "0"], ["run", "--state", served.state, "--", "true"]):
        refused = served.run(*command)
        assert refused.returncode == 2
        assert f"in use by the service at {served.url}" in refused.stderr
    assert served.client.output(served.submit("echo", "still here")) == b"still here\n"


def test_damaged_state_is_refused_untouched_and_can_be_salvaged(tmp_path):
    with Served(tmp_path) as served:
        done = served.client.wait(served.submit("echo", "before"))
        unfinished = served.submit(shell=f"{HOLD}; echo after")
    database = served.state / "neartime.db"
    damaged = b"\xde\xad" * 1000 + database.read_bytes()[2000:]
    database.write_bytes(damaged)

    refused = served.run("serve", "--port", "0")
    assert refused.returncode == 2
    assert "is damaged" in refused.stderr
    assert "neartime serve --salvage --state" in refused.stderr
    assert database.read_bytes() == damaged

    assert "Salvaged 2 jobs" in served.run("serve", "--salvage").stdout
    assert [path.read_bytes() for path in served.state.glob("damaged-*/neartime.db")] == [damaged]
    (tmp_path / "go").touch()
    with served:
        assert [served.client.output(job) for job in (done, unfinished)] == [
            b"before\n",
            b"after\n",
        ]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_service_that_cannot_write_acknowledges_nothing_and_stops(tmp_path):
    with Served(tmp_path) as served:
        held = served.submit(shell=HOLD)
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (8192, 8192))
        with pytest.raises(ConnectionError, match="can't use the state"):
            served.submit("true")
        assert served.process.wait() == 1
        (tmp_path / "go").touch()
        served.start()
        assert served.client.wait(held).state == "done"
        assert len(served.client.jobs()) == 1


def test_jobs_outlive_a_lost_dask_scheduler(tmp_path):
    with DaskCluster(tmp_path) as dask, Served(tmp_path, "--dask", dask.address) as served:
        job = served.submit(shell=f"echo $$ > pid; {HOLD}; echo $NEARTIME_NODE")
        dask.add_workers("w1")
        pid_in(tmp_path / "pid")
        dask.scheduler.kill()
        assert served.process.wait() == 1
        assert "scheduler" in served.log.read_text().splitlines()[-2]
    (tmp_path / "go").touch()
    with Served(tmp_path) as served:
        assert served.client.output(job.id) == b"local\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_run_resumes_from_its_state_with_whole_output(tmp_path, number):
    script = f"[ {{index}} -lt 2 ] || {HOLD}; echo r{{index}} >> runs; seq 20000"
    arguments = ("--state", "state", "--slots", "2", "--count", "4", "--shell", script)
    with start(tmp_path, *arguments) as first:
        first.stdout.read(200_000)
        with closing(sqlite3.connect(tmp_path / "state/neartime.db")) as database:
            until(lambda: len(database.execute("SELECT 1 FROM tasks").fetchall()) == 2)
        first.send_signal(number)
        first.communicate()
    (tmp_path / "go").touch()
    second = run(tmp_path, *arguments)
    assert second.returncode == 0
    assert second.stdout == b"".join(b"%d\n" % line for line in range(1, 20_001)) * 4
    assert b"2 tasks had succeeded" in second.stderr
    assert (runs(tmp_path)["r0"], runs(tmp_path)["r1"]) == (1, 1)
    assert not list((tmp_path / "state/neartime-output").iterdir())


def test_run_tries_only_its_failures_again_unless_forced(tmp_path):
    script = "echo r{index} >> runs; [ {index} = 0 ]"
    arguments = ("--state", "state", "--count", "2", "--shell", script)
    assert [run(tmp_path, *arguments).returncode for _ in range(2)] == [1, 1]
    assert runs(tmp_path) == {"r0": 1, "r1": 2}
    run(tmp_path, "--force", *arguments)
    assert runs(tmp_path) == {"r0": 2, "r1": 3}


def test_run_keeps_the_times_that_it_learned_in_its_state(tmp_path):
    arguments = ("--state", "state", "--target", "20ms")
    run(tmp_path, *arguments, "--count", "4", "--", "sleep", "0.1")
    assert b"Its target is impossible" in run(tmp_path, *arguments, "--", "sleep", "0.1").stderr
