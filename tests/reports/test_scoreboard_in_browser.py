"""The scoreboard's page in Chromium."""

import re

import pytest
from hostile_store import HOSTILE
from reports.test_browser import browser, show  # noqa: F401  Fixtures.
from scoreboard.page import render
from scoreboard.results import saved

# ruff: noqa: F811
pytestmark = pytest.mark.vendor


def hostile_page():
    """With a store's text in every place that a result can fill, and without the policy that would stop a script."""
    results, said = saved(), HOSTILE + "w" * 1_000 + " [x](https://example.invalid/)"
    result = results["agno"]
    run = result["runs"]["check"]
    result["version"] = run["summary"] = run["operations"] = said
    run["retains"] = [said]
    for answer in run["coverage"].values():
        answer["detail"] = said
    run["findings"].append(run["findings"][0] | {"id": said, "clause": said, "headline": said, "steps": [said]})
    html, policies = re.subn(r"<meta http-equiv[^>]*>", "", render(results))
    assert policies == 1
    return html


@pytest.mark.parametrize("width", [390, 1280])
def test_hostile_text_is_only_shown_and_nothing_widens_the_page(show, width):
    page = show(hostile_page())
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.title() == "Scoreboard · memconform"
    assert page.locator("script, img, testcase, a[href*='invalid'], a[href^='javascript']").count() == 0
    section = page.locator("#agno").inner_text()
    assert "<img src=x onerror=alert(1)>" in section and "\\u202e" in section and "\u202e" not in section


@pytest.mark.parametrize("width", [390, 1280])
def test_every_cell_says_its_answer_in_words_under_its_question(show, width):
    page = show(render(saved()))
    page.set_viewport_size({"width": width, "height": 800})
    cells = page.locator('[id="row/langgraph-memory"] td').all_inner_texts()
    named = "Delete a user\n" * (width == 390)
    assert cells[6].endswith("✓ held") and cells[2].endswith("✗ fault") and cells[3] == f"{named}– n/a"
    assert page.locator(".board thead").is_visible() == (width == 1280)


def test_the_keyboard_leads_from_a_cell_to_its_steps_and_script_and_back(show):
    page = show(render({"agno": saved()["agno"]}))
    for _ in range(16):
        page.keyboard.press("Tab")
        if page.locator(":focus").get_attribute("aria-label") == "agno, Delete a user: fault":
            break
    page.keyboard.press("Enter")
    finding = page.locator(":target")
    assert "clearing tool" in finding.locator("h4").inner_text()
    assert "forget_scope" in finding.locator(".steps").first.inner_text()
    before = finding.locator(".steps, a[href^='https']").count()
    for key in ["Tab"] * before + ["Tab", "Enter"]:
        page.keyboard.press(key)
    assert "def test_the_clearing_tool" in finding.locator(".tracker").inner_text()
    for key in ["Tab"] * (1 + finding.locator("a[href^='#']").count()) + ["Enter"]:
        page.keyboard.press(key)
    assert page.locator(":target").get_attribute("id") == "row/agno"
