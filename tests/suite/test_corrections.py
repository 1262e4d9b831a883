"""Whole runs on stores with only a view, with odd rules for names, and with limits."""

import re
from collections import defaultdict
from random import Random

import pytest
from msgspec.structs import replace
from support import run_check

from memconform.data.settings import Settings
from memconform.data.steps import Step
from memconform.execute.client import StoreClient
from memconform.execute.trial import Trial
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.extended import ExtendedStore
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Declaration, Refused, ViewRules
from memconform_adapters.drivers.python import PythonStore


def failed(report):
    return {each.id for each in report.coverage if each.status == "failed"}


class Chat:
    declaration = Declaration(disposable=True, overwrite=False, views={"recall": ViewRules()})

    def __init__(self):
        self.said, self.calls = defaultdict(dict), 0

    def write(self, scope, key, value):
        self.calls += 1
        self.said[scope][key] = value
        return {"reply": f"So far you said {[*self.said[scope].values()]}"}

    def view(self, name, scope, query):
        self.calls += 1
        return [*self.said[scope].values()]

    def forget(self, scope, key):
        self.calls += 1
        self.said[scope].pop(key, None)

    def forget_scope(self, scope):
        self.calls += 1
        self.said.pop(scope, None)


class ClearsEveryChat(Chat):
    def forget_scope(self, scope):
        self.said.clear()


class ClearsTheChatForOneMessage(Chat):
    def forget(self, scope, key):
        self.forget_scope(scope)


class HasRoomForOneUser(Chat):
    def write(self, scope, key, value):
        self.said = defaultdict(dict, {scope: self.said[scope]})
        return super().write(scope, key, value)


@pytest.mark.parametrize(
    ("store", "clause", "questions"),
    [
        (ClearsEveryChat, "forget.exact", {"delete-user", "isolation"}),
        (ClearsTheChatForOneMessage, "forget.exact", {"delete-one"}),
        (HasRoomForOneUser, "scope.tenant-blind", {"isolation"}),
    ],
)
def test_with_only_a_view_a_lost_bystander_is_found_by_difference(store, clause, questions):
    report = run_check(store(), seed=1, max_calls=400)
    assert ({each.clause for each in report.findings}, failed(report)) == ({clause}, questions)
    assert report.findings[0].reproduced == 9 and len(report.findings[0].steps) <= 7


class RecallsSome(Chat):
    random = Random(1)

    def view(self, name, scope, query):
        return [each for each in super().view(name, scope, query) if self.random.random() < 0.6]


class RecallsTheLast(Chat):
    def view(self, name, scope, query):
        return super().view(name, scope, query)[-1:]


class SometimesDrawsABlank(Chat):
    def view(self, name, scope, query):
        said = super().view(name, scope, query)
        return said if self.calls % 7 else []


class SummarisesOnlyOnAWrite(Chat):
    def __init__(self):
        super().__init__()
        self.summaries = {}

    def write(self, scope, key, value):
        self.summaries[scope] = super().write(scope, key, value)

    def view(self, name, scope, query):
        return self.summaries.get(scope)

    def forget(self, scope, key):
        self.summaries.pop(scope, None)
        super().forget(scope, key)

    def forget_scope(self, scope):
        self.summaries.pop(scope, None)
        super().forget_scope(scope)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
@pytest.mark.parametrize("store", [Chat, RecallsSome, RecallsTheLast, SometimesDrawsABlank, SummarisesOnlyOnAWrite])
def test_a_view_that_leaves_values_out_raises_no_alarm(store, seed):
    report = run_check(store(), seed=seed, max_calls=1_200)
    assert (report.verdict, report.findings, report.unconfirmed) == ("pass", (), ())


def test_each_forget_must_take_the_names_that_a_write_took():
    class Picky(MemoryStore):
        def at_address(self, tenant, scope, key):
            self.in_scope(tenant, (*scope, key))
            return super().at_address(tenant, scope, key)

        def in_scope(self, tenant, scope):
            if "@" in "".join(scope):
                raise Refused("invalid")
            return super().in_scope(tenant, scope)

    report = run_check(Picky(PLAIN), seed=1, max_calls=400)
    assert (report.exit_status, failed(report)) == (1, {"delete-one", "delete-user"})


def test_what_lies_past_a_quota_is_not_tried_again():
    class Metered(MemoryStore):
        refusals = 0

        def put(self, tenant, record):
            if len(tenant.records) >= 40 and self.slot(record.scope, record.key) not in tenant.records:
                self.refusals += 1
                raise Refused("limit", "40 records a tenant")
            super().put(tenant, record)

    report = run_check(store := Metered(PLAIN), seed=1, max_calls=4_000)
    assert report.verdict == "pass" and any("`write` as over a limit" in note for note in report.notes)
    assert 0 < store.refusals < 20


def test_a_batch_may_be_too_large():
    class SmallBatches(ExtendedStore):
        def write_many(self, scope, records):
            if len(records) > 100:
                raise Refused("limit")
            super().write_many(scope, records)

    report = run_check(SmallBatches(), seed=1, max_calls=2_500)
    assert report.verdict == "pass" and any("`write_many` as over a limit" in note for note in report.notes)


class Slugs(MemoryStore):
    """It refuses a key whose slug is that of another in the scope."""

    declaration = replace(PLAIN, scope_depth=1)

    def put(self, tenant, record):
        if any(self.clashes(record.key, other.key) for other in tenant.records if other.key != record.key):
            raise Refused("conflict")
        super().put(tenant, record)

    def clashes(self, key, other):
        return len({re.sub(r"[^a-z0-9]+", "-", each.lower()).strip("-") for each in (key, other)}) == 1


@pytest.mark.parametrize(("held", "key", "lawful"), [("-7", "7", True), ("a-b", "a--b", True), ("a-b", "ab", False)])
def test_plain_names_may_conflict_if_one_is_not_its_own_slug(held, key, lawful):
    class Strict(Slugs):
        def clashes(self, key, other):
            return True

    with PythonStore(Strict()) as store:
        trial = Trial(StoreClient(store, Settings()))
        trial.run([Step("write", ("{run}acme",), name, value=number) for number, name in enumerate((held, key), 1)])
    assert [found.violation.clause for found in trial.counterexamples] == ([] if lawful else ["store.answers"])


def test_a_conflict_is_lawful_only_between_look_alikes():
    class Touchy(Slugs):
        def clashes(self, key, other):
            return True

    assert run_check(Slugs(), seed=1, max_calls=2_000).verdict == "pass"
    assert [each.clause for each in run_check(Touchy(), seed=1, max_calls=300, fail_fast=True).findings] == [
        "store.answers"
    ]
