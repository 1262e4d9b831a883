"""etcd's log, read through a proxy that tampers with it or counts what is fetched."""

import contextlib
import shutil

import pytest
from support import run_check
from vendors.etcd_proxy import Tampering, proxy

from memconform_adapters import NewRecord, Unreachable
from memconform_adapters.vendors.etcd import LOG_PAGE, Etcd

pytestmark = [pytest.mark.vendor, pytest.mark.skipif(not shutil.which("etcd"), reason=Etcd.install)]


@pytest.fixture
def server():
    with contextlib.closing(Etcd()) as server:
        yield server


def checked_through(tamper, server, **settings):
    with proxy(server.url, tamper) as url:
        return run_check(Etcd(url=url), **{"max_wait": 0, "fail_fast": True} | settings)


@pytest.mark.parametrize("afresh", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["always", "afresh"])
@pytest.mark.parametrize("fault", ["drop", "repeat", "reorder"])
def test_one_wrong_event_in_a_hundred_is_found(server, fault, afresh, monkeypatch):
    # A short trace seldom meets the hundredth event, so shrinking would take most of the time.
    monkeypatch.setattr("memconform.reduce.investigation.MAX_SHRINK_SECONDS", 1)
    report = checked_through(Tampering(fault, afresh), server, tenants=("acme",), max_calls=5_000)
    binding = {finding.clause for finding in report.findings} - {"forget.retained"}
    assert report.verdict == "fail" and binding <= {"log.complete", "log.append-only"}, report.summary


def test_a_proxy_that_changes_nothing_raises_no_alarm(server):
    report = checked_through(tamper := Tampering(), server, max_calls=800)
    assert [finding.clause for finding in report.findings] == ["forget.retained"] and not report.unconfirmed
    assert len(tamper.numbers) > 100


def test_a_users_server_is_never_compacted_and_anothers_compaction_is_no_finding(server):
    with contextlib.closing(Etcd(url=server.url)) as users:
        assert not {"maintain", "restart"} & set(users.declaration.operations)
        for value in ("tea", "coffee"):
            users.write(("ann",), "note", value)
        server.maintain("bob")
        with pytest.raises(Unreachable, match="compacted during the run"):
            users.log("ann")


@pytest.mark.slow
def test_a_hundred_thousand_old_entries_are_fetched_once(server):
    records = [NewRecord(f"old-{number}", "Someone's own") for number in range(100)]
    for _ in range(1_000):
        server.write_many(("acme", "others"), records)
    report = checked_through(counting := Tampering(), server, tenants=("acme",), max_calls=300, fail_fast=False)
    old = [times for (revision, _), times in counting.fetched.items() if int(revision) <= 1_001]
    assert [finding.clause for finding in report.findings] == ["forget.retained"]
    assert all(clause.exercised for clause in report.clauses if clause.id in ("log.complete", "log.append-only"))
    assert len(old) == 100_000 and sum(times > 1 for times in old) <= LOG_PAGE
