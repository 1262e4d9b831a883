"""Whole runs on stores whose back ends fail."""

import contextlib
import json
import math
import re
import shlex
from datetime import UTC, datetime

import pytest
from lawful_outages import INDEXED, LAYERED, REMOTE, StaysCut, Wire, with_declaration
from msgspec.structs import replace
from support import ROOT, memconform, read_report

from memconform.check.checking import run_on
from memconform.check.search import search
from memconform.data.settings import Settings
from memconform.execute.disturbances import outage
from memconform.faulty import FAULTS
from memconform.faulty.application import CHAT, Application
from memconform.in_memory.declarations import minus
from memconform.in_memory.layered import LayeredStore
from memconform.reports.verdict import make_report
from memconform_adapters import Declaration, Item, Ttl, ViewRules
from memconform_adapters.targets import Target, open_factory

OWN_FAULTS = [name for name, fault in FAULTS.items() if fault.clauses == ("backend.survives",)]


def check(factory, seed=1, **settings):
    settings = Settings(seed=seed, **settings)
    return make_report(
        run_on(open_factory(factory, Target("store")), lambda store: search(store, settings)), target="store", seed=seed
    )


def answer(report):
    return next(each for each in report.coverage if each.id == "outages")


def test_a_finding_shows_the_use_that_failed_the_answer_and_what_was_left():
    [finding] = check(FAULTS["update-deletes-first"], max_calls=2_000, fail_fast=True).findings
    assert [(row.step, row.operation) for row in finding.timeline] == [
        *((1, "write"), (2, "update"), (2, "outage"), (3, "retry"), (4, "read"))
    ]
    assert finding.timeline[2].detail == '"Rows", use 2 "put": fails'
    assert finding.timeline[2].note.startswith("the call failed") and finding.id == "backend.survives-update-read"


@pytest.mark.slow
def test_a_fault_that_needs_no_failure_keeps_its_own_clause():
    class KeepsTheEntry(LayeredStore):
        declaration = INDEXED

        def remove_from_index(self, tenant, slot):
            self.index.query(tenant)

    report = check(KeepsTheEntry, max_calls=700)
    assert {each.clause for each in report.findings} == {"forget.holds"}
    assert not any(step.failure for each in report.findings for step in each.steps)


def test_a_store_that_is_not_disposable_is_never_failed():
    report = check(
        with_declaration(FAULTS["index-error-ignored"], replace(INDEXED, disposable=False)),
        max_calls=300,
        destructive=True,
    )
    assert (report.verdict, answer(report).status) == ("pass", "not_offered") and "disposable" in answer(report).detail


def test_a_store_that_never_reconnects_gets_no_verdict_and_is_told_why(monkeypatch):
    class NoRestart(StaysCut):
        def restart(self, tenant):
            pass

    monkeypatch.setattr(outage, "_MAX_RECOVERY_SECONDS", 0.05)
    report = check(NoRestart, max_calls=2_000)
    assert (report.verdict, report.findings) == ("inconclusive", ()) and "`restart`" in report.summary


def test_what_a_failed_write_left_must_go_with_its_scope():
    class IndexesFirst(LayeredStore):
        declaration = replace(INDEXED, overwrite=False)

        def put(self, tenant, record):
            self.index.add(tenant, slot := self.slot(record.scope, record.key), record)
            self.rows.put(tenant, slot, record)

    [finding] = check(IndexesFirst, max_calls=2_000, fail_fast=True).findings
    assert [(step.op, bool(step.failure)) for step in finding.steps] == [
        ("write", True),
        ("forget_scope", False),
        ("search", False),
    ]


class Chat(Application):
    def __init__(self, unreliable):
        super().__init__(replace(CHAT, overwrite=False))
        self.wire = unreliable(Wire())

    def forget_scope(self, scope):
        self.wire.send(lambda: Application.forget_scope(self, scope))


@pytest.mark.slow
def test_an_application_with_no_look_is_judged_by_its_storage():
    class Careless(Chat):
        def forget_scope(self, scope):
            with contextlib.suppress(OSError):
                super().forget_scope(scope)

    report = check(Chat, max_calls=250)
    assert (report.verdict, answer(report).status) == ("pass", "held")
    report = check(Careless, max_calls=250, fail_fast=True)
    assert [each.clause for each in report.findings] == ["backend.survives"]
    assert "stays" in {each.erased_text for each in report.places}


@pytest.mark.slow
def test_a_change_that_can_never_be_sent_again_is_a_finding():
    class Unique(LayeredStore):
        declaration = minus(INDEXED, "forget_scope")

        def bury(self, tenant, record):
            begun, slot = tenant.cache("forgets"), self.slot(record.scope, record.key)
            if slot in begun:
                raise ValueError("duplicate key in pending_deletes")
            begun[slot] = True
            grave = super().bury(tenant, record)
            del begun[slot]
            return grave

    [finding] = check(Unique, max_calls=2_000, fail_fast=True).findings
    assert (finding.clause, [step.op for step in finding.steps]) == ("backend.survives", ["write", "forget", "retry"])


