import json
import shutil
import ssl
import subprocess

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import neartime
from neartime.model.limits import MAX_JOBS_PER_SUBMISSION, MAX_REQUEST_BYTES
from neartime.service.routes import router
from tests.support.running import read_files, until
from tests.support.service import Served

ROUTES = [(method, route.path) for route in router.routes for method in route.methods]
ROUTES += [("GET", "/openapi.json"), ("GET", "/docs"), ("DELETE", "/no/such/route")]


def colleague(served, name, *flags):
    token = served.run("token", "add", name, *flags).stdout.strip()
    return token, neartime.connect(served.url, token=token)


def test_every_route_but_health_refuses_a_missing_or_wrong_token(served):
    job = served.submit("sleep", "600", name="private-name")
    wrong = [f"Bearer {served.token[:-1]}", "Bearer ", f"Basic {served.token}", served.token]
    with httpx.Client(base_url=served.url, trust_env=False) as stranger:
        for method, path in ROUTES:
            url = path.replace("{id}", str(job.id)).replace("{name:path}", "local")
            for headers in [{}, *({"Authorization": value.strip()} for value in wrong)]:
                response = stranger.request(method, url, headers=headers)
                assert response.status_code == (200 if path == "/health" else 401), (method, path)
                assert "private-name" not in response.text
    assert served.client.job(job).ended is None
    assert not served.client.nodes()[0].draining


@pytest.mark.parametrize(
    "header",
    [{"Origin": "https://example.org"}, {"Origin": "null"}, {"Host": "example.org"}, {"Host": "["}],
)
def test_another_site_is_refused_even_with_a_token(served, web, header):
    body = {"folder": str(served.folder), "job": {"command": ["true"]}}
    response = web.post("/jobs", json=body, headers=header)
    assert response.status_code == 403
    assert next(iter(header)) in response.json()["detail"]
    assert web.post("/jobs", json=body, headers={"Origin": served.url}).status_code == 201


def test_the_state_is_private_and_holds_no_colleagues_token(served):
    token, _ = colleague(served, "hashed")
    assert not [
        path for path in (served.state, *served.state.iterdir()) if path.stat().st_mode & 0o77
    ]
    stored = {
        name: data for name, data in read_files(served.state).items() if "neartime.db" in name
    }
    assert not any(
        each.encode() in data for data in stored.values() for each in (token, served.token)
    )


def test_a_colleague_controls_only_their_own_jobs(served):
    _, ada = colleague(served, "ada")
    owners, hers, also_hers = (
        client.submit(["sleep", "600"], folder=served.folder, key="same-key" + suffix)
        for client, suffix in ((served.client, ""), (ada, ""), (ada, "-2"))
    )
    assert (hers.owner, ada.job(owners).owner) == ("ada", "owner")
    for forbidden in (ada.cancel, ada.failures, lambda job: list(ada.logs(job))):
        with pytest.raises(neartime.InputError, match="is owner's"):
            forbidden(owners)
    with pytest.raises(neartime.InputError, match="only the service's owner"):
        ada.drain("local")
    assert ada.wait(ada.cancel(hers)).state == "cancelled"
    assert ada.wait(served.client.cancel(also_hers)).state == "cancelled"
    assert served.client.job(owners).ended is None

    assert "ada\tshare 1" in served.run("token", "list").stdout
    assert served.run("token", "add", "ada").returncode == 2
    served.run("token", "remove", "ada")
    with pytest.raises(neartime.InputError, match="not known"):
        ada.jobs()


def test_a_tokens_share_decides_its_slots(served):
    _, twice = colleague(served, "twice", "--share", "2")
    gate = served.submit(shell="while [ ! -e go ]; do sleep 0.02; done", count=3)
    until(lambda: twice.job(gate).tasks["running"] == 3)
    light = served.submit("sleep", "600", count=9)
    heavy = twice.submit(["sleep", "600"], count=9, folder=served.folder)
    for job in (light, heavy):
        until(lambda job=job: served.client.explain(job)["states"] == {"waiting": 9})
    (served.folder / "go").touch()
    until(lambda: [twice.job(job).tasks["running"] for job in (light, heavy)] == [1, 2], 20)


def test_the_links_token_can_only_look(served):
    viewer = neartime.connect(served.url, token=served.link.partition("#token=")[2])
    assert viewer.nodes()
    with pytest.raises(neartime.InputError, match="can only look"):
        viewer.submit(["true"])


def test_the_owners_token_goes_only_to_its_own_service(served):
    assert neartime.connect(served.url, state=served.state).nodes()
    with pytest.raises(neartime.InputError, match="needs a token"):
        neartime.connect(f"{served.url}/another", state=served.state).nodes()


