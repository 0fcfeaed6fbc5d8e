import json

import pytest

from tests.support.cli import invoke

CLUSTER = '[racks]\na = ["s1", "s2"]\nb = ["s3", "s4"]\n'
JOBS = """
[[job]]
name = "words"
target = "p99 < 60s"
[[job.stage]]
name = "count"
each = "*.txt"
estimate = "2s"
command = ["wc"]
[[job.stage]]
name = "total"
after = "count"
estimate = "1s"
command = ["sum"]
"""


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(line, code=0, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        result = invoke("plan", *line.split(), code=code)
        return json.loads(result.stdout) if "--json" in line and not code else result.output

    return plan


def test_the_capacity_of_a_trace(plan):
    holders = [["s1"]] * 10 + [["s2", "s3"]] * 10 + [["s4"]] * 19
    jobs = [
        {"job": f"j{n}", "at": n, "tasks": [{"work": 1, "on": on}]} for n, on in enumerate(holders)
    ]
    trace = "\n".join(map(json.dumps, jobs))

    answer = plan("capacity --cluster c --trace t --json", c=CLUSTER, t=trace)

    assert (answer["capacity"], answer["offered"], answer["headroom"]) == pytest.approx(
        (3.9, 1, 2.9)
    )
    assert "overloaded, so 50% of it must go" in plan("capacity --cluster c --trace t --rate 7.8/s")


def test_files_of_a_listing_are_named_in_the_advice(plan):
    listing = "file,host\n" + "".join(f"/logs/{n}.log,s1\n" for n in range(4))

    text = plan("capacity --cluster c --locations l", c=CLUSTER, l=listing)

    assert "lift it to 4 tasks/s" in text and "copy /logs/0.log" in text


def test_the_capacity_of_a_scenario(plan):
    scenario = CLUSTER + '[data.d]\nholders = ["s1"]\n[[workload]]\nwork = "100ms"\ntasks = 5\n'

    assert plan("capacity s --json", s=scenario)["capacity"] == pytest.approx(29)


def test_a_budget_by_the_closed_form_and_from_samples(plan):
    answer = plan("budget --target p99<1s --tasks 100 --cv 1 --json")
    assert (answer["mean"], answer["variance"]) == pytest.approx((0.10863, 0.0118), rel=1e-3)

    text = plan("budget --target p99<1s --tasks 100 --samples s", s="0.1\n0.2\n0.1\n")
    assert "Too few samples for this quantile: there are 3, and it takes 46,050" in text


def test_a_target_out_of_reach_fails_the_check(plan):
    text = plan("budget --target p99<1s --tasks 100 --work 200ms --check", code=3)

    assert "out of reach even on an idle cluster. Reachable there: p99 < 1.85s" in text


def test_the_stages_of_a_jobs_file(plan):
    assert "say how many that is with --tasks" in plan("budget j", code=2, j=JOBS)

    stages = plan("budget j --tasks 50 --json")["stages"]

    assert [(stage["name"], stage["tasks"]) for stage in stages] == [("count", 50), ("total", 1)]
    assert stages[0]["mean"] == pytest.approx(2 * stages[1]["mean"])
    assert "total" in plan("budget j --tasks 50")


def test_a_scenario_with_a_heavy_tail_is_not_planned_by_the_closed_form(plan):
    scenario = (
        '[[workload]]\ntarget = "p99 < 1s"\ntasks = 100\ndistribution = "lognormal"\ncv = 2\n'
    )

    sampled = plan("budget s --json", s=scenario)["mean"]

    assert sampled < 0.7 * plan("budget --target p99<1s --tasks 100 --cv 2 --json")["mean"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("budget", "needs a target"),
        ("budget --target 1s --cv 1 --samples s", "Choose one"),
        ("budget --target 1s --samples missing", "No such file"),
        ("budget j --job word", "Did you mean 'words'"),
        ("capacity --rate 0", "--rate"),
        ("capacity --copies -1", "--copies"),
    ],
)
def test_bad_usage_exits_2(plan, line, message):
    assert message in plan(line, code=2, j=JOBS)


def test_workloads_of_one_class_are_told_apart(plan):
    workload = '[[workload]]\nclass = "web"\ntasks = {}\n'
    scenario = '[class.web]\ntarget = "9s"\n' + workload.format(2) + workload.format(5)
    assert "web, workload-2" in plan("budget s.toml", code=2, **{"s.toml": scenario})
    assert "with 2 tasks" in plan("budget s.toml --job web")
    assert "with 5 tasks" in plan("budget s.toml --job workload-2")
