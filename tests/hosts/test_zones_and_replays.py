import json

from neartime.model.work import Input, JobSpec, StageSpec, TaskSpec
from tests.support.playground import nodes, play
from tests.support.running import run, runs_table, write_files

SIZE = 100_000
ZONES = """
[racks]
"home/r1" = ["n1"]
"away/r1" = ["n2"]

[nodes]
rehearsal = true
slots = 4
data = "data/{node}"
"""


def read_files(folder, count, link):
    """The levels at which so many tasks read files that lie in one zone, and the summary."""
    files = {f"data/n1/{count}-{number}.bin": bytes(SIZE) for number in range(count)}
    write_files(folder, {"cluster.toml": ZONES + link, "data/n2/other": "", **files})
    options = ("--cluster", "cluster.toml", "--runs", "runs.csv", "--json")
    done = run(folder, *options, "--each", f"{count}-*", "--", "sh", "-c", "sleep 0.3", "{}")
    assert done.returncode == 0, done.stderr
    levels = [row["level"] for row in runs_table(folder / "runs.csv")]
    return levels, json.loads(done.stdout)["results"][0]["fetched_bytes"]


def test_few_tasks_stay_in_their_zone_and_many_spill_with_the_bytes_reported(tmp_path):
    link = '[bandwidth]\nremote = "4MB/s"'
    levels, fetched = read_files(tmp_path, 4, link)
    assert (levels, fetched["remote"]) == (["local"] * 4, 0)
    levels, fetched = read_files(tmp_path, 40, link)
    assert 0 < levels.count("remote") <= 24
    assert fetched["remote"] == levels.count("remote") * SIZE


def test_nothing_spills_over_a_link_that_is_too_slow_to_help(tmp_path):
    levels, fetched = read_files(
        tmp_path, 40, '[speed]\nremote = 0.01\n[bandwidth]\nremote = "3kB/s"'
    )
    assert (set(levels), fetched["remote"]) == ({"local"}, 0)


def test_a_replay_keeps_the_copies_that_a_live_node_would():
    tasks = [TaskSpec(1.0, (Input(("n1",), SIZE, "hot"),))] * 20
    rows = play(nodes(2), [JobSpec("reads", (StageSpec("read", tasks),))])
    levels = [row.level for row in rows if row.worker == "n2"]
    assert levels[0] == "remote"
    assert set(levels[1:]) == {"local"}


def test_recording_a_failed_run_says_what_the_trace_lacks(tmp_path):
    done = run(tmp_path, "--record", "trace.jsonl", "--", "false")
    assert done.returncode == 1
    assert b"a trace has no failures" in done.stderr
