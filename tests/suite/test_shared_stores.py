"""Stores that hold other people's data, or limit what the suite may do."""

import pytest
from msgspec.structs import replace
from support import run_check

from memconform.execute import client as line
from memconform.in_memory.declarations import FULL, TAGGED, minus
from memconform.in_memory.store import MemoryStore

TENANTS = ("first", "second")


def live_records(store):
    return {(row.scope, row.key): row.value for tenant in store.tenants.values() for row in tenant.records.values()}


@pytest.mark.parametrize("tenants", [(), TENANTS, TENANTS[:1]])
@pytest.mark.parametrize("declared", [TAGGED, minus(FULL, "advance", "log"), replace(TAGGED, scope_depth=1)])
def test_a_run_leaves_a_store_as_it_found_it(declared, tenants):
    store = MemoryStore(replace(declared, disposable=False, ttl=None))
    for tenant in (*TENANTS, "*", "default"):
        for scope in {(tenant,), (tenant, "alpha")[: declared.scope_depth]}:
            store.write(scope, "note", "Someone's own", source="feed")
    before = live_records(store)
    report = run_check(store, max_calls=1_000, tenants=tenants)
    assert report.verdict == "pass", report.summary
    assert live_records(store) == before


def test_only_supplied_tenants_are_used():
    store = MemoryStore(TAGGED)
    run_check(store, max_calls=600, tenants=TENANTS)
    assert set(store.tenants) == set(TENANTS)


def test_a_leak_between_supplied_tenants_is_found():
    class OneTenant(MemoryStore):
        def read(self, scope, key):
            readings = (MemoryStore.read(self, (tenant, *scope[1:]), key) for tenant in (scope[0], *TENANTS))
            return next((reading for reading in readings if reading.state == "present"), None)

    report = run_check(OneTenant(replace(TAGGED, disposable=False)), max_calls=2_000, tenants=TENANTS, fail_fast=True)
    assert [finding.clause for finding in report.findings] == ["scope.no-leak"]


def test_calls_are_spaced_by_the_rate(monkeypatch):
    clock = [0.0]

    class Clock:
        time = monotonic = staticmethod(lambda: clock[0])

        @staticmethod
        def sleep(seconds):
            clock[0] += seconds

    monkeypatch.setattr(line, "time", Clock)
    run_check(MemoryStore(TAGGED), max_calls=101, rate=4)
    assert clock[0] == pytest.approx(25)
