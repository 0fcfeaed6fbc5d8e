import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime import InputError, Stage, plan_budget
from neartime.formats.samples import read_samples
from tests.support.dags import job_times, longest, missed_share, random_dag
from tests.support.places import SHARED

LATENCY = SHARED / "traces" / "latency"


def test_the_published_example():
    budget = plan_budget("p99 < 1s", 100, cv=1, work="50ms")

    assert budget.mean == pytest.approx(1 / 9.2054, rel=1e-5)
    assert budget.variance == pytest.approx(budget.mean**2)
    assert budget.rate == pytest.approx(0.05 * 9.2054, rel=1e-5)
    assert budget.out_of_reach is False


@pytest.mark.parametrize("shape", [0.2, 3, 400, 1e20])
def test_tasks_of_the_closed_form_at_their_budget_just_meet_the_target(shape):
    chances = (np.arange(400_000) + 0.5) / 400_000
    times = -np.log(-np.expm1(np.log(chances) / shape))

    budget = plan_budget("p90 < 2s", 20, cv=times.std() / times.mean())

    assert missed_share(budget, 2, 20, times) == pytest.approx(0.1, rel=0.02)


def test_constant_tasks_may_take_the_whole_target():
    budget = plan_budget("p99 < 2s", 1000, cv=0, work=2)

    assert (budget.mean, budget.variance) == pytest.approx((2, 0))
    assert budget.out_of_reach is False


def test_the_tightest_of_several_targets_wins():
    budget = plan_budget(["p99 < 1s", "p50 < 300ms"], 100)

    assert budget.target == "p50 < 300ms"
    assert budget.mean == plan_budget("p50 < 300ms", 100).mean


def test_a_target_out_of_reach_comes_with_one_that_is_not():
    budget = plan_budget("p99 < 1s", 100, work="200ms")

    assert budget.out_of_reach and budget.reachable == ["p99 < 1.85s"]
    assert not plan_budget(budget.reachable, 100, work="200ms").out_of_reach


@pytest.mark.parametrize("tasks", [1, 10, 100, 1000])
@pytest.mark.parametrize("tail", ["lognormal", "pareto"])
def test_budgets_from_heavy_tailed_samples_hold_on_fresh_ones(tail, tasks):
    random = np.random.default_rng(tasks)
    draws = 2_050_000
    times = random.lognormal(0, 1.5, draws) if tail == "lognormal" else 1 + random.pareto(2, draws)

    budget = plan_budget("p99 < 1s", tasks, samples=times[:50_000])

    assert missed_share(budget, 1, tasks, times[50_000:]) <= 0.01
    assert budget.enough_samples == (tasks <= 100)
    assert any("Too few samples" in note for note in budget.notes) != budget.enough_samples


def test_plenty_of_samples_give_a_budget_close_to_the_true_one():
    samples = np.random.default_rng(0).exponential(3, 200_000)

    assert (
        0.9 < plan_budget("p99 < 1s", 10, samples=samples).mean / plan_budget("p99<1s", 10).mean < 1
    )


def test_caution_alone_does_not_put_a_target_out_of_reach():
    budget = plan_budget("p99 < 6s", samples=np.random.default_rng(0).exponential(1, 100))

    assert budget.rate > 1 and budget.out_of_reach is False


@pytest.mark.skipif(not LATENCY.exists(), reason="the public latency traces are absent")
@pytest.mark.parametrize("tasks", [1, 10, 100, 1000])
def test_budgets_from_real_service_times_hold_on_the_other_half(tasks):
    times = np.array(read_samples(LATENCY / "tailbench_lats.txt", unit="ms"))

    budget = plan_budget("p99 < 10s", tasks, samples=times[::2])

    assert times.mean() == pytest.approx(1.2515, rel=1e-4)
    assert missed_share(budget, 10, tasks, times[1::2]) <= 0.01


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(2, 25), st.integers(0, 10**6))
def test_no_path_overspends_and_the_target_holds_end_to_end(count, seed):
    stages = random_dag(count, seed, most_tasks=8)

    budget = plan_budget("p95 < 60s", stages=stages)

    means = longest(stages, {stage.name: stage.stage_mean for stage in budget.stages})
    variances = longest(stages, {stage.name: stage.stage_variance for stage in budget.stages})
    assert (means, variances) == pytest.approx((budget.path_mean, budget.path_variance))
    assert means < 60
    assert 0.035 < np.mean(job_times(stages, budget, 160_000, seed) > 60) < 0.052


def test_stages_share_time_by_the_longest_path_through_them():
    stages = [
        Stage("end", work=1, cv=0, after=["long", "short"]),
        Stage("long", work=3, cv=0),
        Stage("short", work=1, cv=0),
    ]

    budget = plan_budget("p99 < 8s", stages=stages)

    assert {s.name: s.mean for s in budget.stages} == pytest.approx(
        {"long": 6, "short": 4, "end": 2}
    )


def test_a_target_only_just_in_reach_asks_no_stage_to_run_faster_than_it_can():
    stages = [Stage("long", work=3), *(Stage(f"short{n}", work=0.1) for n in range(20))]

    budget = plan_budget("p99 < 15s", stages=stages)

    assert not budget.out_of_reach and max(stage.rate for stage in budget.stages) <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": []}, "needs a target"),
        ({"tasks": 0}, "not 0"),
        ({"cv": float("nan")}, "expected a cv"),
        ({"cv": 50, "target": "p50 < 1s"}, "sets no limit"),
        ({"samples": []}, "task times"),
        ({"samples": [3, -1]}, "none negative"),
        ({"stages": [Stage("a"), Stage("a")]}, "two stages"),
        ({"stages": [Stage("a", after=["a"])]}, "wait for each other"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        plan_budget(**{"target": "p99 < 1s", **arguments})
