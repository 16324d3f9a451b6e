"""The pages in headless Chromium, opened as files. Any request, dialog, error or breach of the policy fails a test."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from loopbox.base.text import visible
from tests.loopbox.report.records import HOSTILE, ok, write_batch, write_run
from tests.support.needs import missing

QUIET = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None) or missing("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as opened:
        yield opened


@pytest.fixture
def faults():
    found = []
    yield found
    assert not found


@pytest.fixture
def visit(browser, faults, tmp_path):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("request", lambda request: request.url.endswith("report.html") or faults.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

        def visit(folder):
            page.goto(Path(ok("report", folder, "--out", tmp_path).strip()).as_uri())
            return page

        yield visit


def test_hostile_text_stays_text_and_each_page_is_exact(visit, eventful, faults):
    page = visit(eventful.path)
    turns = len(eventful.requests)
    page.evaluate(OPEN_ALL)
    expect(page.locator(".page")).to_have_count(turns)
    page.evaluate(OPEN_ALL)
    expect(page.locator(".page > div")).to_have_count(turns)

    assert page.locator("img, a[href=x]").count() == 0
    assert page.locator(".words pre").all_text_contents() == [visible(HOSTILE)] * 2
    for turn in range(1, turns + 1):
        sent = json.loads(ok("show", eventful.path, "--turn", turn, "--json"))
        system, _, *texts = page.locator(f"#turn-{turn} .page .message > div > pre").all_text_contents()
        assert [system, *texts] == [sent["system"], *(visible(m["text"]) for m in sent["messages"] if m["text"])]
    compactions = json.loads(ok("show", eventful.path, "--json"))["usage"]["compactions"]
    assert (page.locator(".chart rect").count(), page.locator("line.compaction").count()) == (turns, compactions)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(OVERFLOW) == 0

    assert not faults
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")
    faults.clear()


@pytest.mark.slow
def test_a_long_run_by_keyboard_in_light_and_dark(visit, tmp_path):
    page = visit(write_run(tmp_path / "run", turns=1000, compact=100).path)
    assert page.locator(".message").count() == 0
    page.evaluate("location.hash = 'turn-998'")
    expect(page.locator("#turn-998 > summary")).to_be_focused()
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#turn-999 .result")).to_contain_text("result of turn 999")
    page.locator("#turn-999 .page > summary").press("Enter")
    expect(page.locator("#turn-999 .page")).to_contain_text("summary at 900")

    def brightness(scheme, of):
        page.emulate_media(color_scheme=scheme)
        return int(page.evaluate(f"getComputedStyle(document.body).{of}")[4:].split(",")[0])

    assert brightness("light", "color") < 60 < 200 < brightness("light", "backgroundColor")
    assert brightness("dark", "backgroundColor") < 60 < 200 < brightness("dark", "color")


@pytest.mark.slow
def test_a_batch_sorts_filters_and_opens(visit, tmp_path):
    jobs = {"job-10": {"turns": 10}, "job-9": {"turns": 9}, HOSTILE: {"passed": False, "text": HOSTILE}}
    page = visit(write_batch(tmp_path / "é #1?", jobs, stopped=HOSTILE, file=HOSTILE))
    names = page.locator("#jobs tbody button:visible")

    def listed():
        return [name[:6] for name in names.all_text_contents()]

    page.get_by_role("button", name="Job", exact=True).press("Enter")
    assert listed() == ["</scri", "job-9", "job-10"]
    page.get_by_role("button", name="Turns").press("Enter")
    assert listed() == ["job-10", "job-9", "</scri"]
    page.get_by_role("searchbox").fill("JOB-9")
    assert listed() == ["job-9"]
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Verdict").select_option("failed")
    expect(page.get_by_role("status")).to_have_text("1 of 3")

    page.set_viewport_size({"width": 360, "height": 700})
    names.press("Enter")
    expect(page.locator(".opened .add")).to_contain_text("new line")
    assert page.locator(".opened .words pre").text_content() == visible(HOSTILE)
    assert (page.locator("img, a[href=x]").count(), page.evaluate(OVERFLOW)) == (0, 0)
    page.get_by_role("link", name="Every turn").click()
    expect(page.locator(".turn")).to_have_count(2)


@pytest.mark.slow
def test_a_long_table_sorts_and_filters_the_rows_that_it_does_not_list_yet(visit, tmp_path):
    results = write_batch(tmp_path / "batch", {"job": {}}) / "results.jsonl"
    row = {**json.loads(results.read_text()), "id": ""}
    results.write_text("".join(json.dumps({**row, "job": f"job-{n}", "turns": n}) + "\n" for n in range(150)))
    page = visit(results.parent)
    names = page.locator("#jobs > tbody:not([hidden]) button")
    assert names.count() == 100
    page.get_by_role("searchbox").fill("job-120")
    assert names.all_text_contents() == ["job-120"]
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Turns").click()
    assert (names.first.text_content(), names.count()) == ("job-149", 100)
    page.get_by_role("button", name="List all 150").click()
    assert names.count() == 150
