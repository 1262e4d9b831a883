"""The table of places, from what a run counted."""

import msgspec
import pytest
from msgspec.structs import replace

from memconform.data.findings import Finding, PlaceAtFault
from memconform.data.report import PlaceResult
from memconform.reports.html import render_html
from memconform.reports.markdown import render_markdown
from memconform.reports.places import MAX_PLACES, OUT_OF_SIGHT, places_of
from memconform.reports.terminal import print_report
from memconform_model import tallies

NAME = "app.db: notes.text"


def counted(places):
    return {tallies.place(state, name): 1 for name, states in places.items() for state in states.split()}


def finding(clause, name=NAME, vector=False):
    return Finding(id=clause, clause=clause, headline="", places=(PlaceAtFault(name, name, vector),))


@pytest.mark.parametrize(
    ("states", "findings", "row"),
    [
        ("live spared", [], "held gone intact not_seen"),
        ("live", [], "held gone unknown not_seen"),
        ("live spared named names", [], "held gone intact stays"),
        ("live copy named", [finding("storage.forgets")], "failed stays unknown unknown"),
        ("live copy", [], "not_exercised seen_once unknown not_seen"),
        ("remnant", [], "not_exercised seen_once unknown not_seen"),
        ("live copy vector", [finding("storage.forgets", vector=True)], "failed vector_stays unknown not_seen"),
        ("live copy vector", [finding("storage.forgets")], "failed stays unknown not_seen"),
        ("remnant", [finding("forget.no-residue")], "failed remnant unknown not_seen"),
        ("live retained", [], "kept kept unknown not_seen"),
        ("live spared lost", [finding("forget.exact")], "failed gone lost not_seen"),
        ("live spared lost", [finding("forget.exact", "other.log")], "held gone unknown not_seen"),
        ("named", [], "not_exercised none_seen unknown unknown"),
    ],
)
def test_a_row_says_only_what_was_seen(states, findings, row):
    [place] = [each for each in places_of(counted({NAME: states, "x": "named"}), findings, ()) if each.name == NAME]
    assert [place.status, place.erased_text, place.others_text, place.erased_name] == row.split()


def test_a_column_of_names_beside_text_has_a_row_only_if_an_erased_name_stays():
    places = {NAME: "live", "app.db: notes.owner": "named", "app.db: notes.author": "named names"}
    assert [each.name for each in places_of(counted(places), (), ())] == ["app.db: notes.author", NAME]


def test_a_place_that_was_once_out_of_reach_has_not_held_and_no_crowd_hides_it():
    places = {f"user-{n}.txt": "live" for n in range(MAX_PLACES + 1)} | {
        "a.zip": "live",
        "a.zip, since broken": "unread",
    }
    found = places_of(counted(places), (), ())
    assert found[MAX_PLACES:] == (PlaceResult("a.zip", "not_exercised", "it could not be read: broken", False),)
    assert "a.zip" not in [each.name for each in found[:MAX_PLACES]]


def test_each_form_has_the_rows_and_below_them_what_was_not_searched(report_with, capsys):
    places = {NAME: "live spared", "old-1.gz": "live spared", "old-2.gz": "live spared copy", "old-10.gz": "live"}
    places[f"./chat.log{tallies.BECAUSE}{tallies.UNDECLARED}"] = "unread"
    report = replace(report_with(), places=places_of(counted(places), [finding("storage.forgets", "old-2.gz")], ()))
    print_report(report)
    terminal = " ".join(capsys.readouterr().out.split())
    assert (
        f"old-2.gz and 2 like it STILL THERE intact not tested {NAME} gone intact not tested Not searched" in terminal
    )
    assert "| `old-2.gz` and 2 like it | **STILL THERE** | intact | not tested |" in render_markdown(report)
    for text in (terminal, render_markdown(report), render_html(report)):
        order = [text.index(each) for each in ("STILL THERE", NAME, "Not searched", "./chat.log", OUT_OF_SIGHT[:40])]
        assert order == sorted(order)
    assert (
        "2. Deleted text is still in 1 of them. Deleted text was seen to go from 1. Places that were not searched: 1"
        in render_html(report)
    )
    assert "old-10.gz" in render_html(report)
    assert [each["searched"] for each in msgspec.to_builtins(report)["places"]] == [True] * 4 + [False]
