"""Crowds find a search or a list that limits before it filters, and kills land in `maintain` and in batches."""

import pytest
from lawful_extended_stores import LAWFUL_EXTENDED
from lawful_indexes import LAWFUL_INDEXES, RandomWalk
from msgspec.structs import replace
from support import run_check

from memconform.certify.plans import PLANS
from memconform.data.settings import Settings
from memconform.data.steps import Step, flattened
from memconform.execute.client import StoreClient
from memconform.execute.trial import Trial
from memconform.faulty.crowds import Indexed, nearest
from memconform.generator.coverage import Coverage
from memconform.generator.plans import crowds, stress
from memconform.generator.script import Script
from memconform.in_memory.extended import EVERYTHING, HOOKED, ExtendedStore
from memconform.reduce.investigation import Investigation
from memconform.reduce.step_player import StepPlayer
from memconform_adapters import Refused
from memconform_adapters.drivers.python import PythonStore
from memconform_model.operations import tenant_of
from memconform_model.profiles import Capabilities

RECALLS = replace(EVERYTHING, search="recalls")
CROWD = crowds.Crowd("copies", 24)


def findings_of_first_crowds(adapter, **settings):
    """Each kind of crowd that the store can have, at its smallest size."""
    findings, coverage = {}, Coverage()
    with PythonStore(adapter) as store:
        client = StoreClient(store, Settings(destructive=True, **settings))

        def script():
            barred = frozenset(["new tenants"] if settings.get("tenants") else [])
            return Script(client.declared, client.capabilities, coverage, 1, barred)

        for crowd in dict.fromkeys(each._replace(size=24) for each in crowds.crowds_for(script())):
            crowds.send(planned := script(), crowd)
            trial = Trial(client, patient=True)
            trial.run(planned.take_steps())
            assert not trial.over or trial.counterexamples
            for found in trial.counterexamples[:1]:
                investigation = Investigation(StepPlayer(client), found, findings.values(), client.budget)
                findings |= {each.id: each for each in investigation.findings() if each.id not in findings}
    return findings


class RanksTheWholeStore(Indexed):
    def candidates(self, tenant, scope, query):
        records = [each for held in [*self.tenants.values()][-30:] for each in held.records.values()]
        return nearest(
            self.searchable(tenant, scope) + [each for each in records if each.scope[0] != scope[0]], query, 7
        )


def test_a_finding_says_which_crowd_hid_the_record_and_that_it_was_found_before():
    findings = findings_of_first_crowds(RanksTheWholeStore(replace(Indexed.declaration, retains=("queries",))))
    finding = findings["store.search-finds-write-search-crowd_tenant"]
    assert finding.headline == (
        "a search stopped finding a record after another tenant wrote 7 records on the same subject"
    )
    assert [(row.operation, row.note) for row in finding.timeline[:3]] == [
        ("write", "<- written here"),
        ("search", "found it"),
        ("write", ""),
    ]
    assert (len(finding.steps), finding.reproduced, finding.trials) == (4, 9, 9)


class DeadRowsFillThePage(ExtendedStore):
    """A list reads the 20 newest rows, and only then drops those that are marked deleted."""

    declaration = HOOKED

    def bury(self, tenant, record):
        tenant.table("dead")[record.scope, record.key] = record.scope
        return super().bury(tenant, record)

    def listed(self, tenant, scope):
        dead = sum(self.reaches(scope, each) for each in tenant.table("dead").values())
        return [] if dead >= 20 else super().listed(tenant, scope)


class ExactSearchFiltersLabelsLast(ExtendedStore):
    declaration = replace(HOOKED, search="exact")

    def search(self, scope, query, cursor=None, where=None):
        with self.looking(tenant_of(scope)) as tenant:
            matches = self.matching(self.searchable(tenant, scope), query)
            return self.page(self.narrowed(tenant, matches[-10:] if where else matches, where), cursor)


@pytest.mark.slow
@pytest.mark.parametrize("store", [DeadRowsFillThePage, ExactSearchFiltersLabelsLast])
def test_a_list_or_exact_search_that_limits_first_is_found(store):
    findings = findings_of_first_crowds(store()).values()
    assert {each.clause for each in findings} == {"store.lists-complete"}
    assert min(len(each.steps) for each in findings) <= 4


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWFUL_INDEXES)
def test_no_crowd_raises_an_alarm_on_a_lawful_index(name):
    assert findings_of_first_crowds(LAWFUL_INDEXES[name]()) == {}


