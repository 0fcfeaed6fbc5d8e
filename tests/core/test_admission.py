from itertools import permutations
from random import Random

import pytest

from neartime.model.runlog import DONE, REFUSED
from neartime.model.targets import Terms, parse_targets
from neartime.model.work import JobSpec, Needs, StageSpec, TaskSpec
from tests.support.playground import engine_on, job, nodes, rows_of, stage


def run(cluster, specs, **settings):
    engine = engine_on(cluster, checked=False, **settings)
    runs = []
    for spec in sorted(specs, key=lambda spec: spec.at):
        engine.run_until(spec.at)
        runs.append(engine.submit(spec))
    engine.run([])
    for account in engine.core.admission.accounts:
        for backlog in (account.promised, account.at_risk):
            assert (backlog.slots, backlog.started, backlog.work) == (0, 0, 0)
    return engine, runs


def on_time(run):
    return run.outcome == DONE and run.end - run.arrived <= run.terms.limit + 1e-9


def stream(name, work, target, slots_filled, seconds, tasks=1, since=0.0, overload="best-effort"):
    random = Random(name)
    terms = Terms(name, parse_targets(target), overload=overload)
    at = since
    while (at := at + random.expovariate(slots_filled / work / tasks)) < seconds:
        works = [TaskSpec(random.expovariate(1 / work)) for _ in range(tasks)]
        yield JobSpec(name, (StageSpec("main", works, Needs(name)),), at, terms)


@pytest.mark.parametrize("order", list(permutations((30, 7, 5, 1))))
def test_the_one_deadline_that_cannot_be_met_is_flagged_and_the_others_are_met(order):
    specs = [job(f"in {due}", 1, 2.0, target=due, known=True) for due in order]

    runs = sorted(run(nodes(1), specs)[1], key=lambda run: -run.terms.limit)

    assert [run.verdict.promise for run in runs] == ["promised"] * 3 + ["impossible"]
    assert "about 2s, and its target is 1s" in runs[3].verdict.why
    assert [on_time(run) for run in runs] == [True, True, True, False]
    assert runs[3].outcome == DONE


def test_a_job_is_impossible_by_its_longest_path_or_by_its_total_work():
    path = (stage("a", 1, 2.0, known=True), stage("b", 1, 2.0, after=["a"], known=True))
    long = JobSpec("long", path, terms=Terms(targets=parse_targets("3s")))

    _, runs = run(nodes(4), [long, job("large", 40, 1.0, target="9s", known=True)])

    assert [run.verdict.promise for run in runs] == ["impossible"] * 2


def test_an_urgent_job_of_an_unknown_kind_gets_its_lane_at_once():
    specs = [job("bulk", 500, 5.0, target="1h"), job("urgent", 40, 0.001, at=1.0, target="100ms")]

    engine, (_, urgent) = run(nodes(2), specs)

    assert (urgent.verdict.promise, urgent.verdict.treatment) == ("at risk", "lane")
    assert rows_of(engine.log, "urgent")[0].start == 1.0


def test_a_kind_is_promised_once_its_times_are_known():
    _, runs = run(nodes(4), [job("look", 4, 0.1, at=at, target="p99 < 1s") for at in (0, 1)])

    assert [run.verdict.promise for run in runs] == ["at risk", "promised"]


def test_a_target_that_learned_times_rule_out_keeps_its_lane_while_there_is_room():
    _, runs = run(nodes(4), [job("look", 3, 1.2, at=at, target="p99 < 1s") for at in (0, 5)])

    assert (runs[1].verdict.promise, runs[1].verdict.treatment) == ("impossible", "lane")


def test_no_promise_is_made_behind_tasks_that_cannot_be_paused():
    specs = [job("bulk", 2, 9.0, pausable=False), job("u", 1, 0.1, 1.0, "1s", known=True)]

    _, (_, urgent) = run(nodes(2), specs)

    assert urgent.verdict.promise == "at risk" and "can't be paused" in urgent.verdict.why


@pytest.mark.parametrize(
    ("overload", "treatment", "outcome"),
    [("best-effort", "best-effort", DONE), ("keep", "lane", DONE), ("refuse", "refused", REFUSED)],
)
def test_a_job_that_does_not_fit_is_treated_as_its_class_asks(overload, treatment, outcome):
    terms = Terms("reports", parse_targets("10s"), overload=overload)

    _, runs = run(nodes(2), [job("r", 4, 2.0, terms=terms, known=True)] * 5)

    assert runs[0].verdict.promise == "promised"
    last = runs[-1]
    assert (last.verdict.promise, last.verdict.treatment) == ("at risk", treatment)
    assert "would wait about" in last.verdict.why and last.outcome == outcome


def test_a_flood_of_urgent_jobs_does_not_break_an_earlier_promise():
    batch = job("batch", 600, 1.0, target="100s", known=True)

    _, (promised, *flood) = run(nodes(8), [batch, *stream("u", 0.2, "p99 < 3s", 12, 100, since=1)])

    assert promised.verdict.promise == "promised" and on_time(promised)
    assert any("earlier promises" in run.verdict.why for run in flood)
    assert sum(map(on_time, flood)) > 300


def test_urgent_work_is_let_in_beside_a_promise_that_has_time_to_spare():
    specs = [job("long", 1, 20.0, target="30s", known=True), job("u", 1, 2.0, 15, "3s", known=True)]

    _, runs = run(nodes(1), specs)

    assert all(run.verdict.promise == "promised" and on_time(run) for run in runs)


def test_under_overload_promises_hold_and_best_effort_work_advances():
    specs = [*stream("web", 1.0, "p99 < 12s", 24, 400, tasks=4), job("bulk", 2000, 1.0)]

    engine, runs = run(nodes(16), specs)

    promised = [run for run in runs if run.verdict.promise == "promised"]
    assert len(promised) > len(runs) / 2
    assert sum(map(on_time, promised)) >= 0.99 * len(promised)
    assert all(run.outcome == DONE for run in runs)
    assert any(100 < row.start < 400 for row in rows_of(engine.log, "bulk"))


def test_nothing_is_shed_while_the_cluster_copes():
    specs = [
        spec
        for name, work in (("a", 0.5), ("b", 2.0), ("c", 8.0))
        for spec in stream(name, work, f"p99 < {15 * work}s", 9.3, 400, 2, overload="refuse")
    ]

    _, runs = run(nodes(32), specs)

    assert {run.verdict.treatment for run in runs} == {"lane"}
    assert sum(map(on_time, runs)) >= 0.99 * len(runs)


def test_a_policy_that_ignores_targets_promises_nothing():
    _, (only,) = run(nodes(1), [job("j", 1, 2.0, target="1s", known=True)], policy="fifo")

    assert (only.verdict.promise, only.verdict.treatment) == ("none", "lane")
