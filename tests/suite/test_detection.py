"""The quick slice of the detection benchmark: every faulty store is caught, and no lawful one is blamed."""

from random import Random

import pytest
from benchmarks.first_findings import first_finding
from lawful_stores import LAWFUL
from msgspec.structs import replace
from support import run_check

from memconform.check.checking import check_target
from memconform.data.events import Found, Listener
from memconform.data.settings import Settings
from memconform.data.steps import depends_on_timing
from memconform.execute.budget import BudgetSpent
from memconform.faulty import FAULTS
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.extended import ExtendedStore
from memconform.in_memory.store import MemoryStore
from memconform.reports.verdict import make_report
from memconform_adapters.targets import Target

SIX = (
    "stale-cache+look-alike-scope+renamed-source-gets-in+first-parent-only+receipt-hashes-first-value"
    "+supersession-loses-reason"
)
QUICK = ("stale-cache", "look-alike-scope", "receipts-over-none", "renamed-source-gets-in", "replay-resurrects")


def check(name, listener=None, **settings):
    outcome = check_target(Target(f"faulty/{name}"), Settings(**settings), listener)
    return make_report(outcome, target=name, seed=0)


def stop_when_named(clauses):
    def stop(event):
        if isinstance(event, Found) and event.finding.clause in clauses:
            raise BudgetSpent

    return Listener(stop)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in FAULTS]
)
def test_a_faulty_store_is_caught_under_its_clause(name):
    """A walk is random, and about one run in fifty is late or misses. So a store may need its second seed."""
    assert is_caught_in_time(name, seed=1) or is_caught_in_time(name, seed=2)


def is_caught_in_time(name, seed):
    clauses = FAULTS[name].clauses
    report = check(name, stop_when_named(clauses), seed=seed, max_calls=10_000, fail_fast="absence.required" in clauses)
    if not (found := next((finding for finding in report.findings if finding.clause in clauses), None)):
        return False
    of_volume = sum(step.count for step in found.steps) > 20
    # Hypothesis's draws change with its version, so this is twice what 95% of runs need.
    return report.findings[0].calls_to_find <= 4_000 or of_volume or depends_on_timing(found.steps)


@pytest.mark.slow
def test_nineteen_faults_in_twenty_are_caught_within_two_thousand_calls():
    """Those whose shrunk trace stands for over 20 calls aside. A miss has no trace, and so counts."""
    in_time = []
    # Waiting for changes to settle would take most of this test's time.
    for name in (name for name, fault in FAULTS.items() if not fault.declaration.settle):
        run = first_finding(name, seed=2)
        in_time += [run.calls_to_find <= 2_000] * (run.size <= 20)
    assert len(in_time) > 150 and sum(in_time) >= 0.95 * len(in_time)


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWFUL)
def test_a_lawful_store_passes(name):
    report = run_check(LAWFUL[name](), seed=1, max_calls=2_500)
    assert (report.verdict, report.findings) == ("pass", ()), report.summary


@pytest.mark.slow
def test_one_run_reports_six_unrelated_faults():
    clauses = {FAULTS[name].clauses[0] for name in SIX.split("+")}
    report = check(SIX, seed=1, max_calls=4_000)
    assert clauses <= {finding.clause for finding in report.findings}


def test_a_run_that_stopped_at_its_first_finding_earns_no_other_profile():
    report = check("receipts-capped-at-fifty", seed=1, max_calls=10_000, fail_fast=True)
    assert {profile.status for profile in report.profiles} == {"failed", "incomplete"}


def test_two_faults_under_one_clause_are_two_findings():
    report = check("stale-cache+history-outlives-forget", seed=1, max_calls=2_000)
    assert {"forget.holds-forget-read", "forget.holds-forget-history"} <= {finding.id for finding in report.findings}


@pytest.mark.parametrize("seed", range(3))
def test_a_fault_shrinks_to_the_same_few_steps_on_any_seed(seed):
    [finding] = check("replay-resurrects", seed=seed, max_calls=10_000, fail_fast=True).findings
    assert [step.op for step in finding.steps] == ["write", "forget", "restart", "read"]
    assert [row.role for row in finding.timeline] == ["", "made", "", "broke"]
    assert (finding.id, finding.reproduced, finding.trials) == ("forget.holds-forget-read-restart", 3, 3)


@pytest.mark.parametrize("seed", range(4))
def test_a_limit_is_shrunk_when_chance_decides_which_records_are_left(seed):
    class TakesAnyHundred(MemoryStore):
        counts, random = False, Random(seed)

        def in_scope(self, tenant, scope):
            records = super().in_scope(tenant, scope)
            return self.random.sample(records, min(100, len(records)))

    [finding] = run_check(TakesAnyHundred(PLAIN), seed=seed, max_calls=10_000, fail_fast=True).findings
    assert [step.op for step in finding.steps] == ["write", "forget_scope", "list", "read"]
    assert (finding.steps[0].count, finding.reproduced, finding.trials) == (101, 3, 3)


def test_a_limit_is_found_exactly():
    [finding] = check("receipts-capped-at-fifty", seed=1, max_calls=10_000, fail_fast=True).findings
    assert sum(step.count for step in finding.steps if step.op == "write") == 51


@pytest.mark.parametrize("seed", range(3))
def test_an_empty_batch_is_tried_in_the_opening(seed):
    class EmptyMeansAll(ExtendedStore):
        def at_keys(self, tenant, scope, keys):
            return super().at_keys(tenant, scope, keys) if keys else self.in_scope(tenant, scope)

    [finding] = run_check(EmptyMeansAll(), seed=seed, max_calls=150, fail_fast=True).findings
    assert finding.clause.startswith("forget.") and () in [step.keys for step in finding.steps]


@pytest.mark.slow
def test_a_fault_of_the_empty_batch_hides_no_other_fault_of_batches():
    class TwoFaults(ExtendedStore):
        def forget_many(self, scope, keys, where=None):
            return super().forget_many(scope, keys) if keys and not where else self.forget_scope(scope, where)

    findings = run_check(TwoFaults(), seed=1, max_calls=1_500).findings
    batches = [step for finding in findings for step in finding.steps if step.op == "forget_many"]
    assert any(step.keys == () for step in batches) and any(step.size and step.where for step in batches)


@pytest.mark.parametrize("seed", range(3))
def test_after_a_forget_each_way_of_update_meets_the_forgotten_record(seed):
    class ToolUpserts(ExtendedStore):
        declaration = replace(ExtendedStore.declaration, ways={"update": ("sdk", "tool", "async")}, borrowed_ids=False)

        def update(self, scope, key, value, **fields):
            return (self.write if self.way == "tool" else super().update)(scope, key, value, **fields)

    [finding] = run_check(ToolUpserts(), seed=seed, max_calls=2_000, fail_fast=True).findings
    assert finding.steps[-2].way == "tool" or finding.steps[-1].way == "tool"
