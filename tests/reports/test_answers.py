"""The buyer's questions in the reports of real runs."""

import io
import re
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support import ROOT, memconform, read_report, run_check

from memconform.check.checking import check_target
from memconform.data.baseline import NO_BASELINE
from memconform.data.events import Progress
from memconform.data.findings import Excerpt
from memconform.data.settings import Settings
from memconform.in_memory.declarations import BARE, PLAIN, minus
from memconform.in_memory.store import MemoryStore
from memconform.reports import terminal
from memconform.reports.html import render_html
from memconform.reports.junit import render_junit
from memconform.reports.markdown import render_markdown
from memconform.reports.summary import REMEDIES, folded
from memconform.reports.verdict import gated_report, make_report
from memconform_adapters.targets import Target
from memconform_model.coverage import QUESTIONS


def printed(report, verbose=True):
    with redirect_stdout(io.StringIO()) as shown:
        terminal.print_report(report, verbose)
    return shown.getvalue()


def words(page):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def forms(report):
    markdown = MarkdownIt("commonmark").enable("table").render(render_markdown(report))
    return [" ".join(printed(report).split()), words(render_html(report)), words(markdown)]


def with_status(status, report):
    return {each.id for each in report.coverage if each.status == status}


@pytest.fixture(scope="module")
def unerasing():
    return run_check(MemoryStore(minus(PLAIN, "forget_scope")), seed=1, max_calls=300)


def test_each_report_opens_by_saying_that_a_user_was_never_deleted(unerasing):
    assert unerasing.verdict == "pass"
    assert with_status("held", unerasing) == {"writes", "delete-one", "isolation", "search"}
    for text in forms(unerasing):
        assert text.index("Does deleting everything of a user work? Not offered") < min(
            600, text.index("store.answers")
        )
    assert "Not offered: delete-user," in "".join(printed(unerasing, verbose=False).splitlines()[-5:])
    erasure = unerasing.profiles[-1]
    assert (erasure.name, erasure.status, erasure.reason) == ("erasure", "not_declared", "needs `forget_scope`")


def test_clauses_that_do_not_apply_fold_into_one_line_that_says_what_to_map(unerasing):
    line = folded(unerasing)
    assert "map `forget_where`, `log`, `tombstone`, `files`; declare `ttl`, `concurrent`" in line
    for text in (printed(unerasing), render_markdown(unerasing)):
        assert line in text and "log.complete" not in text


def test_each_remedy_is_for_a_reason_that_is_given():
    files = ("reference_model/memconform_model/profiles.py", "conformance/memconform/fuzz/campaign.py")
    source = "".join((ROOT / file).read_text() for file in files)
    assert [reason for reason in REMEDIES if f'"{reason}"' not in source] == []


def test_what_is_retained_or_left_out_stands_below_the_answers(report_with):
    report = report_with("known")
    routes = (*(f"GET /{number}" for number in range(20)), "DELETE /users/{id}")
    report = replace(report, left_out=routes, declaration=replace(report.declaration, retains=("log",)))
    for text in forms(report):
        opening = text[: text.index("store.answers")]
        assert "keeps deleted text in: log." in opening
        assert re.search(r"does not map them: `?DELETE /users/\{id\}.* and 9 more", opening)


def test_a_prompt_is_shown_with_its_finding(report_with):
    report = report_with("restart")
    finding = replace(report.findings[0], excerpts=(Excerpt("The request at step 3", ("user: v1", "user: v2")),))
    report = replace(report, findings=(finding,))
    for text in (*forms(report), words(render_junit(report))):
        assert re.search(r"The request at step 3\W+user: v1\W+user: v2", text)


def test_progress_gives_the_time_left(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(terminal.time, "monotonic", lambda: clock[0])
    with terminal.showing_progress() as listener:
        for clock[0], fraction in ((11, 0.001), (60, 0.25), (90, 0.75), (120, 0.1), (150, 0.5)):
            listener.tell(Progress(fraction, 7))
    left = [line.partition("findings")[2] for line in capsys.readouterr().err.splitlines()]
    assert left == ["", ", about 3 min left", ", about 30 s left", "", ", about 30 s left"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        ("stale-cache", "delete-one delete-user delete-by-source"),
        ("scope-forget-skips-index", "delete-user search"),
        ("tool-forget-skips-index", "delete-one search"),
        ("scope-forget-by-prefix", "delete-user isolation"),
        ("cascade-stays-in-scope", "delete-by-source search"),
        ("cached-summary", "delete-one delete-user derived"),
        ("prompt-buffer-survives", "delete-one delete-user model"),
        ("prompt-buffer-is-shared", "isolation"),
        ("export-by-prefix", "isolation"),
        ("search-ignores-scope", "isolation"),
        pytest.param("long-keys-truncated", "writes", id="keys of one scope are no users"),
        ("any-id-forgets", "borrowed-ids"),
        ("update-clears-ttl", "expiry"),
        ("backup-keeps-text", "files"),
        ("receipt-hashes-first-value", "audit"),
        ("old-tombstones-collected", "absences"),
        ("check-then-write", "races"),
        ("saves-in-place", "crashes"),
        ("counts-what-was-asked", "delete-one"),
        ("update-skips-index", "writes"),
    ],
)
def test_a_finding_fails_the_questions_that_it_is_about(fault, failed):
    outcome = check_target(Target(f"faulty/{fault}"), Settings(seed=1, max_calls=1_500))
    report = make_report(outcome, target=fault, seed=1)
    assert report.findings and with_status("failed", report) == set(failed.split())
    # A baseline excuses a finding from failing the run, and answers no question.
    known = make_report(outcome, target=fault, seed=1, known=[each.id for each in report.findings])
    assert known.coverage == report.coverage


