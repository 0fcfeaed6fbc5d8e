from tests.support.running import run, runs_table, write_files

STAGES_BEHIND_BULK = """
[[job]]
name = "bulk"
count = 4
shell = "until [ -e over ]; do sleep 0.05; done"

[[job]]
name = "report"
target = "2min"
at = "300ms"
[[job.stage]]
name = "count"
count = 3
command = ["echo", "{index}"]
[[job.stage]]
name = "double"
each = "@count"
shell = "cat {} {}"
[[job.stage]]
name = "total"
after = "double"
shell = "cat {inputs} | wc -l; touch over"
"""


def test_every_stage_of_a_job_with_a_target_passes_bulk_work(tmp_path):
    # The bulk tasks fill every slot, and end only after the last stage has run.
    write_files(tmp_path, {"jobs.toml": STAGES_BEHIND_BULK})

    ran = run(tmp_path, "jobs.toml", "--slots", "2", "--check", "--runs", "runs.csv")

    assert (ran.returncode, ran.stdout.split()[-1]) == (0, b"6")
    assert ("bulk", "paused") in {
        (r["job"], r["outcome"]) for r in runs_table(tmp_path / "runs.csv")
    }


def test_an_impossible_deadline_is_flagged_and_the_job_still_runs(tmp_path):
    jobs = "".join(
        f'[[job]]\nname = "in-{due}"\ntarget = {due}\nestimate = 2\ncommand = ["echo", "{due}"]\n'
        for due in (30, 7, 5, 1)
    )
    write_files(tmp_path, {"jobs.toml": jobs})

    ran = run(tmp_path, "jobs.toml", "--slots", "1")

    flagged = [line for line in ran.stderr.decode().splitlines() if "idle cluster" in line]
    assert len(flagged) == 1 and "in-1" in flagged[0]
    assert sorted(ran.stdout.split()) == [b"1", b"30", b"5", b"7"]
