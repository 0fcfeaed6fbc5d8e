import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neartime.model.limits import MAX_MESSAGE_CHARACTERS
from neartime.node.assigner import STRATEGIES, Assigner
from neartime.node.server import replies
from tests.support.cli import NEARTIME

NODE = [*NEARTIME, "node"]
RACKS = {"rack1": ["node-1", "node-2"], "rack2": ["node-3", "node-4"]}
INIT = {
    "type": "init",
    "msg_id": 1,
    "workers": ["node-1", "node-2", "node-3"],
    "data_map": {"file1.txt": ["node-1"], "file2.txt": ["node-2"]},
}
INIT_OK = '{"src": "scheduler", "dest": "client", "body": {"type": "init_ok", "in_reply_to": 1}}'


def wrapped(body, **dumping):
    return json.dumps({"src": "client", "dest": "scheduler", "body": body}, **dumping) + "\n"


def submit(*inputs, id="job1", loads=None, **fields):
    reports = {f"node-{number}_utilization": load for number, load in (loads or {}).items()}
    job = {"id": id, "inputs": inputs}
    return {"type": "submit_job", "msg_id": 1, "job": job, **fields, **reports}


def lines(*chunks, policy="locality-aware"):
    encoded = [chunk if isinstance(chunk, bytes) else chunk.encode() for chunk in chunks]
    return list(replies(encoded, Assigner(STRATEGIES[policy], 10)))


def answers(*bodies, **settings):
    return [json.loads(line)["body"] for line in lines(*map(wrapped, bodies), **settings)]


def workers(*bodies, **settings):
    return [body["worker"] for body in answers(*bodies, **settings) if "worker" in body]


def test_the_first_published_case():
    first, second = lines(wrapped(INIT), wrapped(submit("file1.txt", "file2.txt")))
    assert first == INIT_OK
    assert json.loads(second)["body"]["worker"] == "node-1"


def test_the_second_published_case_through_the_command():
    body = submit("data.csv", topology=RACKS, data_location="node-1", loads={1: 0.9, 2: 0.3})
    done = subprocess.run(NODE, input=wrapped(body, indent=2).encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == (
        b'{"src": "scheduler", "dest": "client", "body": {"type": "job_assigned", "in_reply_to": 1,'
        b' "worker": "node-2",'
        b' "reason": "Same rack as data (rack1) and less loaded than node-1"}}\n'
    )


def test_jobs_follow_data_that_moved_and_bare_bodies_get_bare_replies():
    move = {"type": "update_data_location", "msg_id": 1, "file": "data.csv"}
    move |= {"old_location": "node-1", "new_location": "node-5"}
    assert lines("// it moves\n", json.dumps(move), json.dumps(submit("data.csv"))) == [
        '{"type": "job_assigned", "in_reply_to": 1, "worker": "node-5",'
        ' "reason": "Data moved to node-5"}'
    ]


def test_a_move_keeps_the_other_replicas():
    init = INIT | {"data_map": {"f": ["node-1", "node-2"]}}
    move = {"type": "update_data_location", "file": "f"}
    move |= {"old_location": "node-1", "new_location": "node-3"}
    assert workers(init, move, submit("f"), submit("f")) == ["node-2", "node-3"]


def test_it_answers_before_the_input_ends_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *NODE[1:]]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as node:
        node.stdin.write(wrapped(INIT).rstrip())
        node.stdin.flush()
        assert node.stdout.readline() == INIT_OK + "\n"
        imports = node.communicate()[1]
    assert "msgspec" in imports
    assert not any(name in imports for name in ("dask", "scipy", "numpy", "pydantic"))


@pytest.mark.parametrize(
    ("loads", "policy", "winner"),
    [
        ({1: 0.79, 2: 0.0}, "locality-aware", "node-1"),
        ({1: 0.8, 2: 0.79}, "locality-aware", "node-2"),
        ({1: 0.9, 2: 0.9, 3: 0.0}, "locality-aware", "node-1"),
        ({1: 0.9, 2: 0.5, 3: 0.0}, "locality-aware", "node-2"),
        ({1: 0.9}, "locality-aware", "node-1"),
        ({2: 0.0}, "locality-aware", "node-1"),
        ({1: 1.0, 2: 0.0}, "locality-only", "node-1"),
        ({1: 0.9, 2: 0.5, 4: 0.4}, "load-balancing", "node-4"),
        ({4: 0.2, 3: 0.2}, "load-balancing", "node-3"),
    ],
)
def test_who_wins_on_reported_loads(loads, policy, winner):
    body = submit("f", topology=RACKS, data_location="node-1", loads=loads)
    assert workers(body, policy=policy) == [winner]


