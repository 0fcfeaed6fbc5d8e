import subprocess
from concurrent.futures import ThreadPoolExecutor

from neartime.policies.registry import BUILT_IN
from tests.support.places import EXAMPLES
from tests.support.running import RUN, runs_table

EXAMPLE = EXAMPLES / "policies" / "patient.py"
CLUSTER = """
[racks]
rack1 = ["n1", "n2"]
rack2 = ["n3"]

[nodes]
slots = 1
data = "data/{node}"
rehearsal = true
"""


def test_every_policy_runs_real_commands_on_real_files(tmp_path):
    (tmp_path / "cluster.toml").write_text(CLUSTER)
    for number in range(16):
        folder = tmp_path / "data" / ("n1", "n1", "n2", "n3")[number % 4]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number:02}.txt").write_text(f"{number}\n")

    def check(number, policy):
        runs = tmp_path / f"runs{number}.csv"
        command = [*RUN, "--cluster", "cluster.toml"]
        command += ["--policy", policy, "--runs", runs, "--each", "*.txt", "--", "cat"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, (policy, done.stderr)
        assert done.stdout.split() == [str(each) for each in range(16)], policy
        rows = runs_table(runs)
        assert [row["outcome"] for row in rows] == ["done"] * 16, policy
        return {row["level"] for row in rows}

    policies = [*BUILT_IN, f"{EXAMPLE}:Patient:wait=1h"]
    with ThreadPoolExecutor(2) as pool:
        levels = dict(zip(policies, pool.map(check, range(len(policies)), policies), strict=True))
    assert levels["locality-only"] == levels[policies[-1]] == {"local"}
