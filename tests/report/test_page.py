import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model.runlog import DONE, FAILED, PAUSED, UNFINISHED, RunLog
from neartime.model.topology import Node
from neartime.report.merging import merge
from neartime.report.page.axes import latency_axis, time_axis
from neartime.report.page.render import render_page
from neartime.report.summary import summarize
from tests.support.logs import add_job, add_stretch, log_of, terms

WEB = terms("web", "p90 < 2s")


class Page(HTMLParser):
    def __init__(self, *summaries, **headings):
        super().__init__()
        self.source = render_page(summaries, **headings)
        self.elements, self.text = [], ""
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def find(self, tag, style=None):
        return [a for t, a in self.elements if t == tag and style in (None, a.get("class"))]


def paused_run(name="bulk", worker="w1", stage="main", job_class="web"):
    log = RunLog()
    bulk = add_job(log, 0, 10, name=name)
    urgent = add_job(log, 2, 5, terms(job_class, "2s"), name=name)
    add_stretch(log, bulk, 0, 2, PAUSED, worker=worker, stage=stage)
    add_stretch(log, urgent, 2, 5, worker=worker, stage=stage)
    add_stretch(log, bulk, 5, 10, worker=worker, stage=stage)
    log.peak_memory[bulk, stage] = 1
    return log


def test_the_timeline_shows_a_pause_where_it_happened():
    page = Page(summarize(paused_run()))
    assert [(line["x1"], line["x2"]) for line in page.find("line", "pause") if "x1" in line] == [
        ("20.0%", "50.0%")
    ]
    assert "Where the time went" in page.text
    assert "3s running" in page.text


def test_names_stay_text_and_nothing_is_loaded():
    name = '"><script src=x>{{1}}</style>\udcff'
    log = paused_run(name, name, name, name)
    runs = [
        summarize(log, name + p, load, nodes=[Node(name, name)]) for p in "ab" for load in (1, 2)
    ]
    page = Page(*runs, title=name, note=name)
    assert '"><script src=x>{{1}}</style>\\udcff' in page.text
    assert not page.find("script")
    assert all("src" not in a and a.get("href", "#")[0] == "#" for _, a in page.elements)
    assert not re.search(r"url\(|@import|https?:", page.source)


def test_a_sweep_has_intervals_targets_and_marks_what_is_unstable():
    def seeds(policy, load):
        logs = [log_of([load + seed / 10] * 5, WEB) for seed in range(3)]
        return merge([summarize(log, policy, load, stable=load < 0.9) for log in logs])

    page = Page(*(seeds(policy, load) for policy in "ab" for load in (0.5, 0.7, 0.9)))
    # Two policies, in a chart of the mean and one of the p90.
    assert len(page.find("line", "whisker")) == 8
    assert len(page.find("use", "hollow")) == 4
    assert len(page.find("circle", "limit")) == 2
    tabs = [tab for tab in page.find("input") if tab["type"] == "radio"]
    assert ["checked" in tab for tab in tabs] == [False, True, False]


def test_thirteen_policies_all_look_different():
    page = Page(*(summarize(log_of([1]), f"p{number}") for number in range(13)))
    swatches = {a["class"] for a in page.find("svg") if a.get("class", "").startswith("swatch c")}
    assert len(swatches) == 13


def test_a_page_of_no_jobs_says_so():
    assert "No jobs ran." in Page(summarize(RunLog())).text


def test_the_heat_map_integrates_the_slots_in_use():
    log = RunLog()
    job = add_job(log, 0, 48)
    add_stretch(log, job, 0.5, 2, worker="a", slots=2)
    nodes = [Node("a", "r1", slots=4), Node("b", "r2")]
    rows = dict(summarize(log, nodes=nodes).drawings.heat.rows)
    assert list(rows["r1/a"][:3]) == [25, 50, 0]
    assert not any(rows["r2/b"])


@pytest.mark.parametrize("workers", [1, 5000])
def test_the_page_stays_small_and_finds_the_one_pause(workers):
    log = RunLog()
    nodes = [Node(f"w{number}", f"rack{number // 40}") for number in range(workers)]
    for number in range(20_000):
        start, worker = number // workers, nodes[number % workers].name
        job = add_job(log, start, start + 0.9, WEB)
        if number == 17_777:
            add_stretch(log, job, start, start + 0.1, PAUSED, worker=worker)
            start += 0.5
        add_stretch(log, job, start, int(start) + 0.9, worker=worker)
    page = Page(summarize(log, nodes=nodes))
    assert len(page.source) < 150_000
    assert "j17778/main/0: paused" in page.text


def test_a_burst_does_not_push_the_pause_out_of_the_timeline():
    log = RunLog()
    job = add_job(log, 0, 1000)
    for task in range(5000):
        outcome = PAUSED if task == 4000 else DONE
        add_stretch(log, job, 500 + task / 1e4, 500 + (task + 1) / 1e4, outcome, task=task)
    (track,) = summarize(log).drawings.timeline.tracks
    assert [bar.task for bar in track.bars if not bar.on_slot] == ["j1/main/4000"]
    assert len(track.bars) < 1000


seconds = st.sampled_from([0, 1e-6, 0.001, 0.3, 1, 59, 4000, 1e7])


@given(
    st.sampled_from([0, 1.7e9]),
    st.lists(st.tuples(seconds, seconds, st.sampled_from([DONE, FAILED, UNFINISHED])), max_size=4),
)
@settings(derandomize=True, deadline=None, max_examples=100)
def test_any_run_can_be_drawn_inside_its_frame(epoch, jobs):
    log = RunLog()
    for arrived, length, outcome in jobs:
        job = add_job(log, epoch + arrived, epoch + arrived + length, WEB, outcome)
        if outcome != UNFINISHED:
            add_stretch(log, job, epoch + arrived, epoch + arrived + length, outcome)
    page = Page(summarize(log, load=0.5), summarize(log, load=0.6))
    places = [value for _, a in page.elements for value in a.values() if value and value[-1] == "%"]
    assert all(0 <= float(place[:-1]) <= 100 for place in places)


@given(st.floats(1e-5, 1e6), st.floats(1, 1e4))
@settings(derandomize=True)
def test_an_axis_has_a_few_distinct_labels(low, ratio):
    for axis in (latency_axis([low, low * ratio]), time_axis(low, low * (ratio + 1))):
        labels = [tick.label for tick in axis.ticks]
        assert 2 <= len(set(labels)) == len(labels) <= 7
