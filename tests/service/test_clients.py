import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import neartime
from tests.support.cli import NEARTIME
from tests.support.running import is_gone, pid_in, until, write_files
from tests.support.service import clean_environment

HOLD = "while [ ! -e go ]; do sleep 0.02; done"


def test_a_job_runs_in_its_folder_and_its_output_comes_in_order(served):
    write_files(served.folder, {"b.txt": "two\n", "My File;$x.txt": "one\n"})
    submitted = served.run("submit", "--each", "*.txt", "--", "cat")
    id = submitted.stdout.strip()
    assert served.run("wait", id).returncode == 0
    assert served.run("logs", id).stdout == "one\ntwo\n"
    (job,) = json.loads(served.run("jobs", id, "--json").stdout)["jobs"]
    assert (job["name"], job["state"], job["tasks"]["done"]) == ("cat", "done", 2)
    assert served.run("jobs").stdout.splitlines()[-1].split()[:5] == [
        id,
        "cat",
        "owner",
        "done",
        "2/2",
    ]


def test_waiting_exits_as_the_job_does_and_says_why(served):
    failed = served.run("submit", "--wait", "--shell", r"printf 'no\033[2J luck\n' >&2; exit 3")
    assert failed.returncode == 1
    assert "exit status 3" in failed.stderr
    assert r"no\x1b[2J luck" in failed.stderr
    late = ("submit", "--wait", "--target", "1ms", "--", "sleep", "0.05")
    assert served.run(*late).returncode == 0
    assert served.run(*late[:2], "--check", *late[2:]).returncode == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_a_waiting_submit_cancels_its_job(served, number):
    with served.begin("submit", "--wait", "--shell", "echo $$ > pid; sleep 600") as waiting:
        id, pid = int(waiting.stdout.readline()), pid_in(served.folder / "pid")
        waiting.send_signal(number)
        assert waiting.wait() == 130
    assert served.client.wait(id).state == "cancelled"
    assert is_gone(pid)


def test_a_jobs_file_makes_several_jobs_that_run_beside_it(served):
    jobs = """\ufeff[[job]]\r
name = "where"\r
class = "quick"\r
command = ["pwd"]\r
[[job]]\r
name = "later"\r
at = "1h"\r
command = ["true"]\r
"""
    write_files(served.folder, {"inner/jobs.toml": jobs})
    where, later = map(int, served.run("submit", "inner/jobs.toml").stdout.split())
    assert served.client.output(where).decode() == f"{served.folder / 'inner'}\n"
    assert served.client.job(where).targets == ["p99 < 20s"]
    assert served.client.job(later).state == "scheduled"
    assert "starts 60min after" in served.client.explain(later)["text"]
    assert served.run("cancel", later).stdout == f"{later} later: cancelled\n"


def test_only_the_chosen_environment_is_sent_and_none_is_told(served, web):
    script = 'echo "$SENT_A $SENT_B $GIVEN ${KEPT:-unset}"'
    mine = {"SENT_A": "s3cret", "SENT_B": "b", "KEPT": "k"}
    flags = ("--send-env", "SENT_*", "--env", "GIVEN=g")
    id = int(served.run("submit", *flags, "--shell", script, env=mine).stdout)
    assert served.client.output(id) == b"s3cret b g unset\n"
    for path in (f"/jobs/{id}", f"/jobs/{id}/explanation", "/dashboard", "/metrics"):
        assert "s3cret" not in web.get(path).text
    assert "s3cret" not in served.log.read_text()


def test_one_key_makes_one_job_however_many_send_it_at_once(served):
    with ThreadPoolExecutor(8) as pool:
        sent = [pool.submit(served.submit, shell="echo >> runs", key="once") for _ in range(8)]
    (id,) = {each.result().id for each in sent}
    served.client.wait(id)
    assert served.submit(shell="echo >> runs", key="once").state == "done"
    assert (served.folder / "runs").read_text() == "\n"
    with pytest.raises(neartime.InputError, match=f"was used for job {id}"):
        served.submit("false", key="once")


def test_following_shows_a_running_tasks_output_once(served):
    job = served.submit(shell=f"echo early {{index}}; {HOLD}; echo late {{index}}", count=2)
    with served.begin("logs", "--follow", job.id) as following:
        assert following.stdout.readline() == "early 0\n"
        until(lambda: served.run("logs", job.id).stdout == "early 0\nearly 1\n")
        (served.folder / "go").touch()
        assert following.stdout.read() == "late 0\nearly 1\nlate 1\n"
        assert following.wait() == 0


def test_following_a_retried_task_starts_its_output_again(served):
    script = f"if [ -e go ]; then echo second attempt; else echo first; {HOLD}; exit 1; fi"
    pieces = served.client.logs(served.submit(shell=script, retries=1), follow=True)
    assert next(pieces).data == b"first\n"
    (served.folder / "go").touch()
    assert b"".join(piece.data for piece in pieces) == b"second attempt\n"


