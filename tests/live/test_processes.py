"""Programs that tasks run, as they are paused, cancelled and timed out."""

import time

import pytest

import neartime
from tests.support.running import is_gone, is_stopped, pid_in, until, write_files

HOLD = "echo $$ > {name}; until [ -e {name}.go ]; do sleep 0.02; done"


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = neartime.Cluster(slots=2)

    def start(script, target=None, **keys):
        return cluster.commands(neartime.Command(["sh", "-c", script], **keys), target=target)

    yield start
    cluster.close(wait=False)


def test_a_paused_counter_resumes_where_it_was(start, tmp_path):
    count = "echo $$ > pid; n=0; until [ -e go ]; do n=$((n+1)); echo $n; sleep 0.005; done"
    counter = start(count, slots=2)
    pid = pid_in(tmp_path / "pid")
    urgent = start(HOLD.format(name="urgent"), target="1h")
    pid_in(tmp_path / "urgent")
    until(lambda: is_stopped(pid))
    (tmp_path / "urgent.go").touch()
    urgent.results()
    until(lambda: not is_stopped(pid))
    (tmp_path / "go").touch()
    numbers = list(map(int, counter.results()[0].stdout.split()))
    assert numbers == list(range(1, len(numbers) + 1))


def test_cancelling_ends_nested_shells_a_deaf_sleeper_and_a_daemon(start, tmp_path):
    write_files(
        tmp_path,
        {
            "inner.sh": "echo $$ > inner; sh deaf.sh sleeper & wait",
            "deaf.sh": "trap '' TERM HUP; echo $$ > $1; exec sleep 600",
        },
    )
    other = start(HOLD.format(name="other"))
    job = start("echo $$ > outer; (setsid sh deaf.sh daemon &); sh inner.sh; true")
    pids = [pid_in(tmp_path / name) for name in ("outer", "inner", "sleeper", "daemon")]
    job.cancel()
    job.wait()
    assert all(map(is_gone, pids))
    (tmp_path / "other.go").touch()
    assert other.results()[0].state == "done"


def test_a_paused_task_gets_its_sigterm_when_cancelled(start, tmp_path):
    job = start("trap 'touch cleaned; exit' TERM; " + HOLD.format(name="bulk"), slots=2)
    pid = pid_in(tmp_path / "bulk")
    start(HOLD.format(name="urgent"), target="1h")
    until(lambda: is_stopped(pid))
    job.cancel()
    job.wait()
    assert (tmp_path / "cleaned").exists()


def test_time_spent_paused_does_not_count_towards_the_timeout(start, tmp_path):
    job = start(HOLD.format(name="bulk"), slots=2, timeout=3)
    pid = pid_in(tmp_path / "bulk")
    urgent = start(HOLD.format(name="urgent"), target="1h")
    until(lambda: is_stopped(pid))
    time.sleep(3.2)
    for name in ("bulk", "urgent"):
        (tmp_path / f"{name}.go").touch()
    urgent.results()
    assert job.results()[0].state == "done"


def test_what_a_task_leaves_in_the_background_may_finish_but_not_stay(start, tmp_path):
    start("(sleep 0.1; echo whole > late) & sleep 600 & echo $! > left").results()
    assert (tmp_path / "late").read_text() == "whole\n"
    assert is_gone(pid_in(tmp_path / "left"))
