"""The search for an order, against trying every order."""

import itertools
from random import Random

from memconform.in_memory.declarations import PLAIN
from memconform_model.answers import Done, Forgotten, Reading, Refusal
from memconform_model.history import Exchange, RunContext
from memconform_model.judge import judge
from memconform_model.linearizability import judge_race
from memconform_model.operations import Forget, ForgetScope, Read, Update, Write
from memconform_model.state import World
from memconform_model.tallies import UNJUDGED_RACES
from memconform_model.tokens import sentence

SETTING, SCOPE = RunContext(PLAIN, "mabcdefgh"), ("acme",)


def value(number):
    return sentence(SETTING.run_id, number)


START = judge(SETTING, World(), Exchange(Write(SCOPE, "a", value(9)), Done()), 0).world


def random_race(random):
    """Answers are random too, so that some histories have an order and some have none."""
    exchanges, size = [], random.randint(2, 5)
    for number in range(size):
        key, start = random.choice("aab"), random.random()
        seen = random.choice([Reading("unknown"), Reading("present", value(random.choice([9, *range(size)])))])
        operation, answer = random.choice(
            [
                (Write(SCOPE, key, value(number)), Done()),
                (Update(SCOPE, key, value(number)), random.choice([Done(), Refusal("not_found")])),
                (Forget(SCOPE, key), Forgotten(random.choice([None, 0, 1]))),
                (ForgetScope(SCOPE), Forgotten()),
                (Read(SCOPE, key), seen),
            ]
        )
        exchanges.append(Exchange(operation, answer, start, start + random.random(), race=1, branch=number + 1))
    return exchanges


def fits(order):
    if any(later.end < earlier.start for earlier, later in itertools.combinations(order, 2)):
        return False
    world = START
    for index, exchange in enumerate(order, 1):
        ruling = judge(SETTING, world, exchange, index)
        if ruling.violations:
            return False
        world = ruling.world
    return True


def some_order_fits_each_address(exchanges):
    on = [[each for each in exchanges if getattr(each.operation, "key", key) == key] for key in "ab"]
    return all(any(map(fits, itertools.permutations(calls))) for calls in on)


def test_the_search_agrees_with_trying_every_order():
    verdicts = []
    for seed in range(600):
        exchanges = random_race(Random(seed))
        verdicts.append(not judge_race(SETTING, START, exchanges, 1).violations)
        assert verdicts[-1] == some_order_fits_each_address(exchanges), seed
    assert 150 < sum(verdicts) < 450


def test_a_search_that_runs_out_of_budget_gives_no_verdict():
    writes = [Exchange(Write(SCOPE, "a", value(n)), Done(), 0, 1, race=1, branch=n + 1) for n in range(4)]
    assert "race.linearizable" in judge_race(SETTING, START, writes, 1).exercised
    ruling = judge_race(SETTING, START, writes, 1, budget=3)
    assert ruling.final and not ruling.violations and ruling.exercised == {UNJUDGED_RACES}


def test_calls_that_did_not_overlap_test_no_race():
    writes = [Exchange(Write(SCOPE, "a", value(n)), Done(), n, n + 0.5, race=1, branch=n + 1) for n in range(2)]
    assert "race.linearizable" not in judge_race(SETTING, START, writes, 1).exercised