def test_large_and_binary_output_arrives_whole(served):
    data = os.urandom(5_000_000)
    name = os.fsdecode(b"not-utf8-\xff")
    write_files(served.folder, {name: data})
    job = served.submit(shell="cat {}; head -c 3000000 {} >&2", items=[name, name])
    pieces = list(served.client.logs(job, follow=True))
    for stream, expected in {"stdout": data, "stderr": data[:3_000_000]}.items():
        assert b"".join(piece.data for piece in pieces if piece.stream == stream) == expected * 2


def test_python_may_give_paths_and_generators(served):
    write_files(served.folder, {"in.txt": "text"})
    job = served.submit(Path("cat"), items=served.folder.glob("*.txt"))
    assert served.client.output(job) == b"text"


def test_logs_as_json_name_their_tasks(served):
    job = served.client.wait(served.submit("echo", "é{index}", count=2))
    lines = served.run("logs", job.id, "--json").stdout.splitlines()
    assert json.loads(lines[1]) == {"stage": "main", "task": 1, "stream": "stdout", "text": "é1\n"}


def test_half_a_character_stays_with_the_task_that_printed_it(served):
    job = served.client.wait(served.submit("printf", r"{index}\303", count=2))
    texts = ["", ""]
    for piece in map(json.loads, served.run("logs", job.id, "--json").stdout.splitlines()):
        texts[piece["task"]] += piece["text"]
    assert texts == ["0\ufffd", "1\ufffd"]


def test_cancelling_counts_the_tasks_that_never_started(served):
    job = served.submit(shell="echo $$ > pid-{index}; sleep 600", count=50)
    pid = pid_in(served.folder / "pid-0")
    with pytest.raises(TimeoutError):
        served.client.wait(job, timeout=0.01)
    (cancelled,) = json.loads(served.run("cancel", job.id, "--json").stdout)["jobs"]
    assert (cancelled["state"], cancelled["tasks"]["cancelled"]) == ("cancelled", 50)
    assert is_gone(pid)
    assert served.client.explain(job)["states"] == {"cancelled": 50}
    assert served.run("wait", job.id).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "--each", "*.none", "--", "cat"], "matches '*.none'"),
        (["submit", "--target", "soon", "--", "true"], "--target: 'soon' is not a target"),
        (["submit", "--class", "quik", "--", "true"], "Did you mean 'quick'?"),
        (["submit", "--send-env", "NOT_SET", "--", "true"], "no variable here matches"),
        (["logs", "999999"], "there is no job 999999"),
        (["drain", "locl"], "Did you mean 'local'?"),
        (["jobs", "--state", "elsewhere"], "no service is running"),
    ],
)
def test_mistakes_are_told_with_exit_2(served, arguments, message):
    before = served.client.jobs(1)
    result = served.run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert served.client.jobs(1) == before


def test_listing_pages_through_every_job(served, web):
    ids = [served.submit("true").id for _ in range(5)]
    first = web.get("/jobs", params={"limit": 2}).json()
    second = web.get("/jobs", params={"limit": 3, "before": first["before"]}).json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]


def test_submit_loads_neither_dask_nor_pydantic(served):
    write_files(served.folder, {"jobs.toml": '[[job]]\ncommand = ["true"]\n'})
    result = served.run("submit", "jobs.toml", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "click" in loaded
    assert not loaded & {"dask", "pydantic", "numpy", "fastapi", "rich"}


def test_the_shell_completes_job_ids(served):
    job = served.submit("true")
    completion = clean_environment(
        _NEARTIME_COMPLETE="bash_complete", COMP_WORDS=f"neartime logs --state {served.state} ",
        COMP_CWORD="4",
    )  # fmt: skip
    program = "from neartime.cli.main import main; main(prog_name='neartime')"
    offered = subprocess.check_output([sys.executable, "-c", program], env=completion, text=True)
    assert f"plain,{job.id}" in offered.split()


@pytest.mark.skipif(not shutil.which("snakemake"), reason="Snakemake is not installed")
def test_snakemake_runs_its_rules_through_the_service(served):
    snakefile = """
rule all:
    input: "both.txt"
rule part:
    output: "{name}.part"
    threads: 2
    shell: "echo {wildcards.name} on $NEARTIME_NODE with $NEARTIME_SLOTS > {output}"
rule both:
    input: "a.part", "b.part"
    output: "both.txt"
    shell: "cat {input} > {output}"
rule broken:
    output: "never"
    shell: "exit 1"
"""
    write_files(served.folder, {"Snakefile": snakefile})
    submit = " ".join(NEARTIME) + " submit --wait --name {rule} --task-slots {threads} --"
    command = ["snakemake", "--executor", "cluster-sync", "--cluster-sync-submit-cmd", submit]
    command += ["--jobs", "4", "--seconds-between-status-checks", "1"]
    options = {"cwd": served.folder, "env": clean_environment(NEARTIME_STATE=str(served.state))}
    subprocess.run(command, check=True, **options)
    assert (served.folder / "both.txt").read_text() == "a on local with 2\nb on local with 2\n"
    assert subprocess.run([*command, "never"], **options).returncode != 0
    told = [(job.name, job.state) for job in served.client.jobs(4)]
    assert told == [("broken", "failed"), ("both", "done"), ("part", "done"), ("part", "done")]
