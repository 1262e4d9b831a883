"""Logs that were long before the run began, and logs that never end."""

from collections import Counter

import pytest
from msgspec.structs import replace
from support import run_check

from memconform.execute import bookmarks
from memconform.in_memory.declarations import BARE, plus
from memconform.in_memory.extended import ExtendedStore
from memconform_adapters import LogEntry, LogPage, LogRules

LOGGING = replace(plus(BARE, "log"), contract=2, scope_depth=1, disposable=False)
ONE_TENANT = {"tenants": ("acme",), "max_calls": 300}


class Paged(ExtendedStore):
    """Its cursor is an offset, which is no place to come back to once earlier entries have gone."""

    def __init__(self, old, size, declared=LOGGING):
        super().__init__(declared)
        self.old = [LogEntry(None, "write", ["acme"], f"old-{number}") for number in range(old)]
        self.size, self.fetched = size, Counter()

    def log_page(self, entries, cursor):
        start, entries = cursor or 0, self.old + list(entries)
        page = tuple(entries[start : start + self.size])
        self.fetched.update(entry.key for entry in page if entry.key.startswith("old-"))
        return LogPage(page, start + self.size if entries[start + self.size :] else None)


@pytest.mark.parametrize("rules", [LogRules(), LogRules(keeps=1)], ids=["whole", "latest"])
@pytest.mark.parametrize("old", [500, pytest.param(100_000, marks=pytest.mark.slow)])
def test_old_entries_are_fetched_once_but_for_their_last_page(old, rules):
    store = Paged(old, 50, replace(LOGGING, log=rules))
    report = run_check(store, **ONE_TENANT)
    assert report.verdict == "pass", report.summary
    assert [store.fetched[entry.key] for entry in store.old[:-50]] == [1] * (old - 50)


def test_a_fault_behind_a_long_log_is_found():
    class Silent(Paged):
        def log_forget(self, tenant, record, grave):
            pass

    report = run_check(Silent(500, 50), fail_fast=True, **ONE_TENANT)
    assert [finding.clause for finding in report.findings] == ["log.complete"]


def test_a_bookmark_is_not_trusted_once_the_log_was_trimmed():
    class Trimming(Paged):
        def log_page(self, entries, cursor):
            page = super().log_page(entries, cursor)
            if page.next is None:
                del self.old[:120]
            return page

    report = run_check(Trimming(600, 50, replace(LOGGING, log=LogRules(keeps=1))), **ONE_TENANT)
    assert report.verdict == "pass", report.summary


class Endless(ExtendedStore):
    def log_page(self, entries, cursor):
        return LogPage((LogEntry(cursor, "heartbeat"),), (cursor or 0) + 1)


class Looping(ExtendedStore):
    def log_page(self, entries, cursor):
        return LogPage((LogEntry(cursor, "heartbeat"),), (cursor or 0) % 3 + 1)


@pytest.mark.parametrize(
    ("store", "tenants", "message"),
    [
        (Endless, ("acme",), "the log of the tenant 'acme' has not ended after 41 pages and 41 entries"),
        (Endless, (), "the pages do not end: 40 pages and 40 entries so far"),
        (Looping, ("acme",), "the pages do not end: `next` leads back to an earlier page"),
        (Looping, (), "the pages do not end: `next` leads back to an earlier page"),
    ],
)
def test_a_log_without_end_ends_the_run_and_says_why(store, tenants, message, monkeypatch):
    monkeypatch.setattr(bookmarks, "MAX_OLD_PAGES", 40)
    monkeypatch.setattr("memconform.execute.client.MAX_PAGES", 40)
    report = run_check(store(LOGGING), tenants=tenants, max_calls=300)
    assert report.exit_status == 2 and message in report.summary


@pytest.mark.slow
def test_a_log_for_each_record_is_read_twice_often_enough_to_test_that_it_only_grows():
    declared = replace(LOGGING, log=LogRules("record", 5, ("forget",)), disposable=True)
    report = run_check(ExtendedStore(declared), max_calls=1_000, seed=1)
    counts = [each.exercised for each in report.clauses if each.id.startswith("log.") and each.status == "pass"]
    assert report.verdict == "pass" and len(counts) == 3 and min(counts) >= 15
