import pytest

from neartime import InputError
from neartime.policies.registry import BUILT_IN, OPTIONS, anchor_policy, load_policy
from tests.support.places import EXAMPLES, ROOT
from tests.support.playground import job, nodes, play

EXAMPLE = EXAMPLES / "policies" / "patient.py"
HEAD = "from neartime import Policy\nclass Mine(Policy):\n"
FREED = "    def freed(self, worker): pass\n"
ARRIVED = "    def arrived(self, task): pass\n"


def starts(policy):
    rows = play(nodes(2), [job("a", 2, 9.0, on=["n1"])], policy=policy)
    return sorted((row.start, row.worker) for row in rows)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("pandsa", "Did you mean 'pandas'"),
        ("", "unknown policy"),
        ("fifo:wait=1s", "takes no options"),
        ("delay:wiat=1s", "Did you mean 'wait'"),
        ("delay:wait", "expected wait=VALUE"),
        ("delay:wait=soon", "option wait: 'soon' is not a duration"),
        ("delay:wait=1s,wait=2s", "given twice"),
        ("c-mu:b=0", "above zero"),
        ("c-mu:b=nan", "not a number"),
        ("jsq-maxweight:levels=5", "expected 2 to 4"),
        ("pandas:threshold=maybe", "true or false"),
        ("pigeon:group=1.5", "not a whole number"),
        ("pigeon:reserved=100%", "below 100%"),
        ("pigeon:reserved=0.5", "such as 10%"),
        ("mslo:cutoff=1s,short=a", "either cutoff or short"),
        ("./absent.py:Mine", "No such file"),
        (f"{EXAMPLE}", "name a class"),
        (f"{EXAMPLE}:Patent", "Did you mean 'Patient'"),
        (f"{EXAMPLE}:Patient:wait=soon", "not a number or a duration"),
        (f"{EXAMPLE}:WAITING", "not a subclass"),
    ],
)
def test_a_bad_name_or_option_says_what_was_expected(text, words):
    with pytest.raises(InputError, match=words):
        load_policy(text)


def test_options_may_be_typed_loosely():
    assert starts(" delay: wait = 500ms, rack-wait=1s, ") == [(0.0, "n1"), (0.5, "n2")]


def test_the_manual_shows_the_example_and_every_option():
    manual = (ROOT / "docs" / "policies.md").read_text(encoding="utf-8")
    assert EXAMPLE.read_text(encoding="utf-8") in manual
    for name in [*BUILT_IN, *(option for options in OPTIONS.values() for option in options)]:
        assert f"`{name}`" in manual


def test_the_example_runs_with_its_option_from_any_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(EXAMPLE.parent)
    assert starts("./patient.py:Patient") == [(0.0, "n1"), (1.0, "n2")]
    anchored = anchor_policy("patient.py:Patient:wait=250ms")
    monkeypatch.chdir(tmp_path)
    assert starts(anchored) == [(0.0, "n1"), (0.25, "n2")]


def test_an_entry_point_adds_a_policy(monkeypatch, tmp_path):
    (tmp_path / "acme_policies.py").write_bytes(EXAMPLE.read_bytes())
    package = tmp_path / "acme-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        "[neartime.policies]\npatient = acme_policies:Patient\nbroken = acme_absent:Mine\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert starts("patient:wait=2s") == [(0.0, "n1"), (2.0, "n2")]
    with pytest.raises(InputError, match="Did you mean 'patient'"):
        load_policy("patent")
    with pytest.raises(InputError, match="acme_absent:Mine raised ModuleNotFoundError"):
        load_policy("broken")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("class Mine(:\n", r"SyntaxError.*mine.py, line 1"),
        ("import absent_module\n", r"ModuleNotFoundError at .*mine.py:1"),
        ("class Mine: pass\n", "not a subclass of neartime.Policy"),
        (HEAD + FREED, r"must define arrived\(self, task\)"),
        (HEAD + FREED + ARRIVED + "    def __init__(self, core): pass\n", r"super\(\).__init__"),
        (HEAD + FREED + ARRIVED + "    def __init__(self, core, size): pass\n", "'size'"),
        (HEAD + FREED + "    def arrived(self, task): task.hoems\n", r"mine.py:4, in arrived"),
        (
            HEAD + FREED + "    def arrived(self, task): self.core.start(task, task.homes[0])\n",
            r"mine.py:4, in arrived: the policy started a/a/1 on n1, but it has no room",
        ),
    ],
)
def test_a_users_mistake_is_named_with_its_place(tmp_path, source, words):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=words):
        starts(f"{tmp_path}/mine.py:Mine")
