import io

from msgspec.structs import replace

from neartime.model.runlog import FAILED, RunLog
from neartime.report.merging import merge
from neartime.report.summary import summarize
from neartime.report.terminal import plain_text, print_summaries
from tests.support.logs import log_of, terms

WEB = terms("web", "p50 < 2s")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_one_run_tells_of_its_miss_and_where_the_time_went():
    log = log_of([1], WEB, log_of([3, 3], WEB), outcome=FAILED)
    lines = rows(str(summarize(log, "fifo")))
    assert lines[0] == "fifo: 2 jobs and 2 tasks finished in 4s"
    assert "web 2 3s 3s 3s p50 < 2s MISSED (3s)" in lines
    assert "web: 1 failed" in lines
    assert "web: p50 < 2s was missed by 3 of 3 jobs (1 did not succeed)." in lines
    assert lines[-2:] == ["stage waiting fetching paused running", "main 0s 0s 0s 3s"]


def test_a_comparison_groups_by_load_and_says_unstable():
    def run(policy, load):
        seeds = [summarize(log_of([s], WEB), policy, load, stable=load < 1) for s in (0.99, 1.01)]
        return merge(seeds)

    lines = rows(plain_text([run(policy, load) for policy in "ab" for load in (0.5, 1.1)]))
    assert [line.split()[:3] for line in lines[2:6]] == [
        ["0.5", "a", "1s"],
        ["0.5", "b", "1s"],
        ["1.1", "a", "unstable"],
        ["1.1", "b", "unstable"],
    ]
    assert "1s ±13%" in lines[2]


def test_a_replay_whose_backlog_grew_keeps_its_figures_and_says_so():
    replay = replace(summarize(log_of([1], WEB)), stable=False)
    assert "web 1 1s 1s 1s p50 < 2s met (1s)" in rows(str(replay))
    assert "Backlog: still growing" in str(merge([replay, replay]))
    assert "met (1s) backlog grew" in rows(plain_text([replay, replay]))[2]


def test_names_are_neither_markup_nor_control_codes(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    summary = summarize(log_of([3], terms("[/b]:cat:\x1b[2J\n", "1s")), "[red]é\u202e")
    for summaries in ([summary], [summary, summary]):
        terminal = Terminal()
        print_summaries(summaries, terminal)
        assert "\x1b[1m" in terminal.getvalue()
        assert "\x1b[2J" not in terminal.getvalue()
        assert r"[/b]:cat:\x1b[2J\n" in terminal.getvalue()
        assert r"[red]é\u202e" in terminal.getvalue()
        assert "\x1b" not in plain_text(summaries)


def test_of_very_many_classes_those_that_missed_are_shown():
    log = RunLog()
    for limit in range(2, 500):
        log_of([1000 if limit == 400 else 1], terms("", limit), log)
    lines = rows(str(summarize(log)))
    assert len(lines) < 35
    assert "Target 400s was missed by 1 of 1 job." in lines
    assert "--json has 478 more classes." in lines