def of_fault(name, **settings):
    outcome = check_target(Target(f"faulty/{name}"), Settings(**{"seed": 1, "max_calls": 700} | settings))
    return make_report(outcome, target=f"faulty/{name}", seed=1, out=Path("memconform-out"))


@pytest.mark.parametrize(("name", "fail_fast"), [("stale-cache", False), ("replay-resurrects", True)])
def test_one_finding_fits_a_screen_and_nothing_is_said_twice(name, fail_fast):
    report = of_fault(name, fail_fast=fail_fast)
    text = printed(report, verbose=False)
    lines = text.splitlines()
    assert sum(-(-len(line) // 80) or 1 for line in lines) <= 40
    assert lines[2].startswith("FAIL forget.holds") and lines[-1] == "FAIL: 1 finding, under forget.holds."
    assert text.count("Does deleting one memory work?") == text.count("FAIL forget.holds") == 1
    assert "delete-one" not in text and "store.answers" not in text and "store.answers" in printed(report)
    assert text.count("Not offered") == 1 and "derived, model, files" in text


def test_each_question_that_failed_has_a_trace_that_shows_it():
    report = of_fault("stale-cache")
    (first, *others), steps = report.findings, {each.id: {step.op for step in each.steps} for each in report.findings}
    assert others and {each.same_as for each in others} == {first.id}
    answers = {each.id: each.findings for each in report.coverage}
    for question, operation in {"delete-user": "forget_scope", "delete-by-source": "forget_where"}.items():
        assert operation in steps[answers[question][0]]
    assert "It also shows with forget_scope, forget_where" in printed(report, verbose=False)
    # A baseline has the fault once, and accepts it by every route.
    baseline = NO_BASELINE.updated(report)
    again = check_target(Target("faulty/stale-cache"), Settings(seed=2, max_calls=300), None, baseline.traces("check"))
    gated = gated_report(again, baseline, arguments=["store"], seed=2, out=Path())
    assert [each.id for each in baseline.entries] == [first.id] and all(each.known for each in gated.findings)
    assert with_status("failed", gated) == with_status("failed", report)


def test_two_keys_of_one_scope_are_not_called_two_users_and_leave_isolation_open():
    class FoldsKeys(MemoryStore):
        def slot(self, scope, key):
            return super().slot(scope, key.lower())

    report = run_check(FoldsKeys(BARE), seed=1, max_calls=600)
    leak = next(each for each in report.findings if each.clause == "scope.no-leak")
    assert leak.headline == "a value showed under another key of its scope"
    assert "isolation" in with_status("not_exercised", report) and "writes" in with_status("failed", report)


def test_no_profile_is_earned_in_a_run_that_fails():
    report = of_fault("receipt-hashes-first-value", max_calls=1_500)
    assert report.verdict == "fail" and {each.status for each in report.profiles} == {"failed"}
    assert report.profiles[0].reason == "receipt.binds, outside the profile"


def test_the_page_has_its_date(unerasing):
    assert datetime.fromisoformat(unerasing.date).tzinfo and f'datetime="{unerasing.date}"' in render_html(unerasing)


@pytest.mark.slow
def test_merged_shards_answer_as_one_run_does(tmp_path):
    for shard in ("1/2", "2/2"):
        arguments = "--seed", 1, "--max-calls", 2_000, "--shard", shard, "--out", "shards"
        memconform("check", "faulty/scope-forget-skips-index", *arguments, cwd=tmp_path)
    assert memconform("merge", "shards", "--out", "out", cwd=tmp_path).returncode == 1
    answers = {each["id"]: each["status"] for each in read_report(tmp_path / "out")["coverage"]}
    assert list(answers) == list(QUESTIONS)
    assert [answers[name] for name in ("delete-one", "delete-user", "search")] == ["held", "failed", "failed"]


def test_the_docs_list_the_questions():
    page = (ROOT / "docs" / "reports.md").read_text()
    assert dict(re.findall(r"^\| `([a-z-]+)` \| ([^|]*\?) \|", page, re.MULTILINE)) == QUESTIONS
