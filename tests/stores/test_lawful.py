"""The lawful stores open, answer every operation that they declare, and cover the declaration between them."""

import time
from typing import get_args

import pytest
from lawful_extended_stores import LAWFUL_EXTENDED
from lawful_stores import LAWFUL
from support import run_check

from memconform_adapters import Busy, OutcomeUnknown
from memconform_adapters.drivers.python import PythonStore
from memconform_model.declaration import ABSENCES, OPERATIONS, PREDICATES, REQUIRED_OPERATIONS, Receipts


def patiently(call, *args):
    for _ in range(5):
        try:
            return call(*args)
        except (Busy, OutcomeUnknown):
            pass
    raise AssertionError("five calls in a row got no answer")


def items(call, *args):
    page = patiently(call, *args)
    found = list(page.items)
    while page.next is not None:
        page = patiently(call, *args, page.next)
        found += page.items
    return found


@pytest.mark.parametrize("name", LAWFUL)
def test_keeps_lists_and_forgets(name):
    with PythonStore(LAWFUL[name]()) as store:
        declared = store.declaration
        scope = ("run-1", "notes")[: declared.scope_depth]
        keys = [f"run-{number}" for number in range(30)]
        for key in keys:
            patiently(store.write, scope, key, f"value-of-{key}")
        patiently(store.forget, scope, keys[0])
        for hook in {"restart", "maintain"} & set(declared.operations):
            patiently(getattr(store, hook), "".join(scope[:1]))
        time.sleep(declared.settle)

        assert patiently(store.read, scope, keys[0]).state in ("tombstoned", "unknown")
        assert "value-of-run-1" in patiently(store.read, scope, keys[1]).value
        if "list" in declared.operations:
            listed = [item.key for item in items(store.list, scope) if item.key.startswith("run-")]
            assert sorted(listed) == sorted(keys[1:] * (2 if declared.values == "token" else 1))
        if declared.searches_exactly:
            assert [item.key for item in items(store.search, scope, "value-of-run-7")] == ["run-7"]
        if "forget_scope" in declared.operations and scope:
            patiently(store.forget_scope, scope)
            time.sleep(declared.settle)
            assert items(store.list, scope) == []


def test_between_them_they_take_every_value_of_every_field():
    declarations = []
    for factory in LAWFUL.values():
        with PythonStore(factory()) as store:
            declarations.append(store.declaration)

    def taken(field, of=declarations):
        return {getattr(each, field) for each in of if each}

    def members(field, of=declarations):
        return {member for value in taken(field, of) for member in value}

    provenances, receipts, ttls = taken("provenance"), taken("receipts"), taken("ttl")
    assert None in provenances & receipts & ttls
    assert members("operations") == set(OPERATIONS)
    assert members("absences") == set(ABSENCES) and () in taken("absences")
    assert members("folds") == {"case", "unicode", "values"}
    assert members("predicates", provenances) == set(PREDICATES)
    assert taken("scope_depth") > {0, 1, 2}
    assert taken("settle") > {0}
    assert taken("slack", ttls) > {0, "maintain"}
    assert taken("proof", receipts) == set(get_args(Receipts.__annotations__["proof"]))
    assert len(taken("recreate")) == len(taken("forgotten", provenances)) == 3
    assert len(taken("coverage", provenances)) == len(taken("cascade", provenances)) == 2
    assert len(taken("content_hash", receipts)) == 2
    two_valued = "values scope_reach overwrite forget_unwritten search concurrent disposable"
    assert [field for field in two_valued.split() if len(taken(field)) != 2] == []


@pytest.mark.parametrize("name", LAWFUL_EXTENDED)
def test_a_store_of_version_2_has_what_it_declares(name):
    with PythonStore(LAWFUL_EXTENDED[name]()) as store:
        assert (store.declaration.contract, store.declaration.name) == (2, name)


def test_between_them_they_use_every_field_of_version_2():
    declarations = [factory().declaration for factory in LAWFUL_EXTENDED.values()]
    logs = {each.logging for each in declarations}
    assert {each.per for each in logs} == {"tenant", "record"} and {each.keeps for each in logs} > {"all", 1}
    assert {drop for each in logs for drop in each.drops} == {"forget", "maintain"}
    assert {name for each in declarations for name in each.retains} == {"history", "log", "queries", "export"}
    assert {each.settle_of(view) for each in declarations for view in each.views} > {0, "maintain"}
    assert {each.scope_min_depth for each in declarations} == {1, 2, 3}
    assert {each.search for each in declarations} == {"ranked", "exact", "recalls"}
    assert all({name in each.operations for each in declarations} == {True, False} for name in REQUIRED_OPERATIONS)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWFUL_EXTENDED)
def test_a_store_of_version_2_passes(name):
    report = run_check(LAWFUL_EXTENDED[name](), seed=1, max_calls=1_200)
    retained = {"forget.retained"} if name == "retains" else set()
    assert (report.verdict, {each.clause for each in report.findings}) == ("pass", retained), report.summary
