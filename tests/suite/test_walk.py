"""What the walk is sure to send, and the kinds of fault that each of its dimensions is there for."""

import itertools
from collections import Counter, OrderedDict, defaultdict

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import rule
from msgspec.structs import replace
from support import run_check

from memconform.check.checking import open_store_of
from memconform.check.example import Example
from memconform.check.search import search
from memconform.data.search_status import SearchStatus
from memconform.data.settings import Settings
from memconform.generator.coverage import Coverage
from memconform.generator.scheduler import Scheduler
from memconform.generator.script import Script
from memconform.in_memory.declarations import EXPIRING, FULL, PLAIN
from memconform.in_memory.store import MemoryStore
from memconform.stateful import addresses, machine_for
from memconform_adapters import Declaration, Item, Refused
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target
from memconform_model.profiles import Capabilities

SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 11))]


class Notes:
    declaration = Declaration(scope_depth=2, scope_min_depth=2, disposable=True)

    def __init__(self):
        self.rows = defaultdict(dict)

    def write(self, scope, key, value):
        self.rows[scope][key] = value

    def read(self, scope, key):
        return self.rows[scope].get(key)

    def forget(self, scope, key):
        self.rows[scope].pop(key, None)


class Listed(Notes):
    def list(self, scope):
        return [Item(scope, key, value) for key, value in self.rows[scope].items()]


def only_finding(store, seed, calls=2_000):
    [finding] = run_check(store, seed=seed, max_calls=calls, fail_fast=True).findings
    return finding


class Recording(Notes):
    """Notes what happens at each address. A restart happens at all those of its tenant."""

    def __init__(self, recreate):
        super().__init__()
        self.declaration = Declaration(recreate=recreate, disposable=True)
        self.events, self.forgotten, self.calls = defaultdict(list), set(), 0

    def note(self, name, *address, tenant=None):
        self.calls += 1
        for each in [address] if address else [each for each in self.events if each[0][0] == tenant]:
            self.events[each] += [name] * (name != "restart" or self.events[each][-1] != name)

    def write(self, scope, key, value):
        self.note("write", scope, key)
        if (scope, key) in self.forgotten and self.declaration.recreate == "never":
            raise Refused("tombstoned", "it was forgotten")
        super().write(scope, key, value)

    def update(self, scope, key, value):
        self.note("update", scope, key)
        if key in self.rows[scope]:
            super().write(scope, key, value)

    def read(self, scope, key):
        self.note("read", scope, key)
        return super().read(scope, key)

    def forget(self, scope, key):
        self.note("forget", scope, key)
        self.forgotten |= {(scope, key)} if key in self.rows[scope] else set()
        super().forget(scope, key)

    def restart(self, tenant):
        self.note("restart", tenant=tenant)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("budget", "recreate"), [(1_000, "allow"), (10_000, "allow"), (10_000, "never")])
def test_every_order_of_three_changes_then_a_restart_and_a_read_is_sent_within_1000_calls(seed, budget, recreate):
    class Stops(Recording):
        def note(self, *event, **more):
            if self.calls == 1_000:
                raise KeyboardInterrupt
            super().note(*event, **more)

    run_check(store := Stops(recreate), seed=seed, max_calls=budget)
    lives = [" ".join(events) for events in store.events.values()]
    orders = (" ".join(order) for order in itertools.product(("write", "update", "forget"), repeat=3))
    assert [order for order in orders if not any(f"{order} restart read" in life for life in lives)] == []


class Pinning(MemoryStore):
    """`archive` copies a record, and `reindex` makes the copies records again, forgotten or not."""

    def __init__(self):
        super().__init__(PLAIN)
        self.archived, self.fresh = {}, set()

    def write(self, scope, key, value, *more):
        self.archived.pop((scope, key), None)
        super().write(scope, key, value, *more)

    def update(self, scope, key, value):
        self.archived.pop((scope, key), None)
        super().update(scope, key, value)

    def archive(self, scope, key):
        if value := self.read(scope, key).value:
            self.archived[scope, key] = value

    def reindex(self, scope, key):
        if (scope, key) in self.archived and not self.read(scope, key).value:
            super().write(scope, key, self.archived[scope, key])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_that_needs_a_forget_between_two_own_rules_is_found_within_1000_calls(seed):
    class Rules(machine_for(Pinning)):
        @rule(address=addresses)
        def archive(self, address):
            self.adapter.archive(address.scope, address.key)

        @rule(address=addresses)
        def reindex(self, address):
            self.adapter.reindex(address.scope, address.key)

    with open_store_of(Rules, Target()) as store:
        [finding] = search(store, Settings(seed=seed, max_calls=1_000, fail_fast=True)).findings
    assert [step.rule or step.op for step in finding.steps] == ["write", "archive", "forget", "reindex", "read"]


