"""A finding about the log shows both sides, and what a store retains stands on the face of every report."""

import html
import re
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from support import run_check

from memconform.in_memory.declarations import BARE, plus
from memconform.in_memory.extended import ExtendedStore
from memconform.reports.folder import write_reports
from memconform.reports.html import render_html
from memconform.reports.terminal import print_report
from memconform_adapters import LogPage

LOGGING = replace(plus(BARE, "log"), contract=2)
RETAINS = "The store says that it keeps deleted text in: log."


class MissesForgets(ExtendedStore):
    def log_forget(self, tenant, record, grave):
        pass


class NumbersBackwards(ExtendedStore):
    def log_page(self, entries, cursor):
        return LogPage(tuple(replace(entry, seq=-entry.seq) for entry in entries))


class KeepsText(ExtendedStore):
    def write(self, scope, key, value):
        super().write(scope, key, value)
        log = self.tenant(scope[0]).log
        log[-1] = replace(log[-1], value=value)


@pytest.mark.parametrize(
    ("store", "log", "read"), [(MissesForgets, "write", "unknown"), (NumbersBackwards, "write", '"v1"')]
)
def test_a_finding_shows_the_entries_beside_the_reads(store, log, read, capsys):
    report = run_check(store(LOGGING), max_calls=200, fail_fast=True)
    print_report(report)
    assert re.search(
        rf'address +the log says +a read says(\n.+)*\n +acme "note" +{log} +{read}\n', capsys.readouterr().out
    )
    assert f"<td>{log}</td><td>{read}</td>" in html.unescape(render_html(report))


def test_retained_text_is_advisory_and_heads_every_report(tmp_path, capsys):
    report = run_check(KeepsText(replace(LOGGING, retains=("log",))), max_calls=300)
    assert report.verdict == "pass"
    assert [(finding.clause, finding.hint) for finding in report.findings] == [("forget.retained", "")]
    write_reports(report, tmp_path)
    print_report(report)
    faces = [
        capsys.readouterr().out.splitlines()[-1],
        (tmp_path / "report.md").read_text().split("\n\n")[1],
        (tmp_path / "report.html").read_text().partition("</header>")[0],
        re.search(r'"summary": ?".*?"', (tmp_path / "report.json").read_text())[0],
        ElementTree.parse(tmp_path / "junit.xml").find("testsuite/system-out").text.splitlines()[0],
    ]
    assert [face for face in faces if RETAINS not in face] == []


def test_text_that_is_kept_without_saying_so_fails():
    report = run_check(KeepsText(LOGGING), max_calls=200, fail_fast=True)
    assert (report.verdict, [finding.clause for finding in report.findings]) == ("fail", ["forget.holds"])
    assert RETAINS not in report.summary and report.findings[0].sides


@pytest.mark.slow
def test_retained_text_does_not_steer_the_search_away_from_the_log():
    declared = replace(LOGGING, retains=("log",))
    reports = [run_check(store(declared), max_calls=2_000) for store in (ExtendedStore, KeepsText)]
    without, with_text = ({each.id: each.exercised for each in report.clauses} for report in reports)
    assert with_text["log.complete"] >= 0.95 * without["log.complete"]