def test_a_holder_of_every_input_beats_a_holder_of_some():
    init = INIT | {"data_map": {"a": ["node-1", "node-3"], "b": ["node-2", "node-3"]}}
    assert workers(init, submit("a", "b", loads={1: 0, 2: 0, 3: 0.7})) == ["node-3"]


def test_its_own_assignments_count_until_they_are_done():
    init = INIT | {"topology": RACKS}
    jobs = [submit("file1.txt", id=number) for number in range(9)]
    done = {"type": "job_done", "job_id": 0}
    assert workers(init, *jobs, done, jobs[0]) == ["node-1"] * 8 + ["node-2", "node-1"]


def test_a_new_topology_replaces_the_old():
    busy = {"data_location": "node-1", "loads": {1: 0.9, 2: 0.1, 3: 0.2}}
    moved = submit("f", topology={"rack1": ["node-1", "node-3"]}, **busy)
    assert workers(submit("f", topology=RACKS, **busy), moved, submit("f")) == [
        "node-2", "node-3", "node-3",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({"type": "submit_jab"}, 10, "submit_job"),
        (submit("f"), 11, "no workers"),
        ({"type": "submit_job"}, 12, "job"),
        ({"type": "submit_job", "job": {"inputs": "f"}}, 12, "inputs"),
        (submit("f", loads={1: 90}), 12, "node-1_utilization is 90"),
        (submit("f", loads={1: True}), 12, "from 0 to 1"),
        (submit("f", topology={"a": ["n"], "b": ["n"]}), 12, "both a and b"),
        ({"type": "job_done", "job_id": "never"}, 12, "job_done"),
        ({}, 12, "type"),
    ],
)
def test_a_bad_body_gets_its_error_code(body, code, words):
    error, after = answers(body | {"msg_id": 7}, INIT)
    assert (error["type"], error["in_reply_to"], error["code"]) == ("error", 7, code)
    assert words in error["text"]
    assert after["type"] == "init_ok"


BROKEN = {
    "words": b"hello {there\n",
    "list": b"[1, 2]\n",
    "cut after a value": b'{"src": "c", "body": {"type": "init"\n',
    "cut before a value": b'{"src": "c", "body":\n',
    "cut in a string": b'{"src": "c\n',
    "open string in several lines": b'{\n "src": "c,\n "dest": "d"\n}\n',
    "not a number": b'{"type": "init", "a_utilization": NaN}\n',
    "not UTF-8": b'{"type": "\xff"}\n',
    "deep and closed": b'{"a":' * 5000 + b"1" + b"}" * 5000 + b"\n",
    "deep and open": b"[" * 5000 + b"\n",
    "long": b'{"a": "' + b"x" * MAX_MESSAGE_CHARACTERS + b'"}\n',
}


@pytest.mark.parametrize("name", BROKEN)
def test_broken_text_costs_one_error_and_not_the_next_message(name):
    error, after = lines(BROKEN[name] + wrapped(INIT).encode())
    assert json.loads(error)["body"]["code"] == 12
    assert after == INIT_OK


def test_a_message_cut_off_by_the_end_of_input_is_an_error():
    assert [json.loads(line)["code"] for line in lines('{"type": "x"}\n{"type"')] == [10, 12]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(min_size=1), st.sampled_from([None, 0, 2]), st.integers(1, 9), st.booleans())
def test_any_name_layout_and_chunking_give_the_same_reply(name, indent, size, escaped):
    body = submit("f", data_location=name, extra=[{"a": {}}, {"b": [name]}])
    text = wrapped(body, indent=indent, ensure_ascii=escaped).replace("\n", "\r\n")
    stream = (text * 2).encode("utf-8-sig")
    chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
    assert [json.loads(line)["body"]["worker"] for line in lines(*chunks)] == [name, name]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(alphabet='{}[]":,\\\n a1', max_size=30))
def test_no_garbage_swallows_the_next_line(garbage):
    assert lines(garbage + "\n" + wrapped(INIT))[-1] == INIT_OK
