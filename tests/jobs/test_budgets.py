import math
import subprocess
import sys

import pytest

from tests.support.desk import Desk, step


def chain(*estimates, tasks=1):
    return [
        step(f"s{n}", tasks, [f"s{n - 1}"] if n else [], estimate=estimate)
        for n, estimate in enumerate(estimates)
    ]


def test_a_lone_stage_is_due_at_the_tightest_target():
    desk = Desk()
    desk.take(step("a"), target=["p99 < 9s", "p50 < 4s"], now=1.0)
    desk.take(step("bulk"))

    assert [attempt.due for attempt in desk.out] == [5.0, math.inf]


def test_a_stage_leaves_later_ones_their_share():
    desk = Desk()
    desk.take(*chain(6, 2), target="16s")

    assert desk.find("s0/0").due == pytest.approx(12)


def test_a_stage_that_ends_early_hands_on_its_slack():
    budgets = []
    for first_ends in (1.0, 7.0):
        desk = Desk()
        desk.take(*chain(4, 4, 4), target="21s")
        desk.end("s0/0", now=first_ends)
        budgets.append(desk.find("s1/0").due - first_ends)
        desk.end("s1/0", now=12.0)
        assert desk.find("s2/0").due == 21

    assert budgets == pytest.approx([10, 7])


def test_a_stage_that_needs_several_waves_is_left_time_for_them():
    desk = Desk()  # of 4 slots
    desk.take(step("a", estimate=1), step("b", 36, ["a"], estimate=1), target="10s")

    assert desk.find("a/0").due == pytest.approx(1)


def test_budgets_follow_the_learned_times():
    desk = Desk()
    dues = []
    for start in range(0, 500, 100):
        desk.take(*chain(0, 0), target="10s", now=start)
        dues.append(desk.find("s0/0").due - start)
        desk.end("s0/0", now=start + 1, seconds=1)
        desk.end("s1/0", now=start + 9, seconds=8)

    assert dues[0] == pytest.approx(5)
    assert dues[-1] == pytest.approx(1.5)


def test_the_ledger_and_the_core_load_without_numpy():
    code = (
        "import sys, neartime.jobs.ledger, neartime.core.scheduler; print('numpy' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