def test_an_exact_search_that_needs_a_token_in_its_query_is_sent_no_subject():
    assert findings_of_first_crowds(LAWFUL_EXTENDED["simple-queries"]()) == {}


def test_a_trial_leaves_no_crowd_in_the_index():
    with PythonStore(adapter := Indexed()) as store:
        client = StoreClient(store, Settings())
        crowds.send(script := Script(client.declared, client.capabilities, Coverage(), 1, frozenset()), CROWD)
        trial = Trial(client)
        trial.run(script.take_steps())
        before = sum(len(tenant.records) for tenant in adapter.tenants.values())
        trial.clean_up()
        assert sum(len(tenant.records) for tenant in adapter.tenants.values()) <= before - CROWD.size


def test_a_record_that_is_left_out_by_chance_is_no_finding():
    class Often(RandomWalk):
        searches = 0

        def matching(self, records, query):
            self.searches += 1
            return [each for each in records if each.value == query or self.searches % 5]

    declared = replace(Indexed.declaration, scope_depth=1)
    assert findings_of_first_crowds(Often(declared), tenants=("one", "two")) == {}
    assert findings_of_first_crowds(Often(declared)) == {}


@pytest.mark.slow
@pytest.mark.parametrize("retains", [(), ("queries",)])
def test_writes_have_held_only_once_a_search_has_met_a_crowd(retains):
    def writes(**settings):
        report = run_check(Indexed(replace(Indexed.declaration, retains=retains)), seed=1, max_calls=400, **settings)
        return next(each for each in report.coverage if each.id == "writes")

    assert writes().status == "held"
    unsent = writes(without=frozenset({"volume"}))
    assert unsent.status == "not_exercised" and "among many other tenants' records" in unsent.detail


@pytest.mark.slow
def test_a_crowd_keeps_to_a_size_that_the_store_has_refused():
    class Quota(Indexed):
        refusals = 0

        def write(self, scope, key, value, **fields):
            if len(self.tenant(scope[0]).records) >= 60:
                self.refusals += 1
                raise Refused("limit", "the tenant is full")
            super().write(scope, key, value, **fields)

    script = Script(RECALLS, Capabilities(), Coverage(), 1, frozenset())
    script.most_records = 30
    crowds.next_crowd(script, 2_000)
    assert max(step.size for step in script.take_steps()) == 30
    assert run_check(store := Quota(), seed=1, max_calls=900).verdict == "pass" and store.refusals


def test_the_largest_crowd_is_forgotten_beside_earlier_records_of_its_scope():
    def first_crowd(**declared):
        declared = replace(RECALLS, operations=("write", "search", "forget", "forget_scope"), labels=None, **declared)
        crowd = crowds.crowds_for(Script(declared, Capabilities(), Coverage(), 1, frozenset()))[0]
        return crowd.size, crowd.end.operation

    assert first_crowd(scope_depth=1) == first_crowd(scope_depth=3, scope_reach="exact") == (210, "forget")
    assert first_crowd(scope_depth=3, scope_reach="subtree") == (210, "forget_scope")


def test_an_earlier_plan_asks_no_search_by_subject():
    declared = replace(RECALLS, retains=("queries",))
    owed = {version: "store.search-finds" in plan.owed("core", declared) for version, plan in PLANS.items()}
    assert owed == {1: False, 2: False, 3: False, 4: True}
    assert "store.search-finds" in PLANS[3].owed("core", RECALLS)


@pytest.mark.parametrize("fields", [{"op": "search", "subject": "stressed"}, {"op": "write", "subject": "asked"}])
def test_a_subject_that_does_not_fit_its_step_is_refused(fields):
    with pytest.raises(ValueError, match="`subject` is `asked` in a search"):
        Step(key="k", value=1, **fields)


def test_kills_land_in_each_way_of_maintain_and_in_each_batch():
    coverage, killed = Coverage(), set()
    for seed in range(14):
        stress.kill(script := Script(EVERYTHING, Capabilities(kill=True), coverage, seed, frozenset()))
        crashes = (step for step in script.take_steps() if step.op == "crash")
        killed |= {(call.op, call.way, call.size) for call in flattened(crashes)}
    ways = {("maintain", way, 1) for way in EVERYTHING.ways["maintain"]}
    assert ways | {("write_many", None, 3), ("forget_many", None, 3)} <= killed
