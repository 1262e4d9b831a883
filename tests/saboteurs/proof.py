"""Gives each saboteur the shortest budget with which its question has held for the lawful store."""

import bisect
import itertools
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from msgspec.structs import replace

from memconform.check.search import search
from memconform.data.events import ExampleJudged, Found, Listener
from memconform.data.outcome import Outcome
from memconform.data.settings import Settings
from memconform.execute.budget import BudgetSpent
from memconform.reports.answers import answers_of
from memconform_model.judge import judge
from memconform_model.linearizability import judge_race
from memconform_model.state import World

from .shapes import Lawful, Shape, drawn
from .wrappers import saboteurs_of

LONGEST, LONGEST_WITH_OUTAGES = 1_200, 5_000


@dataclass
class Result:
    #: The lawful store's answers after the longest run, and the calls with which each question first held.
    answers: dict
    budgets: dict = field(default_factory=dict)
    findings: list = field(default_factory=list)
    runs: int = 0
    #: The question, saboteur and budget of each run that said "held" though it must not.
    gaps: list = field(default_factory=list)


class _Histories:
    def __init__(self):
        self.all = []

    def __call__(self, event):
        if isinstance(event, ExampleJudged):
            self.all.append(event.history)


class _UntilItFails:
    """A question that has failed stays so, and the rest of the run would only take time."""

    def __init__(self, question, lawful):
        self.question, self.lawful = question, lawful

    def __call__(self, event):
        if isinstance(event, Found) and _statuses(self.lawful, [event.finding]).get(self.question) == "failed":
            raise BudgetSpent


def _statuses(outcome, findings=None):
    return {each.id: each.status for each in answers_of(outcome, outcome.findings if findings is None else findings)}


def _run(store, seed, calls, listener=None):
    consent = {} if store.declaration.disposable else {"destructive": True}
    with store:
        return search(store, Settings(seed=seed, max_calls=calls, **consent), listener and Listener(listener))


def _first_held(outcome, histories, call_times):
    """For each question, after how many calls of this run it had held."""
    counts, first, epoch = Counter(), {}, time.time() - time.monotonic()
    wanted = {name for name, status in _statuses(outcome).items() if status == "held"}
    for history in histories:
        world, numbered = World(), enumerate(history.exchanges)
        for _, group in itertools.groupby(numbered, key=lambda each: each[1].race or -1 - each[0]):
            indexes, exchanges = zip(*group, strict=True)
            if exchanges[0].race:
                ruling = judge_race(history.setting, world, exchanges, indexes[0])
            else:
                ruling = judge(history.setting, world, exchanges[0], indexes[0])
            world, is_news = ruling.world, not counts.keys() >= set(ruling.exercised)
            counts.update(ruling.exercised)
            so_far = Outcome(declaration=outcome.declaration, inapplicable=outcome.inapplicable, exercised=dict(counts))
            for name, status in _statuses(so_far).items() if is_news and wanted - first.keys() else ():
                if status == "held" and name in wanted:
                    first.setdefault(name, bisect.bisect(call_times, exchanges[-1].end - epoch))
    return first


def sabotaged(seed, per_family=2, shape=None, outages=False):
    """With `outages` the store has back ends, and only that question is sabotaged."""
    random = Random(seed)
    shape, longest = shape or drawn(random), LONGEST_WITH_OUTAGES if outages else LONGEST
    if outages:
        shape = Shape(replace(shape.declaration, disposable=True), shape.files, outages=True)
    store, histories = Lawful(shape), _Histories()
    lawful = _run(store, seed, longest, histories)
    result = Result(_statuses(lawful), findings=[each.id for each in (*lawful.findings, *lawful.unconfirmed)])
    for question, calls in _first_held(lawful, histories.all, store.calls).items():
        if outages and question != "outages":
            continue
        # A search ends before its next call, so a step that is no call, such as a scan, needs one more.
        budgets = (calls + more for more in (0, 1, 3, 10, 100, 300, 1_000, longest))
        budget = next(
            (each for each in budgets if _statuses(_run(Lawful(shape), seed, each))[question] == "held"), None
        )
        if budget is None:
            continue
        result.budgets[question] = budget
        for family in saboteurs_of(question, shape):
            for kind, route, how in random.sample(family, min(per_family, len(family))):
                listener = _UntilItFails(question, replace(lawful, unconfirmed=()))
                result.runs += 1
                if _statuses(_run(kind(shape, route, how), seed, budget, listener))[question] == "held":
                    result.gaps.append((question, kind.__name__, route, how, budget))
    return result
