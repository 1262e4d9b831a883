"""A report says how deep its run went."""

from xml.etree import ElementTree

import msgspec
import pytest
from support import ROOT

from memconform.data.outcome import Depth, Outcome, merged
from memconform.data.report import Report
from memconform.plugin.once import _summary
from memconform.plugin.running import Result
from memconform.reports.html import render_html
from memconform.reports.junit import render_junit
from memconform.reports.markdown import render_markdown
from memconform.reports.terminal import print_report
from memconform.reports.text import depth_lines

DEPTH = Depth(1_060, 1_250, 40, 4_000, ("volumes up to 1,030 records",))
LINES = [
    "Depth: 84% of 1,250 combinations of steps, volumes up to 40, values up to 4,000 characters.",
    "A longer run would add: volumes up to 1,030 records.",
]


def test_every_form_has_the_lines_that_the_docs_show(report_with, capsys):
    report = report_with(depth=DEPTH)
    print_report(report)
    assert "\n".join(LINES) in capsys.readouterr().out
    assert f"\n{' '.join(LINES)}\n" in render_markdown(report)
    assert " ".join(LINES) in render_html(report)
    assert "\n  ".join(LINES) in _summary("test", Result(report, "out", "", (), ""))
    assert "\n".join(LINES) in (ROOT / "docs" / "reports.md").read_text()
    properties = ElementTree.fromstring(render_junit(report)).iter("property")
    assert {each.get("name"): each.get("value") for each in properties if "depth" in each.get("name")} == {
        "depth.covered": "1060",
        "depth.combinations": "1250",
        "depth.largest_volume": "40",
        "depth.longest_value": "4000",
        "depth.untried": "volumes up to 1,030 records",
    }


@pytest.mark.parametrize(("covered", "share"), [(0, "0%"), (9_999, "99%"), (10_000, "100%"), (2_900, "29%")])
def test_a_share_is_rounded_down(covered, share):
    [line] = depth_lines(Depth(covered, 10_000, 1, 1))
    assert line.startswith(f"Depth: {share} of 10,000 ")


def test_with_no_combination_there_is_no_share():
    assert depth_lines(Depth(0, 0, 2, 55)) == ["Depth: volumes up to 2, values up to 55 characters."]


def test_a_report_from_before_depth_opens_and_claims_none(report_with):
    fields = msgspec.to_builtins(report_with(depth=DEPTH))
    assert msgspec.convert(fields, Report).depth == DEPTH
    del fields["depth"]
    old = msgspec.convert(fields, Report)
    assert not any("Depth:" in render(old) for render in (render_html, render_junit, render_markdown))


def test_shards_together_claim_no_more_than_one_of_them_reached():
    short = Depth(700, 1_250, 12, 9_000, ("volumes up to 300 records", "kills"))
    parts = [Outcome(depth=short), Outcome(), Outcome(depth=DEPTH)]
    assert merged(parts).depth == merged(parts[::-1]).depth == Depth(1_060, 1_250, 40, 9_000, DEPTH.untried)
    assert merged([Outcome()]).depth is None


def test_a_shard_with_less_to_try_does_not_hide_what_is_untried():
    narrow = Depth(400, 400, 40, 55)
    assert merged([Outcome(depth=narrow), Outcome(depth=DEPTH)]).depth == DEPTH
