"""Neither a secret nor somebody's record reaches any output, and what the suite leaves behind is counted."""

import base64
import hashlib
import json
import subprocess
import sys
from urllib.parse import quote

import pytest
from msgspec.structs import replace
from support import memconform, run_check

from memconform.check.search import search
from memconform.data.events import Listener
from memconform.data.settings import Settings
from memconform.in_memory.declarations import FULL, PLAIN, minus
from memconform.in_memory.store import MemoryStore
from memconform.reports.folder import write_reports
from memconform.reports.verdict import make_report
from memconform_adapters import Forgotten, Item, LogEntry, LogPage, Page, Reading, Receipt, Refused
from memconform_adapters.drivers.python import PythonStore

TEXT, OWNER, KEY = "Takes 20 mg of something daily", "customer-7", "blood-pressure"
SOMEONES = replace(minus(FULL, "advance"), disposable=False, ttl=None)
THEIRS = {"scope_id": [OWNER], "key": KEY, "text": TEXT}
SLIPS = {
    "list": lambda page: Page((*page.items, Item((OWNER,), KEY, TEXT))),
    "search": lambda page: Page(tuple(replace(item, value=f"{item.value} {TEXT}") for item in page.items)),
    "read": lambda reading: reading if reading.state == "present" else Reading("present", TEXT),
    "log": lambda page: LogPage((*page.entries, LogEntry(10**6, "write", [OWNER], KEY, justification=TEXT))),
    "forget": lambda answer: Forgotten(answer.count, (*answer.receipts, Receipt(THEIRS))),
    "history": lambda values: [THEIRS],
}


def everything_shown(store, folder):
    events = []
    with PythonStore(store) as opened:
        outcome = search(
            opened,
            Settings(max_calls=150, fail_fast=True, destructive=True),
            Listener(events.append, wants_traffic=True),
        )
    write_reports(report := make_report(outcome, target="store", seed=0), folder)
    return report, " ".join(
        [*(getattr(each, "text", repr(each)) for each in events), *(path.read_text() for path in folder.rglob("*.*"))]
    )


@pytest.mark.parametrize("operation", SLIPS)
def test_a_strangers_record_is_in_no_output(operation, tmp_path):
    def slipping(self, *arguments, **fields):
        return SLIPS[operation](getattr(MemoryStore, operation)(self, *arguments, **fields))

    report, shown = everything_shown(type("Slips", (MemoryStore,), {operation: slipping})(SOMEONES), tmp_path)
    assert report.exit_status in (1, 2)
    assert not [private for private in (TEXT[:8], OWNER, KEY) if private in shown]
    if operation in ("list", "read"):
        assert [finding.clause for finding in report.findings] == ["scope.no-leak"]
        assert f"{len(TEXT)} characters, sha256 {hashlib.sha256(TEXT.encode()).hexdigest()[:12]}" in shown


def test_a_refusal_keeps_its_code_and_loses_its_text(tmp_path):
    class Quotes(MemoryStore):
        def update(self, scope, key, value):
            raise Refused("invalid", json.dumps({"message": "unique constraint failed", "row": TEXT}))

    _, shown = everything_shown(Quotes(SOMEONES), tmp_path)
    assert 'the refusal "invalid" ("[withheld: ' in shown and "unique constraint" not in shown and TEXT[:8] not in shown


def test_the_suites_own_text_is_shown_when_it_is_damaged():
    class Mangles(MemoryStore):
        def write(self, scope, key, value):
            super().write(scope, key, value.upper()[:-2])

    [finding] = run_check(Mangles(PLAIN), max_calls=50, fail_fast=True).findings
    assert "DOOR CODE" in finding.seen and "withheld" not in finding.seen


