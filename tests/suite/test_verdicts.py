"""No pass for what was not tested, and no blame for what was not shown."""

import itertools
import time

import pytest
from msgspec.structs import replace
from support import run_check

from memconform.check.checking import check_store
from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.budget import Budget
from memconform.execute.client import StoreClient
from memconform.in_memory.declarations import EXPIRING, FULL, PLAIN, TAGGED, minus, plus
from memconform.in_memory.extended import ExtendedStore
from memconform.in_memory.store import MemoryStore
from memconform.reduce.investigation import Investigation
from memconform.reduce.step_player import StepPlayer, is_real, run_once
from memconform.reports.verdict import make_report
from memconform_adapters import Declaration, Page, Reading, Refused, Ttl
from memconform_adapters.drivers.python import PythonStore
from memconform_model.declaration import Provenance


class Dictionary:
    declaration = Declaration(disposable=True)

    def __init__(self):
        self.records = {}

    def write(self, scope, key, value):
        self.records[scope, key] = value

    def read(self, scope, key):
        return self.records.get((scope, key))

    def forget(self, scope, key):
        self.records.pop((scope, key), None)


class KeepsNothing(Dictionary):
    def write(self, scope, key, value):
        pass


class RefusesEverything(Dictionary):
    def write(self, *_):
        raise Refused("invalid")

    read = forget = write


class ForgetsNothing(Dictionary):
    def forget(self, scope, key):
        pass


class AnswersUnknown(MemoryStore):
    def read(self, scope, key):
        reading = super().read(scope, key)
        return reading if reading.state == "present" else Reading("unknown")


def statuses(report):
    return {clause.id: clause.status for clause in report.clauses}


def ids(report):
    return [finding.id for finding in report.findings]


def test_the_smallest_store_passes_with_the_rest_not_applicable():
    report = run_check(Dictionary(), max_calls=300)
    assert (report.verdict, report.exit_status) == ("pass", 0)
    assert statuses(report)["forget.holds"] == "pass"
    assert statuses(report)["forget.counts"] == statuses(report)["race.linearizable"] == "not_applicable"


@pytest.mark.parametrize(
    ("store", "clause"),
    [
        (KeepsNothing, "store.keeps-writes"),
        (RefusesEverything, "store.answers"),
        (ForgetsNothing, "forget.holds"),
        (AnswersUnknown, "absence.required"),
    ],
)
def test_there_is_no_empty_pass(store, clause):
    report = run_check(store(), max_calls=200)
    assert (report.exit_status, statuses(report)[clause]) == (1, "fail")


def test_forgetting_what_was_never_kept_tests_nothing():
    assert statuses(run_check(KeepsNothing(), max_calls=200))["forget.holds"] == "not_exercised"


def test_a_small_budget_names_what_it_left_out():
    report = run_check(MemoryStore(), max_calls=5)
    assert (report.exit_status, report.search_calls) == (3, 5)
    assert "provenance.cascades" in report.summary


@pytest.mark.parametrize("policy", ["refuse", "sweep"])
def test_reentry_is_exercised_without_a_predicate(policy):
    declared = replace(minus(FULL, "forget_where"), provenance=Provenance((), "ever", True, policy))
    assert run_check(MemoryStore(declared), max_calls=1_000).verdict == "pass"


def test_a_ttl_too_long_to_wait_for_is_said_to_be():
    report = run_check(MemoryStore(replace(minus(EXPIRING, "advance"), ttl=Ttl(min=86_400))), max_calls=300)
    assert (report.exit_status, statuses(report)["expiry.not-late"]) == (3, "not_exercised")
    assert "--max-wait" in report.notes[0]


def test_a_wrong_answer_that_never_comes_again_is_no_verdict():
    class WrongOnce(Dictionary):
        hits = itertools.count()

        def read(self, scope, key):
            value = super().read(scope, key)
            return None if value and next(self.hits) == 10 else value

    report = run_check(WrongOnce(), max_calls=400)
    assert (report.exit_status, report.findings, len(report.unconfirmed)) == (3, (), 1)


def test_a_miscount_is_named_by_the_read_that_explains_it():
    class UpdateDropsNamesakes(MemoryStore):
        def update(self, scope, key, value):
            super().update(scope, key, value)
            records = self.tenant(scope[0]).records
            for slot in [slot for slot, row in records.items() if row.key == key and row.scope != scope]:
                del records[slot]

    assert set(ids(run_check(UpdateDropsNamesakes(PLAIN), max_calls=3_000))) == {"scope.no-interference-write-read"}


