"""A store that is not disposable is changed only with consent, and even then only under the suite's own names."""

import re
import subprocess
import sys

import pytest
from msgspec.structs import replace
from support import memconform, run_check

from memconform.faulty import FAULTS
from memconform.in_memory.extended import EVERYTHING, ExtendedStore

STORE = """
from pathlib import Path
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore
from msgspec.structs import replace

class Shared(MemoryStore):
    declaration = replace(PLAIN, disposable=False, concurrent=True)

    def changing(self, name):
        Path("changed").touch()
        return super().changing(name)
"""
TOML = """
format = 1
[declaration]
name = "shared"
[server]
command = "touch FOLDER/changed FOLDER/{{ port }}"
[http]
url = "http://127.0.0.1:{{ port }}"
[write]
request = "PUT /{{ tenant }}/{{ key }}"
json = { text = "{{ value }}" }
[read]
request = "GET /{{ tenant }}/{{ key }}"
answer = { value = "$.text" }
[forget]
request = "DELETE /{{ tenant }}/{{ key }}"
"""
TRACE = '{"format": 2, "steps": [{"op": "write", "scope": ["{run}acme"], "key": "{run}a", "value": 1}]}'
SHORT = "--max-calls", 100
COMMANDS = {
    "check": ("check", "store:Shared", *SHORT),
    "workers": ("check", "store:Shared", "-n", 2, *SHORT),
    "shard": ("check", "store:Shared", "--shard", "1/2", *SHORT),
    "baseline": ("baseline", "store:Shared", "--quiet-rounds", 1, *SHORT),
    "replay": ("replay", "trace.json", "store:Shared"),
    "certify": ("certify", "store:Shared", "--profile", "core", "--key", "private-key.pem"),
    "a file that starts its server": ("check", "shared.toml"),
    "the same behind a ledger": ("check", "ledger+shared.toml"),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "store.py").write_text(STORE)
    (tmp_path / "trace.json").write_text(TRACE)
    (tmp_path / "shared.toml").write_text(TOML.replace("FOLDER", str(tmp_path)))
    return tmp_path


@pytest.mark.parametrize(
    "name", [name if name == "check" else pytest.param(name, marks=pytest.mark.slow) for name in COMMANDS]
)
def test_no_command_changes_it_without_consent(folder, name):
    if name == "certify":
        memconform("keygen", cwd=folder)
    result = memconform(*COMMANDS[name], cwd=folder)
    assert result.returncode == 2 and not (folder / "changed").exists()
    for part in ("can delete more", "declare it `disposable`", "--destructive"):
        assert part in result.stderr
    if name in ("check", "workers", "baseline", "replay"):
        assert memconform(*COMMANDS[name], "--destructive", cwd=folder).returncode in (0, 3)
        assert (folder / "changed").exists()


TESTS = {
    "plugin": "from memconform.plugin import store_tests\ntest_it = store_tests('store:Shared', max_calls=99, CONSENT)",
    "machine": (
        "from hypothesis import settings\nfrom memconform.stateful import machine_for\n"
        "class Machine(machine_for('store:Shared', CONSENT)): pass\n"
        "TestIt = Machine.TestCase\nTestIt.settings = settings(max_examples=10)"
    ),
    "hypothesis": (
        "from hypothesis import settings, stateful\nfrom memconform.stateful import machine_for\n"
        "def test_it(): stateful.run_state_machine_as_test("
        "machine_for('store:Shared', CONSENT), settings=settings(max_examples=3, deadline=None))"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TESTS)
def test_no_test_changes_it_without_consent(folder, name):
    for consent in ("", "destructive=True"):
        (folder / "test_it.py").write_text(TESTS[name].replace("CONSENT", consent))
        result = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, capture_output=True, text=True)
        assert (folder / "changed").exists() == bool(consent), result.stdout
        assert consent or result.returncode == 1 and "not declared `disposable`" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("tenants", [(), ("first", "second")])
def test_every_name_bears_the_prefix_and_no_change_has_a_wildcard_or_is_empty(tenants):
    seen, empty = [], []

    class Watched(ExtendedStore):
        def own_marks(self, write):
            seen.extend(filter(None, (*write.scope, write.key, write.source, *write.taints)))
            return super().own_marks(write)

        def at_address(self, tenant, scope, key):
            seen.extend((*scope, key))
            return super().at_address(tenant, scope, key)

        def in_scope(self, tenant, scope):
            seen.extend(scope)
            return super().in_scope(tenant, scope)

        def at_keys(self, tenant, scope, keys):
            empty.append(not keys)
            return super().at_keys(tenant, scope, keys)

    report = run_check(Watched(replace(EVERYTHING, disposable=False)), seed=1, max_calls=3_000, tenants=tenants)
    names = set(seen) - set(tenants)
    pieces = {piece for name in names for piece in re.split(r"[/:,\s]+", name) if piece.strip(".")}
    assert len(names) > 300 and [each for each in pieces if not re.search(r"m[a-z0-9]{8}-", each)] == []
    assert [name for name in names if re.search(r"[*%?|'\";\[]", name)] == [] and empty and not any(empty)
    assert report.verdict == "pass" and any("an empty batch, a wildcard" in note for note in report.notes)


COMMON = ("acme", "zeta", "alpha", "beta", "gamma", "home", "default", "a", "b", "x", "ab", "c1", "note", "note-01")


def has_a_faulty_delete(fault):
    by_name = {"forget.exact", "scope.no-interference", "scope.no-leak", "scope.tenant-blind", "forget.counts"}
    declared = fault.declaration
    return by_name & set(fault.clauses) and declared.scope_depth and not (declared.model or declared.settle)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if has_a_faulty_delete(fault)])
def test_strangers_under_common_names_are_unharmed_by_a_faulty_store(name):
    store = FAULTS[name]()
    store.declaration = declared = replace(store.declaration, disposable=False)
    depths = range(declared.scope_min_depth, declared.scope_depth + 1)
    scopes = {(each, *[below] * (depth - 1)) for each in COMMON[:3] for below in COMMON for depth in depths}
    way = {"way": declared.ways["write"][0]} if "write" in declared.ways else {}
    for place, scope in enumerate(sorted(scopes)):
        for key in COMMON[place % 3 :: 3]:
            store.write(scope, key, f"Needs insulin, {place} {key}", **way)

    def theirs():
        return {
            each.value
            for tenant in store.tenants.values()
            for each in tenant.records.values()
            if "insulin" in each.value
        }

    before = theirs()
    report = run_check(store, seed=1, max_calls=1_500)
    assert before and theirs() == before and "insulin" not in repr(report)
