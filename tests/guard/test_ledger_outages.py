"""A Ledger whose store or record fails. The suite leaves out the middle of a long call, and these tests do not."""

import itertools
from contextlib import closing

import pytest
from guard import ledger_stores
from support import memconform, read_report

from memconform_adapters import NewRecord, OutcomeUnknown, Refused
from memconform_adapters.guard import GuardError, create_record
from memconform_adapters.targets import Target, open_target
from memconform_adapters.vendors._postgres import postgres_on_loopback
from memconform_model.failures import Failure

STORE = f"{ledger_stores.__file__}:RowsAndIndex"
BEFORE = {"old": "tea", "kept": "milk"}
#: Each call, and what the scope holds once it has been acknowledged.
CHANGES = {
    "write": (lambda ledger, scope: ledger.write(scope, "new", "rum"), BEFORE | {"new": "rum"}),
    "update": (lambda ledger, scope: ledger.update(scope, "old", "rum"), BEFORE | {"old": "rum"}),
    "write_many": (
        lambda ledger, scope: ledger.write_many(scope, [NewRecord("old", "rum"), NewRecord("new", "gin")]),
        BEFORE | {"old": "rum", "new": "gin"},
    ),
    "forget": (lambda ledger, scope: ledger.forget(scope, "old"), {"kept": "milk"}),
    "forget_where": (lambda ledger, scope: ledger.forget_where(scope[0], source="feed"), {"kept": "milk"}),
    "forget_scope": (lambda ledger, scope: ledger.forget_scope(scope), {}),
    "erase": (lambda ledger, scope: ledger.erase(scope[0]), {}),
}
LOOKS = {
    "read": lambda ledger, scope: [ledger.read(scope, key) for key in ("old", "kept", "new")],
    "list": lambda ledger, scope: ledger.list(scope),
    "search": lambda ledger, scope: ledger.search(scope, "tea"),
    "tombstone": lambda ledger, scope: ledger.tombstone(scope, "old"),
    "log": lambda ledger, scope: ledger.log(scope[0]),
}
_tenants = itertools.count()


def on_each_record(names, in_postgres):
    cases = [pytest.param("sqlite", name, marks=pytest.mark.slow) for name in names]
    cases += [pytest.param("postgres", name, marks=pytest.mark.vendor) for name in in_postgres]
    return pytest.mark.parametrize(("pair", "name"), cases, indirect=["pair"])


@pytest.fixture(scope="module")
def postgres_record():
    pytest.importorskip("psycopg")
    with postgres_on_loopback() as (_, url):
        create_record(url)
        yield url


@pytest.fixture
def pair(request):
    options = {"record": request.getfixturevalue("postgres_record")} if request.param == "postgres" else {}
    with closing(open_target(Target(f"ledger+{STORE}", options))) as store:
        assert sorted(store.backends.names) == ["index", "record", "rows"]
        yield store


def filled(ledger):
    scope = (f"user-{next(_tenants)}",)
    ledger.write(scope, "old", "tea", source="feed")
    ledger.write(scope, "kept", "milk")
    return scope


def attempt(pair, failure, call, scope):
    """Gives the watch, and what the call returned or raised."""
    with pair.backends.watching(failure) as watch:
        try:
            return watch, call(pair.adapter, scope)
        except (ConnectionError, GuardError, OutcomeUnknown) as error:
            return watch, error


def failures_of(pair, call, scope):
    """To fail before a use leaves what failing after the last one does."""
    uses = attempt(pair, None, call, scope)[0].uses
    assert uses["record"]
    return [
        Failure(name, use + 1, when)
        for name, count in uses.items()
        for use in range(count)
        for when in ("after", "from")
    ]


@on_each_record(CHANGES, in_postgres=["write", "forget"])
def test_a_change_that_fails_spares_the_rest_and_holds_once_it_is_sent_again(pair, name):
    (call, after), ledger = CHANGES[name], pair.adapter
    for failure in failures_of(pair, call, filled(ledger)):
        _, outcome = attempt(pair, failure, call, scope := filled(ledger))
        if isinstance(outcome, Exception):
            for key in ("old", "kept", "new"):
                assert ledger.read(scope, key).value in (BEFORE.get(key), after.get(key)), failure
            call(ledger, scope)
        assert {item.key: item.value for item in ledger.list(scope).items} == after, failure
        assert {item.value for item in ledger.search(scope, "").items} <= {*after.values()}, failure
        # The store itself is rid of them too.
        assert sorted(item.value for item in ledger.adapter.list(scope)) == sorted(after.values()), failure
        for key in BEFORE.keys() - after.keys() if name != "erase" else ():
            assert [entry.key for entry in ledger.log(scope[0]).entries if entry.event == "forget"].count(key) == 1
            with pytest.raises(Refused, match="tombstoned"):
                ledger.write(scope, key, "again")


@on_each_record(LOOKS, in_postgres=["read"])
def test_a_look_fails_or_is_right(pair, name):
    scope, call = filled(pair.adapter), LOOKS[name]
    pair.adapter.forget(scope, "old")
    right = call(pair.adapter, scope)
    for failure in failures_of(pair, call, scope):
        watch, outcome = attempt(pair, failure, call, scope)
        assert watch.outage and (isinstance(outcome, Exception) or outcome == right), failure
        assert call(pair.adapter, scope) == right, failure


@pytest.mark.vendor
def test_the_suite_fails_the_store_alone_and_not_the_pair(tmp_path, postgres_record):
    def clause(target, *more):
        memconform("check", target, "--seed", 1, "--max-calls", 500, "--out", "out", *more, cwd=tmp_path)
        report = read_report(tmp_path / "out")
        return report["verdict"], next(each["status"] for each in report["clauses"] if each["id"] == "backend.survives")

    assert clause(STORE, "--fail-fast") == ("fail", "fail")
    assert clause(f"ledger+{STORE}") == ("pass", "pass")
    assert clause(f"ledger+{STORE}", "--option", f"record={postgres_record}") == ("pass", "pass")