def test_each_kind_of_forget_that_takes_too_much_is_a_finding():
    class TakesTheTenant(MemoryStore):
        def forget_scope(self, scope):
            return replace(super().forget_scope(scope[:1]), count=None)

        def forget_where(self, tenant, **_):
            return self.forget_scope((tenant,))

    found = ids(run_check(TakesTheTenant(TAGGED), max_calls=1_000))
    assert {"forget.exact-write-forget_scope", "forget.exact-write-forget_where"} <= set(found)


def test_a_call_that_hangs_is_a_finding():
    class Hangs(Dictionary):
        def forget(self, scope, key):
            time.sleep(600)

    store = PythonStore(Hangs(), timeout=0.2)
    report = make_report(check_store(store, Settings(max_calls=100, fail_fast=True), None, (), ()), target="", seed=0)
    assert ids(report) == ["store.answers-forget"]


def test_a_forget_that_is_slow_on_many_records_is_a_note_and_no_finding():
    class SlowInBulk(MemoryStore):
        def bury_all(self, tenant, records):
            time.sleep(600 * (len(records) > 50))
            return super().bury_all(tenant, records)

    with PythonStore(SlowInBulk(TAGGED), timeout=1) as store:
        report = make_report(check_store(store, Settings(max_calls=3_000), None, (), ()), target="", seed=0)
    assert (report.verdict, report.findings) == ("pass", ())
    assert "larger volumes were not tested" in report.notes[0]


@pytest.mark.slow
def test_a_batch_that_is_slow_on_many_records_is_a_note_and_no_finding():
    class SlowInBulk(ExtendedStore):
        def write_many(self, scope, records):
            time.sleep(600 * (len(records) > 50))
            super().write_many(scope, records)

    with PythonStore(SlowInBulk(), timeout=1) as store:
        report = make_report(check_store(store, Settings(max_calls=3_000), None, (), ()), target="", seed=0)
    assert (report.verdict, report.findings) == ("pass", ())
    assert "larger volumes were not tested" in report.notes[0]


def test_a_forgotten_value_that_an_update_sent_again_is_no_resurrection():
    class UpdateRevives(MemoryStore):
        def update(self, scope, key, value):
            if self.slot(scope, key) in self.tenant(scope[0]).records:
                self.write(scope, key, value)

    address = (f"{RUN}acme",), f"{RUN}note"
    steps = [Step("write", *address, 1), Step("forget", *address), Step("write", *address, 2, ttl=10)]
    steps += [Step("advance", address[0], seconds=60), Step("update", *address, 1), Step("read", *address)]
    with PythonStore(UpdateRevives(plus(EXPIRING, "update"))) as store:
        line = StoreClient(store, Settings())
        counterexample, _ = run_once(line, steps, is_real)
        [finding] = Investigation(StepPlayer(line), counterexample, (), Budget(Settings())).findings()
    assert (counterexample.violation.clause, finding.clause) == ("forget.holds", "store.no-phantom")
    assert "forget" not in [step.op for step in finding.steps]


def test_a_library_that_cannot_connect_gives_no_verdict_and_the_line_of_the_adapter(monkeypatch):
    class Down(Dictionary):
        def write(self, scope, key, value):
            raise RuntimeError("no server") from ConnectionRefusedError()

    monkeypatch.setattr("memconform.execute.client.MAX_UNREACHABLE_SECONDS", 0)
    report = run_check(Down(), max_calls=100)
    assert report.exit_status == 3
    assert f"no server (test_verdicts.py, line {Down.write.__code__.co_firstlineno + 1})" in report.summary


def test_bytes_from_a_read_are_a_set_up_error_that_says_what_to_return():
    class Undecoded(Dictionary):
        def read(self, scope, key):
            return b"text"

    report = run_check(Undecoded(), max_calls=100)
    assert report.exit_status == 2 and "must return a str, None or a Reading, and returned b'text'" in report.summary


def test_pages_without_end_are_a_finding():
    class Endless(Dictionary):
        def list(self, scope, cursor=None):
            return Page((), "more")

    report = run_check(Endless(), max_calls=500, fail_fast=True)
    assert "the pages do not end" in report.summary
