"""The HTML report in Chromium."""

import re
import shutil

import pytest
from hostile_store import HOSTILE
from msgspec.structs import replace

from memconform.in_memory.declarations import FULL, minus
from memconform.reports.html import render_html
from memconform_model.clauses import CLAUSES, FUZZING_ONLY

pytestmark = pytest.mark.vendor


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails the test if it loads anything, logs anything or opens a dialog."""
    events = []
    page = browser.new_page()
    for name in ("console", "dialog", "pageerror"):
        page.on(name, lambda event: events.append(event))
    page.on("request", lambda request: request.url.endswith("/report.html") or events.append(request))

    def open_page(html):
        (tmp_path / "report.html").write_text(html)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_page
    page.close()
    assert events == []


def test_the_page_shows_the_verdict_profiles_clauses_and_findings(show, report_with):
    page = show(render_html(report_with("known", "restart")))
    assert page.locator("h1").inner_text() == "FAIL notes 2.1"
    assert page.locator(".profiles .status").all_inner_texts() == ["failed"] * 4
    rows = [row.locator("th, td").all_inner_texts() for row in page.locator(".clauses tbody tr").all()]
    page.locator(".folded summary").click()
    folded = page.locator(".folded dt").all_inner_texts()
    assert set(folded) == {"crash.durable", *FUZZING_ONLY}
    assert [row[0] for row in rows] == [clause for clause in CLAUSES if clause not in folded]
    assert ["forget.holds", "fail", "1,234", CLAUSES["forget.holds"]] in rows
    page.locator('[id="forget.holds"] a').click()
    finding = page.locator(":target")
    assert finding.locator(".operation").all_inner_texts() == ["write", "forget", "restart", "read"]
    assert "forgotten here" in finding.locator(".made").inner_text()
    assert 'expected absent, got "v1"' in finding.locator(".broke").inner_text()


@pytest.mark.parametrize(("width", "height"), [(390, 700), (1280, 700)])
def test_the_first_screen_says_that_a_user_was_never_deleted(show, report_with, width, height):
    page = show(render_html(report_with("restart", declaration=replace(minus(FULL, "forget_scope"), name="notes"))))
    page.set_viewport_size({"width": width, "height": height})
    row = page.locator("#delete-user")
    assert " ".join(row.inner_text().split()).startswith("Does deleting everything of a user work? Not offered")
    assert row.bounding_box()["y"] + row.bounding_box()["height"] < height
    # Nothing of a finding is to be found only by scrolling sideways.
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(each => each.scrollWidth <= each.clientWidth)"
    )


def test_a_failed_answer_leads_to_its_finding(show, report_with):
    page = show(render_html(report_with("known", "race")))
    page.locator("#races a").press("Enter")
    assert "no order fits" in page.locator(":target h3").inner_text()


def test_a_race_is_drawn_to_scale(show, report_with):
    page = show(render_html(report_with("race")))
    track = page.locator(".track").first.bounding_box()
    boxes = [bar.bounding_box() for bar in page.locator(".bar").all()]
    edges = [(box["x"] + side - track["x"]) / track["width"] for box in boxes for side in (0, box["width"])]
    assert edges == pytest.approx([0, 0.75, 0.25, 0.5, 0.75, 1], abs=0.01)
    assert page.locator(".timeline th").all_inner_texts() == ["1", "2a", "2b", "2a"]


@pytest.mark.parametrize("width", [375, 390, 1280])
@pytest.mark.parametrize("text", ["w" * 1_000, HOSTILE], ids=["long", "hostile"])
def test_a_stores_text_does_not_widen_the_page(show, report_saying, width, text):
    page = show(render_html(report_saying(text)))
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_hostile_text_is_only_shown_even_without_the_content_security_policy(show, report_saying):
    html, policies = re.subn(r"<meta http-equiv[^>]*>", "", render_html(report_saying()))
    page = show(html)
    assert policies == 1
    assert page.title().startswith("NO VERDICT: </title><script>")
    assert "<img src=x onerror=alert(1)>" in page.locator(".broke").first.inner_text()
    assert page.locator("script, img, testcase, a:not([href^='#'])").count() == 0
