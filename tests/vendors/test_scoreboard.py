"""The scoreboard says only what was measured, and accuses no store without a reproduction."""

import pytest
from scoreboard import markdown
from scoreboard.results import saved
from scoreboard.rows import FAULTS, ROOT, ROWS, missed, unexplained


@pytest.fixture
def results():
    return saved()


def test_every_finding_has_a_reproduction(results):
    assert [(name, each["id"]) for name, result in results.items() for each in unexplained(name, result)] == []


def test_every_known_fault_was_found(results):
    assert [(name, fault.title) for name, result in results.items() for fault in missed(name, result)] == []


def test_every_reproduction_exists():
    for fault in FAULTS:
        path, _, test = fault.reproduction.partition("::")
        assert f"\ndef {test}(" in (ROOT / path).read_text()
        assert set(fault.rows) <= set(ROWS)


def test_each_row_has_a_result_of_its_pinned_version(results):
    pinned = {name: store.version for name, store in ROWS.items()}
    assert {name: result["version"] for name, result in results.items()} == pinned


def test_the_page_shows_the_saved_results_of_its_rows(results):
    page, readme = markdown.PAGE.read_text(), markdown.README.read_text()
    shown = {name: result for name, result in results.items() if ROWS[name].earlier or f"| `{name}` |" in page}
    assert page == markdown.render(shown)
    assert readme == markdown.with_headline(readme, shown) and "| `chroma` |" in readme


def test_the_fixed_release_exercised_the_clause_that_the_faulty_one_broke(results):
    for faulty, fixed, finding in [
        ("langgraph-sqlite-3.1.0", "langgraph-sqlite-3.1.1", "scope.no-leak"),
        ("mem0-2.0.14", "mem0-2.0.15", "forget.holds-forget_scope"),
    ]:
        before, after = (results[name]["runs"]["check"] for name in (faulty, fixed))
        (own, *_) = (
            each for each in before["findings"] if each["id"].startswith(finding) and "history" not in each["id"]
        )
        assert own["id"] not in [each["id"] for each in after["findings"]]
        assert int(after["clauses"][own["clause"]].split()[1]) > 0


def test_a_new_finding_is_marked_and_not_taken_for_a_known_one(results):
    findings = results["chroma"]["runs"]["check"]["findings"]
    findings.append(findings[0] | {"id": "forget.holds-forget-read", "clause": "forget.holds"})
    assert unexplained("chroma", results["chroma"]) == findings[-1:]
    assert markdown.NOT_REPRODUCED in markdown.headline({"chroma": results["chroma"]})


def test_a_log_is_shown_with_its_kind_its_counts_and_what_is_retained():
    run = {
        "log": {"per": "record", "keeps": 5, "drops": ["forget"]},
        "retains": ["log"],
        "clauses": {"log.complete": "fail 1200", "log.append-only": "pass 130", "forget.holds": "pass 7"},
    }
    shown = markdown.logs_section({"kv": {"runs": {"check": run}}, "plain": {"runs": {"check": {"log": None}}}})
    header, _, row = shown.splitlines()[-3:]
    assert header.endswith("| `log.complete` | `log.append-only` |")
    kind = "one for each record; the newest 5 of each record; trimmed by `forget`"
    assert row == f"| `kv` | {kind} | `log` | **fail** (1,200) | 130 |"
