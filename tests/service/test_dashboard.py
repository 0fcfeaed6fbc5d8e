import shutil

import pytest

from tests.support.browser import chromium_page
from tests.support.service import Served

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

HOSTILE = "<script>window.wasRun=1</script><img src=x onerror=window.wasRun=1>"
HOLD = "while [ ! -e go ]; do sleep 0.02; done"


@pytest.fixture(scope="module")
def page():
    with chromium_page() as page:
        yield page


def test_it_goes_from_empty_to_live_to_unreachable_and_keeps_text_as_text(page, tmp_path):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    with Served(tmp_path, "--slots", "2") as served:
        page.goto(served.link)
        expect(page.locator("#jobs")).to_contain_text("No jobs yet")
        expect(page.locator("#targets")).to_contain_text("No job has a target")
        assert "token" not in page.url

        script = rf"printf '\033[31m<b>red</b>\a\0\r\n\xff\xe2\x80\xae\n'; echo oops >&2; {HOLD}"
        served.submit(shell=script, name="<script>", target="p99 < 1h")
        served.submit(name=HOSTILE, stage=[{"name": HOSTILE, "command": ["false"]}])
        expect(page.locator("#jobs")).to_contain_text(HOSTILE)
        expect(page.locator("#nodes")).to_contain_text("1/2")
        row = page.locator("#jobs tr", has=page.locator("a[href='#job=1']"))
        expect(row).to_contain_text("running")

        row.get_by_role("link", name="1 <script>").click()
        expect(page.locator("#panel .stdout")).to_have_text(
            "\\x1b[31m<b>red</b>\\x07\\x00\n\ufffd\\u202e"
        )
        expect(page.locator("#panel .stderr")).to_have_text("oops")
        expect(page.locator("#panel .explanation")).to_contain_text("Job <script>: running")
        (tmp_path / "go").touch()
        expect(page.locator("#panel .explanation")).to_contain_text("Job <script>: done")
        page.keyboard.press("Escape")
        expect(page.locator("#drawer")).to_be_hidden()
        expect(page.locator("#targets .badge.met")).to_have_count(1)
        expect(page.locator("#timeline rect")).to_have_count(2)

        page.goto(f"{served.url}/#job=2")
        expect(page.locator("#panel")).to_contain_text(f"{HOSTILE}/0: failed: exit status 1")
        assert page.locator("body img, #board script, #panel script, #panel b").count() == 0
        assert page.evaluate("window.wasRun") is None
        page.goto(f"{served.url}/#job=99")
        expect(page.locator("#panel")).to_contain_text("there is no job 99")
    expect(page.locator("#status")).to_contain_text("does not answer")
    assert errors == []
    assert all(url.startswith(served.url) for url in requests)


def test_without_a_token_it_shows_nothing_and_asks_for_one(page, served):
    served.submit("echo", "owners-output", name="owners-job")
    page.goto(served.url)
    expect(page.locator("#sign-in")).to_be_visible()
    assert "owners-job" not in page.content()
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button").click()
    expect(page.locator("#refusal")).to_contain_text("does not know that token")
    page.get_by_label("Token").fill(served.run("token", "add", "eve").stdout)
    page.get_by_role("button").click()
    page.get_by_role("link", name="owners-job").click()
    expect(page.locator("#panel")).to_contain_text("Only its owner may read it")
    assert "owners-output" not in page.content()
