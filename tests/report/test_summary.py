import json
import math
import pickle
import statistics
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model import columns
from neartime.model.levels import RACK, REMOTE
from neartime.model.reasons import Verdict
from neartime.model.runlog import CANCELLED, FAILED, LOST, PAUSED, REFUSED, UNFINISHED, RunLog
from neartime.model.targets import Terms
from neartime.model.topology import Node
from neartime.report.merging import merge
from neartime.report.summary import summarize, to_json
from tests.support.logs import add_job, add_stretch, log_of, terms

WEB = terms("web", "p90 < 2s")


def target_of(summary, name="web"):
    return summary.classes[name].targets[0]


def test_json_holds_the_documented_keys():
    log = log_of(range(1, 11), WEB)
    (entry,) = json.loads(to_json([summarize(log, "fifo", 0.5)]))["results"]
    assert (entry["policy"], entry["load"], entry["stable"]) == ("fifo", 0.5, True)
    assert (entry["jobs"], entry["tasks"]) == (10, 10)
    assert entry["locality"] == {"local": 1, "rack": 0, "zone": 0, "remote": 0}
    web = entry["classes"]["web"]
    assert (web["mean"], web["p50"], web["p99"]) == (5.5, 5, 10)
    target = web["targets"][0]
    assert (target["target"], target["measured"], target["met"]) == ("p90 < 2s", 9, False)


def test_an_empty_log_has_a_summary():
    summary = summarize(RunLog(), warmup=0.1)
    assert (summary.jobs, summary.classes, summary.met, summary.utilisation) == (0, {}, True, None)
    assert json.loads(to_json([merge([summary, summary])]))["results"][0]["tasks"] == 0


def test_jobs_without_a_class_are_grouped_by_their_targets():
    log = log_of([1])
    log_of([1, 2], terms("", "30s"), log)
    log_of([1], Terms("web", WEB.targets, owner="ann"), log)
    log_of([1], Terms("web", WEB.targets, owner="bob"), log)
    sizes = [(name, result.jobs) for name, result in summarize(log).classes.items()]
    assert sizes == [("web", 2), ("30s", 2), ("best-effort", 1)]


def test_classes_whose_names_clash_stay_apart():
    log = log_of([1])
    for other in (terms("best-effort"), terms("web", "1s"), WEB):
        log_of([1], other, log)
    assert len(summarize(log).classes) == 4


@pytest.mark.parametrize(
    ("outcome", "key"),
    [
        (FAILED, "failed"),
        (CANCELLED, "cancelled"),
        (REFUSED, "refused"),
        (UNFINISHED, "unfinished"),
    ],
)
def test_a_job_that_ends_early_without_success_is_late(outcome, key):
    log = log_of([1] * 8, WEB)
    for _ in range(2):
        add_job(log, 9, 9.1, WEB, outcome)
    summary = summarize(log)
    target = target_of(summary)
    assert (target.met, target.measured, target.late) == (False, None, 2)
    assert getattr(summary.classes["web"], key) == 2
    assert (summary.jobs, summary.classes["web"].mean) == (8, 1)


def test_in_a_run_that_goes_on_an_unfinished_job_is_late_only_past_its_limit():
    log = log_of([1], WEB)
    add_job(log, 5, 5, WEB, UNFINISHED)
    assert summarize(log, now=6).met
    assert not summarize(log, now=8).met


def test_demoted_jobs_count_against_their_class_and_promises_are_tallied():
    log = log_of([1, 1, 3], WEB, verdict=Verdict("promised"))
    log_of([9], WEB, log, verdict=Verdict("at risk", "best-effort"))
    log_of([9], log=log, verdict=Verdict(treatment="best-effort"))
    classes = summarize(log).classes
    web = classes["web"]
    assert (web.demoted, web.promised, web.promises_kept, web.targets[0].late) == (1, 3, 2, 2)
    assert classes["best-effort"].demoted == 0


def test_a_job_that_ends_exactly_at_its_limit_is_on_time():
    assert summarize(log_of([0.3] * 50, terms("web", "300ms"), gap=0.1)).met


def test_one_late_job_in_a_thousand_meets_p99_9():
    rare = terms("web", "p99.9 < 2s")
    assert summarize(log_of([1] * 999 + [5], rare)).met
    assert not summarize(log_of([1] * 998 + [5, 5], rare)).met


def test_the_warm_up_is_left_out_of_latencies_but_not_of_the_totals():
    summary = summarize(log_of([50, 50] + [1] * 8, WEB), warmup=0.2)
    assert (summary.classes["web"].max, summary.met) == (1, True)
    assert (summary.jobs, summary.warmup_jobs) == (10, 2)


def test_figures_of_the_slots():
    log = RunLog()
    job = add_job(log, 0, 10, name="align")
    add_stretch(log, job, 0, 2, LOST, worker="b")
    add_stretch(log, job, 2, 4, PAUSED, worker="a", slots=2, level=RACK)
    add_stretch(log, job, 8, 10, worker="a", slots=2, level=RACK)
    add_stretch(log, job, 0, 10, task=1, worker="a", level=REMOTE)
    log.fetched_bytes[RACK] = 7
    log.peak_memory[job, "main"] = 99
    summary = summarize(log, nodes=[Node("a", slots=3), Node("b")])
    assert (summary.utilisation, summary.pauses, summary.lost_attempts) == (0.5, 1, 1)
    assert summary.locality == {"local": 0, "rack": 0.5, "zone": 0, "remote": 0.5}
    assert summary.fetched_bytes["rack"] == 7
    assert summary.as_dict()["peak_memory"][0] == {"job": "align", "stage": "main", "bytes": 99}
    assert summarize(log).utilisation is None