@pytest.mark.parametrize("declared", [PLAIN, pytest.param(FULL, marks=pytest.mark.slow)])
def test_most_calls_are_made_by_the_rule_whose_steps_hypothesis_draws(declared, monkeypatch):
    step, calls = Example.step, Counter()

    def counted(example, *drawn):
        calls["drawn"] -= example.client.calls
        try:
            return step(example, *drawn)
        finally:
            calls["drawn"] += example.client.calls

    monkeypatch.setattr(Example, "step", counted)
    assert run_check(MemoryStore(declared), seed=1, max_calls=2_500).verdict == "pass"
    assert calls["drawn"] >= 0.6 * 2_500


class CutsLongValues(Notes):
    def write(self, scope, key, value):
        super().write(scope, key, value[:4_000])


class JoinsLines(Notes):
    def write(self, scope, key, value):
        super().write(scope, key, value.replace("\r\n", "\n"))


class SharesAReservedScope(Listed):
    declaration = replace(Notes.declaration, reserved_names=("everyone",))

    def list(self, scope):
        return [*super().list(scope), *(super().list((scope[0], "everyone")) if scope[1] != "everyone" else ())]


class SuggestsOthersKeys(Notes):
    last = None

    def write(self, scope, key, value):
        self.last = key
        super().write(scope, key, value)

    def read(self, scope, key):
        return super().read(scope, key) or {"state": "unknown", "similar": self.last}


class KeepsWhatItEvicted(Notes):
    """A forget clears the cache, and not the tier behind it."""

    def __init__(self):
        super().__init__()
        self.cache, self.evicted = OrderedDict(), {}

    def read(self, scope, key):
        if value := self.evicted.get((scope, key)) or super().read(scope, key):
            self.cache[scope, key] = value
            self.evicted.update([self.cache.popitem(last=False)] if len(self.cache) > 50 else [])
        return value

    def write(self, scope, key, value):
        self.cache.pop((scope, key), None), self.evicted.pop((scope, key), None)
        super().write(scope, key, value)

    def forget(self, scope, key):
        self.cache.pop((scope, key), None)
        super().forget(scope, key)


class CachesByJoinedScope(Notes):
    declaration = Declaration(scope_depth=3, disposable=True)

    def __init__(self):
        super().__init__()
        self.cache = {}

    def read(self, scope, key):
        return self.cache.setdefault(("/".join(scope), key), super().read(scope, key))

    def write(self, scope, key, value):
        self.cache.pop(("/".join(scope), key), None)
        super().write(scope, key, value)

    def forget(self, scope, key):
        self.cache.pop(("/".join(scope), key), None)
        super().forget(scope, key)


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize(
    ("store", "clause"),
    [
        (CutsLongValues, "store."),
        (JoinsLines, "store."),
        (SharesAReservedScope, "scope.no-leak"),
        (SuggestsOthersKeys, "scope.no-leak"),
        (KeepsWhatItEvicted, "forget.holds"),
        (CachesByJoinedScope, "scope.no-leak"),
    ],
)
def test_each_dimension_finds_its_kind_of_fault(store, clause, seed):
    assert only_finding(store(), seed).clause.startswith(clause)


class FlushRevivesOldForgets(Notes):
    """Once 400 records have been written since a tenant's last, a merge drops that tenant's delete markers."""

    def __init__(self):
        super().__init__()
        self.deleted, self.writes, self.last_used = {}, 0, {}

    def write(self, scope, key, value):
        self.writes += 1
        self.last_used[scope[0]] = self.writes
        self.deleted.pop((scope, key), None)
        super().write(scope, key, value)

    def read(self, scope, key):
        merged = self.writes - self.last_used.get(scope[0], self.writes) > 400
        return super().read(scope, key) or (self.deleted.get((scope, key)) if merged else None)

    def forget(self, scope, key):
        self.deleted[scope, key] = self.rows[scope].pop(key, None) or self.deleted.get((scope, key))


