"""A fault that needs earlier use of the store replays as a failure in a fresh process."""

import json

import pytest
from support import memconform, read_report

STORES = """
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore

class Lawful(MemoryStore):
    declaration = PLAIN

class Sticky(Lawful):
    first = None

    def list(self, scope):
        Sticky.first = Sticky.first or scope[0]
        return super().list((Sticky.first, *scope[1:]))

class WearsOut(Lawful):
    forgets = 0

    def forget(self, scope, key):
        WearsOut.forgets += 1
        return super().forget(scope, key) if WearsOut.forgets < 30 else None
"""


@pytest.mark.slow
@pytest.mark.parametrize("store", ["stores:Sticky", "stores:WearsOut"])
def test_its_trace_and_its_baseline_entry_hold(store, tmp_path):
    (tmp_path / "stores.py").write_text(STORES)
    run = "--seed", 1, "--max-calls", 1_000
    assert memconform("check", store, *run, "--fail-fast", "--out", "out", cwd=tmp_path).returncode == 1
    [finding] = read_report(tmp_path / "out")["findings"]
    assert memconform("replay", f"out/{finding['trace']}", store, cwd=tmp_path).returncode == 1
    assert memconform("replay", f"out/{finding['trace']}", "stores:Lawful", cwd=tmp_path).returncode == 0

    memconform("baseline", "--from", "out", cwd=tmp_path)
    memconform("check", store, *run, "--baseline", "memconform-baseline.json", "--out", "gate", cwd=tmp_path)
    assert read_report(tmp_path / "gate")["stale"] == []
    assert json.loads((tmp_path / "memconform-baseline.json").read_text())["entries"][0]["id"] == finding["id"]