def test_tokens_never_leave_loopback_in_the_clear(served):
    with pytest.raises(neartime.InputError, match="in the clear"):
        neartime.connect("http://service.invalid", token="nt_x").nodes()
    refused = served.run("serve", "--state", "other", "--host", "service.invalid")
    assert refused.returncode == 2
    assert "--tls-cert" in refused.stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls(tmp_path):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True
    )
    with Served(tmp_path, "--tls-cert", "cert.pem", "--tls-key", "key.pem") as served:
        assert served.client.output(served.submit("echo", "safe")) == b"safe\n"
        (tmp_path / "token").write_text(f"\ufeff{served.token}\r\n")
        remote = ("jobs", "--url", served.url, "--token-file", "token")
        assert "can't be trusted" in served.run(*remote).stderr
        assert "echo" in served.run(*remote, "--ca-file", "cert.pem").stdout
        with httpx.Client(verify=ssl.create_default_context(cafile=tmp_path / "cert.pem")) as web:
            assert web.get(f"{served.url}/jobs").status_code == 401


TRUE = {"command": ["true"]}
MANY_JOBS = '[[job]]\ncommand = ["true"]\n' * (MAX_JOBS_PER_SUBMISSION + 1)
RESERVING = "[class.mine]\nreserve = 3\n" + '[[job]]\ncommand = ["true"]'


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"{", "body: not valid JSON"),
        (b"[" * 100_000, "body"),
        (b"\xff\xfe\xfd", "body"),
        (b"[]", "body"),
        ({"folder": None}, "folder"),
        ({"folder": "relative"}, "folder: expected an absolute path"),
        ({"folder": "/no/such/folder"}, "folder"),
        ({"folder": "/" + "x" * 300}, "folder"),
        ({"jbo": TRUE}, "jbo: unknown key"),
        ({"job": {}}, "job"),
        ({"job": {"command": "true"}}, "command"),
        ({"job": {**TRUE, "count": 10**12}}, "count"),
        ({"job": {**TRUE, "slots": 4}}, "4 slots"),
        ({"job": {**TRUE, "at": float("nan")}}, "at"),
        ({"job": {**TRUE, "name": "\udcff"}}, "name"),
        ({"job": {**TRUE, "name": "x" * 300}}, "name"),
        ({"job": {**TRUE, "outputs": {"o": "../out"}}}, "outside"),
        ({"job": {**TRUE, "target": ["1s"] * 21}}, "target"),
        ({"key": ""}, "key"),
        ({"key": "\udcff"}, "key"),
        ({"force": "yes"}, "force"),
        ({"file": {"path": "/j.toml", "text": "[[job"}}, "j.toml"),
        ({"file": {"path": "/j.toml", "text": "job = 3"}}, "job"),
        ({"file": {"path": "/j.toml", "text": MANY_JOBS}}, "limit of 10,000 jobs"),
        ({"file": {"path": "/j.toml", "text": RESERVING}}, "class.mine.reserve"),
        ({"file": {"path": "/j.toml", "text": "[class.quick]\ntarget = '1s'"}}, "class.quick"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_malformed_submission_names_its_field_and_changes_nothing(served, web, body, named):
    if isinstance(body, dict):
        body = json.dumps({"folder": str(served.folder), "job": TRUE} | body)
    before = served.client.jobs(1)
    response = web.post("/jobs", content=body, headers={"Content-Type": "application/json"})
    assert 400 <= response.status_code < 500
    assert named in response.json()["detail"]
    assert served.client.jobs(1) == before


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/jobs?limit=1001", "limit"),
        (f"/jobs/{10**30}", "id"),
        ("/jobs/1?wait=nan", "wait"),
        ("/jobs/1/logs?cursor=1.2", "cursor"),
    ],
)
def test_a_malformed_question_names_its_field(web, path, named):
    response = web.get(path)
    assert response.status_code == 422
    assert response.json()["detail"].startswith(named)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_oversized_body_is_refused(web, is_chunked):
    body = b" " * (MAX_REQUEST_BYTES + 1)
    response = web.post("/jobs", content=iter([body]) if is_chunked else body)
    assert response.status_code == 413
    assert "limit of 16MiB" in response.json()["detail"]


def test_a_list_of_many_wrong_entries_is_refused_at_its_first(served, web):
    response = web.post("/jobs", json={"folder": str(served.folder), "job": {"command": [0] * 99}})
    assert response.json()["detail"] == "job: command[1]: expected text, in quotes, but found 0"


def test_the_api_describes_itself(web):
    description = web.get("/openapi.json").json()
    assert "folder" in description["components"]["schemas"]["JobSubmission"]["required"]
    assert description["security"] == [{"token": []}]
    assert description["paths"]["/health"]["get"]["security"] == []


def test_metrics_and_the_log_tell_of_each_job(served, web):
    def figures():
        families = text_string_to_metric_families(web.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before = figures()
    job = served.client.wait(served.submit("true", count=2, job_class="quick"))
    grown = {key: value - before.get(key, 0) for key, value in figures().items()}
    assert grown["neartime_jobs_submitted_total",] == 1
    assert grown["neartime_tasks_ended_total", "done"] == 2
    assert grown["neartime_task_reads_total", "local"] == 2
    assert grown["neartime_job_duration_seconds_count", "quick"] == 1
    assert before["neartime_node_slots", "local"] == 3

    def events():
        entries = map(json.loads, served.log.read_text().splitlines())
        return [entry["event"] for entry in entries if entry.get("job") == job.id]

    until(lambda: events() == ["job submitted", "job ended"])