def test_a_miss_is_told_by_the_last_task_of_each_stage():
    log = log_of([1], WEB)
    job = add_job(log, 0, 20, WEB)
    add_stretch(log, job, 0, 1, stage="map", task=0)
    add_stretch(log, job, 1, 3, PAUSED, stage="map", task=1, arrived=0)
    add_stretch(log, job, 7, 13, stage="map", task=1, arrived=0, fetch=3)
    add_stretch(log, job, 18, 20, stage="add", arrived=13, worker="w2")
    add_stretch(log, job, 13, 20.5, CANCELLED, stage="add")
    stages = target_of(summarize(log)).time_went
    assert [(stage.stage, *stage.parts.values()) for stage in stages] == [
        ("map", 1, 3, 4, 5),
        ("add", 5, 0, 0, 2),
    ]


def test_many_late_jobs_are_sampled_from_the_whole_run(monkeypatch):
    monkeypatch.setattr(columns, "CHUNK_ROWS", 999)
    (stage,) = target_of(summarize(log_of([10] * 5000 + [30] * 5000, WEB))).time_went
    assert 1000 <= stage.jobs <= 2000
    assert stage.running == pytest.approx(20, abs=0.05)


def test_a_job_of_many_stages_is_told_by_the_chain_that_decided_its_end():
    log = RunLog()
    job = add_job(log, 0, 15, WEB)
    for number in range(1, 11):
        add_stretch(log, job, 0, number, stage=f"split{number}")
    add_stretch(log, job, 7, 14, stage="join", arrived=6)
    add_stretch(log, job, 14, 15, stage="publish")
    stages = target_of(summarize(log)).time_went
    assert [stage.stage for stage in stages] == ["split6", "join", "publish"]
    assert sum(stage.seconds for stage in stages) == 15


def test_an_unstable_run_has_no_latencies_and_meets_no_target():
    summary = summarize(log_of([1], WEB), stable=False)
    web = summary.classes["web"]
    assert (summary.stable, summary.met) == (False, False)
    assert [web.mean, web.p50, web.p99, web.max, web.targets[0].measured] == [None] * 5


def test_seeds_merge_with_students_interval():
    merged = merge([summarize(log_of([mean] * 10, WEB)) for mean in (10, 11, 12)])
    web = merged.classes["web"]
    assert (merged.seeds, merged.jobs, web.mean, web.max) == (3, 30, 11, 12)
    assert web.intervals["mean"] == pytest.approx((11 - 2.4841, 11 + 2.4841), abs=1e-4)
    assert target_of(merged).time_went[0].running == 11


def test_good_seeds_cannot_hide_a_missed_deadline_or_an_unstable_one():
    good, bad = (summarize(log_of([1, last], terms("web", "2s"))) for last in (1, 2.001))
    target = target_of(merge([good, good, bad]))
    assert (target.met, target.measured) == (False, 2.001)
    assert merge([good, summarize(log_of([1]), stable=False)]).classes["web"].mean is None


jobs = st.lists(
    st.tuples(
        st.sampled_from([WEB, terms("", "p50 < 1s"), Terms()]), st.integers(1, 400), st.booleans()
    ),
    max_size=30,
)


def build(rows):
    log = RunLog()
    for job_terms, hundredths, good in rows:
        log_of([hundredths / 100], job_terms, log, outcome=0 if good else FAILED)
    return log


@given(jobs, jobs)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_figures_match_their_definitions_whether_chunked_or_merged(first, second):
    rows = first + second
    whole = summarize(build(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "CHUNK_ROWS", 7)
        assert to_json([summarize(build(rows))]) == to_json([whole])
    merged = merge([summarize(build(first)), summarize(build(second))])
    assert list(merged.classes) == list(whole.classes)

    times = sorted(n / 100 if good else math.inf for t, n, good in rows if t is WEB)
    if done := [seconds for seconds in times if seconds < math.inf]:
        p90 = times[math.ceil(len(times) * 9 / 10) - 1]
        for summary in (whole, merged):
            assert summary.classes["web"].mean == pytest.approx(statistics.mean(done), abs=1e-5)
            assert target_of(summary).met == (p90 <= 2)
            assert (target_of(summary).measured or math.inf) == pytest.approx(p90, rel=0.002)


def test_a_summary_is_small_and_costs_little_memory_for_each_job():
    def peak(repeats):
        log = log_of([0.5, 1, 3, 4] * 250, WEB)
        log.jobs *= repeats
        log.stretches *= repeats
        tracemalloc.start()
        summary = summarize(log)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert summary.tasks == 1000 * repeats
        assert len(pickle.dumps(summary)) < 200_000
        assert pickle.loads(pickle.dumps(summary)) == summary
        return used

    assert peak(400) - peak(200) < 200_000 * 16