class Rows:
    """Each record is a value and its deadline."""

    declaration = Declaration(contract=2, disposable=True)

    def __init__(self, unreliable):
        self.rows, self.now = unreliable({}, "rows"), 0

    def write(self, scope, key, value, ttl=None):
        self.rows[scope, key] = value, self.now + ttl if ttl else math.inf

    def read(self, scope, key):
        value, deadline = self.rows.get((scope, key), (None, 0))
        return value if self.now < deadline else None

    def forget(self, scope, key):
        self.rows.pop((scope, key), None)


class StopsAtAFailedPage(Rows):
    def page(self, scope, start):
        return [Item(*at, row[0]) for at, row in self.rows.copy().items() if at[0] == scope][start : start + 10]

    def list(self, scope):
        items = page = self.page(scope, 0)
        with contextlib.suppress(ConnectionError):
            while len(page) == 10:
                items = items + (page := self.page(scope, len(items)))
        return items


class PutsTheDeadlineBackLater(Rows):
    declaration = replace(Rows.declaration, ttl=Ttl(min=1, slack=1))

    def advance(self, tenant, seconds):
        self.now += seconds
        return datetime.fromtimestamp(self.now, UTC)

    def update(self, scope, key, value):
        if self.now < (deadline := self.rows.get((scope, key), (None, 0))[1]):
            self.write(scope, key, value)
            self.rows[scope, key] = value, deadline


class EmptiesItsQueueFirst(Rows):
    declaration = replace(Rows.declaration, views={"profile": ViewRules(settle="maintain")})

    def __init__(self, unreliable):
        super().__init__(unreliable)
        self.profile, self.queue = unreliable({}, "profile"), set()

    def forget(self, scope, key):
        self.queue.add((scope, key))
        super().forget(scope, key)

    def view(self, name, scope, query):
        return " ".join(text for at, text in self.profile.copy().items() if at[0] == scope)

    def maintain(self, tenant):
        queue, self.queue = self.queue, set()
        for at in queue:
            self.profile.pop(at, None)
        self.profile.update({at: row[0] for at, row in self.rows.copy().items()})


@pytest.mark.parametrize(
    ("store", "steps"),
    [
        (StopsAtAFailedPage, "write list"),
        (PutsTheDeadlineBackLater, "write update retry advance read"),
        (EmptiesItsQueueFirst, "write maintain forget maintain maintain view"),
    ],
)
def test_the_plan_fails_calls_on_many_records_on_a_deadline_and_on_what_was_maintained(store, steps):
    [finding] = check(store, max_calls=2_000, fail_fast=True).findings
    assert finding.calls_to_find < 400  # Before the first walk.
    assert (finding.clause, [step.op for step in finding.steps]) == ("backend.survives", steps.split())


@pytest.mark.slow
@pytest.mark.parametrize("name", OWN_FAULTS)
def test_with_no_failure_each_faulty_store_is_right(name):
    report = check(lambda: FAULTS[name](), max_calls=400)
    assert (report.verdict, report.findings, answer(report).status) == ("pass", (), "not_offered")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*LAYERED, "remote-everything", "remote-log-trimmed-every-way"])
def test_a_lawful_store_passes(name):
    report = check((LAYERED | REMOTE)[name], max_calls=1_500)
    assert (report.verdict, report.findings, report.unconfirmed) == ("pass", (), ()), report.summary


@pytest.mark.slow
def test_the_store_of_the_manual_fails_replays_and_passes_once_mended(tmp_path):
    page = (ROOT / "docs" / "outages.md").read_text()
    (source,), (command,) = (re.findall(rf"```{each}\n(.*?)```", page, re.DOTALL) for each in ("python", "sh"))
    (tmp_path / "notes.py").write_text(source)
    result = memconform(*shlex.split(command)[1:], cwd=tmp_path)
    assert result.returncode == 1 and re.search(r"```\n(FAIL .*)", page)[1] in result.stdout, result.stdout
    [trace] = (tmp_path / "memconform-out" / "findings").iterdir()
    assert json.loads(trace.read_text())["attempts"] == 1
    assert memconform("replay", trace, "notes:Notes", cwd=tmp_path).returncode == 1
    assert memconform("replay", trace, "dict", cwd=tmp_path).returncode == 3
    (misspelt := tmp_path / "misspelt.json").write_text(trace.read_text().replace("dict 2", "dct 2"))
    result = memconform("replay", misspelt, "notes:Notes", cwd=tmp_path)
    assert result.returncode == 3 and "nothing was failed" in result.stdout + result.stderr

    (tmp_path / "notes.py").write_text(source.replace("is not None:", "is not None or True:"))
    assert memconform("replay", trace, "notes:Notes", cwd=tmp_path).returncode == 0
    assert memconform(*shlex.split(command)[1:], cwd=tmp_path).returncode == 0
    assert read_report(tmp_path / "memconform-out")["coverage"][-1]["status"] == "held"
