"""`neartime run` as a process: its arguments, streams, signals and exit codes."""

import gzip
import hashlib
import json
import os
import pty
import signal
import subprocess

import psutil
import pytest

from neartime.formats.traces import read_trace
from tests.support.running import (
    REHEARSAL,
    is_gone,
    run,
    runs_table,
    start,
    until,
    write_files,
)

ODD_NAMES = ["$(touch made)", "$x", "-n", "My File.txt", "a;b", "it's", "new\nline", "{}", "\udcff"]


def test_every_name_is_one_argument_in_name_order(tmp_path):
    write_files(tmp_path, dict.fromkeys(ODD_NAMES, ""))
    ran = run(tmp_path, "--each", "*", "--", "printf", "[%s]")
    expected = "".join(f"[{name}]" for name in ODD_NAMES).replace("[-n]", "[./-n]")
    assert (ran.returncode, ran.stdout) == (0, os.fsencode(expected))
    assert sorted(path.name for path in tmp_path.iterdir()) == ODD_NAMES


@pytest.mark.parametrize(
    ("flags", "stdin", "expected"),
    [
        ([], b"\xef\xbb\xbfb c\r\n\r\na.x  \n", b"[b c][a.x]"),
        (["-0"], b"b\nc \0a\0", b"[b\nc ][a]"),
    ],
)
def test_inputs_come_from_standard_input_in_its_order(tmp_path, flags, stdin, expected):
    assert run(tmp_path, *flags, "--", "printf", "[%s]", "{}", stdin=stdin).stdout == expected


def test_outputs_never_mix_and_keep_their_order(tmp_path):
    # Each task ends only after the next one has, so they run together and end in reverse.
    script = """
        echo {index} begins; echo {index} warns > /dev/stderr
        until [ {index} = 2 -o -e ended$(({index} + 1)) ]; do sleep 0.01; done
        echo {index} ends > /dev/stdout; touch ended{index}"""
    ran = run(tmp_path, "--count", "3", "--slots", "3", "--shell", script)
    assert ran.stdout.decode() == "".join(f"{n} begins\n{n} ends\n" for n in range(3))
    assert b"0 warns\n1 warns\n2 warns\n" in ran.stderr


def test_a_huge_output_arrives_whole_in_little_memory(tmp_path):
    size = 500_000_000
    script = f"touch started; until [ -e go ]; do sleep 0.01; done; head -c {size} /dev/zero"
    with start(tmp_path, "--shell", script) as process:
        until((tmp_path / "started").exists)
        memory = psutil.Process(process.pid).memory_info
        before = peak = memory().rss
        (tmp_path / "go").touch()
        received = 0
        while piece := process.stdout.read(1 << 20):
            assert piece.count(0) == len(piece)
            received += len(piece)
            peak = max(peak, memory().rss)
    assert (process.returncode, received) == (0, size)
    assert peak - before < 50_000_000


def test_output_that_must_wait_is_kept_on_disk_and_none_is_lost(tmp_path):
    script = """
        [ {index} = 0 ] && until [ -e last ]; do sleep 0.01; done
        printf %030000d {index}; [ {index} != 399 ] || touch last"""
    ran = run(tmp_path, "--count", "400", "--slots", "2", "--shell", script)
    assert ran.stdout == b"".join(b"%030000d" % index for index in range(400))