@pytest.mark.parametrize("works", [True, False])
def test_records_that_clean_up_could_not_remove_are_counted(works):
    class Keeps(MemoryStore):
        def bury(self, tenant, record):
            return super().bury(tenant, record) if works else self.new_grave(tenant, record)

    store = Keeps(replace(PLAIN, disposable=False))
    report = run_check(store, max_calls=200)
    left = {name: len(tenant.records) for name, tenant in store.tenants.items() if tenant.records}
    assert report.leftovers == left and bool(left) != works
    assert works or f"could not remove: {sum(left.values())}, in the tenants" in report.notes[0]


SECRET = 'hunter2/"correct horse"+battery'
FORMS = [SECRET, quote(SECRET, safe=""), json.dumps(SECRET), base64.b64encode(f"ann:{SECRET}".encode()).decode()]
STORE = f"""
from memconform_adapters import Refused
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore

class Talkative(MemoryStore):
    def __init__(self, **options):
        super().__init__(PLAIN)
        self.secrets = [options["code"]] if "code" in options else []

    def forget(self, scope, key):
        raise Refused("denied", " ".join({FORMS!r}) + " " + {SECRET[:14]!r})
"""


@pytest.mark.parametrize(
    "option", ["auth", *(pytest.param(each, marks=pytest.mark.slow) for each in ("credential", "pass", "code"))]
)
def test_a_secret_option_is_in_no_output(option, tmp_path):
    (tmp_path / "talkative.py").write_text(STORE)
    target = "talkative:Talkative", "-o", f"{option}={SECRET}", "-v"
    checked = memconform("check", *target, "--max-calls", 60, "--shards", 2, "--out", "out", cwd=tmp_path)
    replayed = memconform("replay", next((tmp_path / "out" / "findings").iterdir()), *target, cwd=tmp_path)
    assert (checked.returncode, replayed.returncode) == (1, 1)
    files = [path.read_text() for path in (tmp_path / "out").rglob("*.*")]
    shown = " ".join([checked.stdout, checked.stderr, replayed.stdout, replayed.stderr, *files])
    assert "[secret]" in shown and "hunter2" not in shown and FORMS[-1][8:20] not in shown


QUOTING = f"""
from msgspec.structs import replace
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore

class Quotes(MemoryStore):
    def __init__(self):
        super().__init__(replace(PLAIN, disposable=False))

    def write(self, scope, key, value):
        if not key.isascii() or len(key) > 60:
            raise LookupError("Failing row contains ({TEXT})")
        super().write(scope, key, value)

    def close(self):
        raise OSError("could not flush ({TEXT})")
"""


@pytest.mark.parametrize("more", [(), ("-v",), pytest.param(("-v", "--shards", 2), marks=pytest.mark.slow)])
def test_the_text_of_an_error_is_in_no_file_and_on_the_terminal_only_if_asked_for(more, tmp_path):
    (tmp_path / "quotes.py").write_text(QUOTING)
    result = memconform(
        "check", "quotes:Quotes", "--seed", 1, "--max-calls", 1500, "--out", "out", "--destructive", *more, cwd=tmp_path
    )
    files = " ".join(path.read_text() for path in (tmp_path / "out").rglob("*.*"))
    assert result.returncode == 1 and "LookupError: [withheld: " in files and "OSError: [withheld: " in files
    assert TEXT[:8] not in files + result.stdout
    assert [f"{said} ({TEXT})" in result.stderr for said in ("contains", "flush")] == [bool(more)] * 2


@pytest.mark.slow
def test_nor_is_it_in_the_plugins_output(tmp_path):
    (tmp_path / "quotes.py").write_text(QUOTING)
    suite = 'test_memory = store_tests("quotes:Quotes", max_calls=1500, seed=1, out="out", destructive=True)'
    (tmp_path / "test_it.py").write_text(f"from memconform.plugin import store_tests\n{suite}")
    command = [sys.executable, "-m", "pytest", "-rA", "--showlocals", "--junitxml=out/results.xml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    files = " ".join(path.read_text() for path in (tmp_path / "out").rglob("*.*"))
    assert result.returncode == 1 and "LookupError: [withheld: " in result.stdout
    assert TEXT[:8] not in files + result.stdout + result.stderr
