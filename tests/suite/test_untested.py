"""What was not seen to work gets no verdict, and the report says why and what to do."""

import itertools
import json
import random
import time
from functools import partial

import pytest
from msgspec.structs import replace
from support import memconform, run_check

from memconform.data.outcome import Outcome
from memconform.in_memory.declarations import BARE, PLAIN, plus
from memconform.in_memory.store import MemoryStore
from memconform.reports.verdict import make_report
from memconform_adapters import Item, Page
from memconform_model import linearizability
from memconform_model.clauses import CLAUSES
from memconform_model.tallies import ASKED, UNANSWERED


def test_a_search_that_never_shows_a_value_earns_nothing():
    class FindsNothing(MemoryStore):
        def matching(self, records, query):
            return []

    report = run_check(FindsNothing(PLAIN), max_calls=300)
    assert (report.exit_status, report.profiles[0].status) == (3, "incomplete")
    assert "`search` never showed a value" in report.summary and "maps `search`" in report.advice


@pytest.mark.parametrize(("every", "status"), [(3, 3), (60, 0)])
def test_too_many_calls_without_an_answer(every, status):
    class Lossy(MemoryStore):
        dice = random.Random(1)

        def read(self, scope, key):
            if len(self.tenants) > 2 and self.dice.randrange(every) == 0:
                raise ConnectionResetError
            return super().read(scope, key)

    report = run_check(Lossy(BARE), max_calls=800)
    assert (report.exit_status, "% of the calls got no answer" in report.summary) == (status, bool(status))


@pytest.mark.parametrize(("lost", "verdict"), [(10, "pass"), (11, "inconclusive")])
def test_a_tenth_is_the_limit(lost, verdict):
    outcome = Outcome(exercised=dict.fromkeys(CLAUSES, 1) | {ASKED: 100, UNANSWERED: lost})
    assert make_report(outcome, target="", seed=0).verdict == verdict


def test_races_too_large_to_judge_are_counted(monkeypatch):
    monkeypatch.setattr("memconform.execute.session.judge_race", partial(linearizability.judge_race, budget=0))
    report = run_check(MemoryStore(replace(BARE, concurrent=True)), max_calls=300)
    assert report.exit_status == 3 and "race.linearizable" in report.summary
    assert report.unjudged_races > 0 and f"count for nothing: {report.unjudged_races}." in report.notes[0]


def test_an_empty_trace(tmp_path):
    (tmp_path / "trace.json").write_text(json.dumps({"format": 1, "steps": []}))
    result = memconform("replay", "trace.json", cwd=tmp_path)
    assert result.returncode == 3 and "no steps" in result.stderr and "What to do:" in result.stderr


@pytest.mark.parametrize(("skipped", "verdict"), [(0, "pass"), (1, "fail")])
def test_other_peoples_changes_between_pages_are_no_lost_record(skipped, verdict):
    class Busy(MemoryStore):
        """Pages by offset. Someone else's record is first in the list, and goes between the pages."""

        numbers = itertools.count()

        def list(self, scope, cursor=None):
            own, start = super().list(scope).items, cursor or 0
            rows = own if cursor else (Item(scope, f"theirs-{next(self.numbers)}", "Not the suite's"), *own)
            return Page(rows[start : start + 5], start + 5 + skipped if start + 5 < len(rows) else None)

    report = run_check(Busy(replace(plus(BARE, "list"), disposable=False)), max_calls=600, tenants=("a", "b"))
    assert report.verdict == verdict, report.summary


def test_a_race_whose_calls_did_not_overlap_is_soon_sent_again(monkeypatch):
    races, overlap = {}, linearizability._overlap

    def never_in_the_first(first, second):
        return races.setdefault(first.operation.tenant, len(races)) > 0 and overlap(first, second)

    class Slow(MemoryStore):
        def forget(self, scope, key):
            time.sleep(0.005)
            return super().forget(scope, key)

    monkeypatch.setattr(linearizability, "_overlap", never_in_the_first)
    report = run_check(Slow(replace(PLAIN, concurrent=True)), max_calls=150)
    assert len(races) > 1 and report.verdict == "pass", report.summary