def test_each_kind_of_failure_is_told_apart(tmp_path):
    jobs = r"""
        [[job]]
        name = "j"
        [[job.stage]]
        name = "good"
        command = ["echo", "fine"]
        [[job.stage]]
        name = "three"
        shell = 'echo partial; seq 9 >&2; printf "\033[31m[red]" >&2; exit 3'
        [[job.stage]]
        name = "missing"
        command = ["no-such-program"]
        [[job.stage]]
        name = "killed"
        shell = "kill -SEGV $$"
        [[job.stage]]
        name = "slow"
        timeout = "200ms"
        command = ["sleep", "600"]
        [[job.stage]]
        name = "dependant"
        after = ["three"]
        command = ["echo", "never"]
    """
    write_files(tmp_path, {"jobs.toml": jobs})
    ran = run(tmp_path, "jobs.toml")
    assert (ran.returncode, ran.stdout) == (1, b"fine\npartial\n")
    assert ran.stderr.decode().splitlines()[-11:] == [
        "j/three/0 failed on local: exit status 3",
        *(f"  | {line}" for line in (6, 7, 8, 9, r"\x1b[31m[red]")),
        "j/missing/0 failed on local: program not found: 'no-such-program'",
        "j/killed/0 failed on local: killed by SIGSEGV",
        "j/slow/0 failed on local: timed out after 200ms",
        "j/dependant/0 skipped: stage 'three' did not succeed",
        "neartime: 1 of 6 tasks done, 4 failed, 1 skipped",
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_everything_and_keeps_finished_output(tmp_path, number):
    script = """
        [ {index} = 1 ] && exec echo finished
        trap '' TERM; echo unfinished; touch pid.$$; while sleep 600; do :; done"""
    arguments = ["--count", "221", "--slots", "20", "--runs", "runs.csv", "--shell", script]
    with start(tmp_path, *arguments) as process:
        until(lambda: len(list(tmp_path.glob("pid.*"))) == 20)
        process.send_signal(number)
        stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (130, b"finished\n")
    assert b"interrupted: 1 of 221 tasks done, 220 cancelled" in stderr
    assert [is_gone(int(path.suffix[1:])) for path in tmp_path.glob("pid.*")] == [True] * 20
    outcomes = {int(row["task"]): row["outcome"] for row in runs_table(tmp_path / "runs.csv")}
    assert outcomes == dict.fromkeys(range(21), "cancelled") | {1: "done"}


def test_a_closed_pipe_ends_the_run_quietly(tmp_path):
    with start(tmp_path, "--count", "1000000", "--", "echo", "{index}") as process:
        assert process.stdout.readline() == b"0\n"
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 141


def test_a_terminal_gets_live_progress(tmp_path):
    reader, terminal = pty.openpty()
    script = "until [ -e go ]; do sleep 0.01; done"
    environment = os.environ | {"TERM": "xterm"}
    with start(tmp_path, "--shell", script, stderr=terminal, env=environment) as process:
        shown = b""
        while b"] 0 of 1 task done, 1 running" not in shown:
            shown += os.read(reader, 1000)
        (tmp_path / "go").touch()
    assert process.returncode == 0
    for end in (reader, terminal):
        os.close(end)


def test_json_stands_alone_and_the_other_results_are_saved(tmp_path):
    jobs = """
        [class.rush]
        target = "1us"
        [[job]]
        name = "later"
        class = "rush"
        at = "300ms"
        estimate = "1s"
        each = "*.txt"
        command = ["cat"]
        [[job]]
        name = "flaky"
        retries = 1
        env = { WORD = "again" }
        shell = 'echo $WORD; [ -e tried ] || { touch tried; exit 1; }'
    """
    write_files(tmp_path, {"sub/jobs.toml": REHEARSAL + jobs, "sub/data/n3/a.txt": "text\n"})
    flags = ["--json", "--check", "--runs", "r.csv", "--record", "t.jsonl", "--report", "p.html"]
    ran = run(tmp_path, "sub/jobs.toml", *flags)
    (result,) = json.loads(ran.stdout)["results"]
    assert (ran.returncode, result["policy"], result["tasks"]) == (3, "neartime", 2)
    for told in (b"text\nagain\n", b"later: Its target is impossible", b"Rehearsal cluster"):
        assert told in ran.stderr
    assert (tmp_path / "sub/tried").exists()
    rows = runs_table(tmp_path / "r.csv")
    assert [row["outcome"] for row in rows if row["job"] == "flaky"] == ["failed", "done"]
    flaky, later = read_trace(tmp_path / "t.jsonl", {}).jobs
    (task,) = later.stages[0].tasks
    assert (flaky.name, later.at >= 0.3, task.inputs[0].holders) == ("flaky", True, ("n3",))
    assert task.work > 0
    assert "Rehearsal" in (tmp_path / "p.html").read_text()


def test_a_dry_run_shows_what_is_out_of_date_and_force_runs_it_all(tmp_path):
    write_files(tmp_path, {"a b.txt": "a", "c.txt": "c"})
    job = ["--each", "{name}.txt", "--output", "to=out/{name}", "--shell", "tee {to} < {}"]
    assert run(tmp_path, *job).stdout == b"ac"
    (tmp_path / "a b.txt").write_text("new")
    assert run(tmp_path, "--dry-run", *job).stdout == b"tee 'out/a b' < 'a b.txt'\n"
    assert (tmp_path / "out/a b").read_text() == "a"
    assert run(tmp_path, "--force", "--stdout", "printed", *job).stdout == b""
    assert (tmp_path / "printed").read_text() == "newc"


@pytest.mark.parametrize(
    ("arguments", "stdin", "told"),
    [
        ([], None, "Give a jobs file, or a command after --"),
        (["touch", "x"], None, "A command goes after --"),
        (["--each", "a.log", "b.log", "--", "touch", "x"], None, "put it in quotes"),
        (["--each", "*.none", "--", "touch", "x"], None, "matches '*.none'"),
        (["--timeout", "soon", "--", "touch", "x"], None, "--timeout: 'soon' is not a duration"),
        (["--task-slots", "0", "--", "touch", "x"], None, "--task-slots: expected at least 1"),
        (["--each", "-", "--", "touch", "x"], b"a\0b\0", "add -0"),
        (["--", "touch", "x", "{}"], b"\n", "names no input"),
        (["--cluster", "c.toml", "--each", "-", "--", "touch", "x"], b"f\n", "no file 'f' in any"),
    ],
)
def test_bad_usage_exits_2_with_nothing_started(tmp_path, arguments, stdin, told):
    write_files(tmp_path, {"c.toml": REHEARSAL, "a.log": "", "b.log": ""})
    ran = run(tmp_path, *arguments, stdin=stdin)
    assert (ran.returncode, told in ran.stderr.decode()) == (2, True), ran.stderr
    assert not (tmp_path / "x").exists()


def test_outputs_are_the_same_wherever_tasks_run_and_however_often_they_are_paused(tmp_path):
    files = {f"data/n1/{n}.bin": hashlib.shake_128(b"%d" % n).digest(200_000) for n in range(12)}
    urgent = '[[job]]\ntarget = "200ms"\nestimate = "1ms"\nat = {}\ncount = 4\ncommand = ["true"]\n'
    jobs = """
        [[job]]
        each = "*.bin"
        shell = "gzip -c {} | { head -c 1000; sleep 0.4; cat; }"
    """ + "".join(urgent.format(number / 10) for number in range(1, 20))
    write_files(tmp_path, {"jobs.toml": REHEARSAL + jobs, **files})
    ran = run(tmp_path, "jobs.toml", "--runs", "runs.csv")
    alone = [subprocess.check_output(["gzip", "-c", tmp_path / name]) for name in sorted(files)]
    assert (ran.returncode, ran.stdout == b"".join(alone)) == (0, True), ran.stderr
    assert gzip.decompress(ran.stdout) == b"".join(files[name] for name in sorted(files))
    rows = runs_table(tmp_path / "runs.csv")
    assert any(row["outcome"] == "paused" for row in rows)
    assert any(row["level"] != "local" for row in rows)
