"""Where a question has held for a lawful store, it must not hold under a saboteur with the same budget.

`tests/benchmarks/sabotage.py` does this for any number of declarations.
"""

from random import Random

import pytest
from saboteurs import proof
from saboteurs.shapes import Lawful, Shape, drawn
from saboteurs.wrappers import RewritesItsLog, SkipsTheRetry

from memconform.check.search import search
from memconform.data.settings import Settings
from memconform.reports.answers import answers_of
from memconform_adapters import Declaration, ViewRules
from memconform_model import coverage

ONE_VIEW = Declaration(
    contract=2, operations=("write", "view", "forget_scope"), views={"summary": ViewRules()}, disposable=True
)


@pytest.mark.parametrize(
    "seed", [1, 3, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (5, 9, 11, 20, 24, 29))]
)
def test_no_question_holds_under_its_saboteur(seed):
    result = proof.sabotaged(seed, per_family=1)
    assert result.runs and (result.gaps, result.findings) == ([], [])
    assert "not_exercised" not in result.answers.values()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_outages_does_not_hold_under_its_saboteurs(seed):
    result = proof.sabotaged(seed, outages=True)
    assert result.runs and (result.gaps, result.findings) == ([], [])


def test_a_failure_that_breaks_the_store_for_good_leaves_outages_open():
    """Every replay then fails, so the finding is shrunk to steps with no failure, and goes to another question."""
    declared = Declaration(contract=2, operations=("write", "read", "forget_scope"), scope_depth=0, disposable=True)
    shape, settings = Shape(declared, outages=True), Settings(seed=1, max_calls=600)
    answers = []
    for store in (Lawful(shape), SkipsTheRetry(shape, ("forget_scope", None), None)):
        with store:
            outcome = search(store, settings)
        answers.append({each.id: each for each in answers_of(outcome, outcome.findings)})
    assert [each["outages"].status for each in answers] == ["held", "not_exercised"]
    assert answers[1]["delete-user"].status == "failed"
    assert "an answer was wrong after a failure in `forget_scope`" in answers[1]["outages"].detail


def test_a_wrong_answer_to_the_last_call_of_the_budget_is_a_finding():
    """Reads follow a wrong log, to show its cause. The budget ends among those."""
    shape = Shape(Declaration(contract=2, operations=("write", "read", "forget", "log"), disposable=True))

    def findings(calls):
        with RewritesItsLog(shape, ("log", None), None) as store:
            return search(store, Settings(seed=1, max_calls=calls)).findings

    [finding] = findings(200)
    assert [each.id for each in findings(finding.calls_to_find)] == [finding.id]


def test_on_a_store_with_one_view_and_no_read():
    result = proof.sabotaged(1, per_family=3, shape=Shape(ONE_VIEW))
    assert result.budgets.keys() == {"delete-user", "isolation", "derived"} and not result.gaps


def test_the_saboteurs_notice_when_too_little_is_needed(monkeypatch):
    needs_of = coverage.needs_of
    monkeypatch.setattr(
        coverage, "needs_of", lambda *given: {name: each[:1] for name, each in needs_of(*given).items()}
    )
    assert "TakesOthers" in {gap[1] for gap in proof.sabotaged(1, shape=Shape(ONE_VIEW)).gaps}


def test_the_declarations_are_of_every_shape():
    declared = [drawn(Random(seed)).declaration for seed in range(200)]
    assert len(set(map(repr, declared))) == 200 and {each.scope_depth for each in declared} == {0, 1, 2, 3}
    assert any(len(each.views) == 1 and {"read", "list", "search"}.isdisjoint(each.operations) for each in declared)