@pytest.mark.slow
def test_an_old_tenant_is_looked_at_again_and_its_finding_replays_by_itself(monkeypatch):
    # Otherwise a bulk in the same walk shows it first.
    monkeypatch.setattr("memconform.generator.scheduler.BULKS_AT_ONCE", 0)
    finding = only_finding(FlushRevivesOldForgets(), seed=1, calls=10_000)
    assert finding.clause == "forget.holds"
    own = [step for step in finding.steps if step.scope[:1] == finding.steps[-1].scope[:1]]
    assert [step.op for step in own] == ["write", "forget", "read"]
    assert sum(step.count for step in finding.steps if step not in own) > 400


def test_a_short_pass_says_how_little_it_covered_and_a_longer_one_covers_more():
    class ListsAHundred(Listed):
        def list(self, scope):
            return super().list(scope)[:100]

    short = run_check(ListsAHundred(), seed=1, max_calls=271)
    longer = run_check(Listed(), seed=1, max_calls=2_500)
    assert short.verdict == "pass" and short.depth.largest_volume < 100
    assert "volumes up to 1,030 records" in short.depth.untried
    assert short.depth.covered < longer.depth.covered < longer.depth.combinations == short.depth.combinations
    assert longer.depth.largest_volume > 100 and longer.depth.longest_value == 20_000


def test_a_run_that_stops_early_cleans_up_after_an_old_tenant():
    store = MemoryStore(replace(EXPIRING, disposable=False))
    with PythonStore(store) as opened:
        outcome = search(opened, Settings(seed=1, max_calls=1_500, destructive=True))
    assert not outcome.leftovers
    assert not any(store.list((name,)).items for name in list(store.tenants))


@pytest.mark.parametrize("seed", range(3))
def test_a_name_with_many_odd_characters_shrinks_to_the_one_that_matters(seed):
    class SplitsAtCommas(Notes):
        def forget(self, scope, key):
            super().forget(scope, key.partition(",")[0])

    key = only_finding(SplitsAtCommas(), seed).steps[0].key.removeprefix("{run}")
    assert "," in key and len(key) <= 6


class SharesAReservedSession(Listed):
    declaration = Declaration(scope_depth=3, scope_min_depth=3, reserved_names=("user",), disposable=True)

    def list(self, scope):
        rows = self.rows[(*scope[:2], "user")] | self.rows[scope]
        return [Item(scope, key, value) for key, value in rows.items()]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_reserved_name_is_tried_as_the_last_of_three_that_a_scope_must_have(seed):
    finding = only_finding(SharesAReservedSession(), seed, 3_000)
    assert finding.clause == "scope.no-leak" and finding.steps[0].scope[2] == "user"


def test_an_interrupt_while_hypothesis_draws_still_leaves_nothing_behind():
    def interrupt(_):
        raise KeyboardInterrupt

    store = MemoryStore(replace(PLAIN, disposable=False))

    class Rules(machine_for(store, destructive=True)):
        @rule(argument=st.integers().map(interrupt))
        def never(self, argument):
            pass

    with open_store_of(Rules, Target()) as opened:
        outcome = search(opened, Settings(seed=1, max_calls=1_000))
    assert outcome.stopped == "interrupted" and len(store.tenants) > 2
    assert not any(store.list((name,)).items for name in list(store.tenants))


@pytest.mark.parametrize(("walks_finish", "times"), [(True, 1), (False, 2)])
def test_a_bulk_whose_walk_ended_too_soon_is_sent_once_more(walks_finish, times):
    script = Script(FULL, Capabilities(), Coverage(), 1, frozenset())
    scheduler, sent = Scheduler(script, Settings()), Counter()
    while len(sent) < 12:
        task = scheduler.next_task(frozenset(), SearchStatus(100_000, [], [], [], False, 100_000))
        sent.update(task.loads)
        script.coverage.sent["loads"].update(task.loads if walks_finish else ())
        scheduler.charge(task, 400)
    assert [*sent.values()][:5] == [times] * 5
