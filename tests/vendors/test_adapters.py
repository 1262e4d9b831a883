"""Each installed vendor's adapter, driven by hand. Vendors that are not installed are skipped."""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from memconform_adapters import Refused, SetupError
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target, open_target
from memconform_model.failures import Failure
from memconform_model.operations import Write

pytestmark = pytest.mark.vendor

ON_A_FOLDER = ["langgraph-sqlite", "mem0", "mem0-faiss", "anthropic-memory", "chroma", "qdrant", "agno", "crewai"]
EVERY = ["langgraph-memory", "langgraph-postgres", "langmem", *ON_A_FOLDER]
ANN = ("ann",)


def opened(name, **options):
    try:
        return open_target(Target(name, options))
    except SetupError as error:
        if "needs the module" in str(error):
            pytest.skip(str(error))
        raise


@pytest.mark.parametrize("name", EVERY)
def test_a_throwaway_keeps_forgets_and_leaves_nothing(name, monkeypatch):
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary).chmod(0o755)  # Under root, PostgreSQL runs as another user.
        monkeypatch.setattr(tempfile, "tempdir", temporary)
        with opened(name) as store:
            assert store.declaration.disposable
            store.write(ANN, "kept", "tea")
            store.write(ANN, "gone", "coffee")
            store.forget(ANN, "gone")
            if "restart" in store.declaration.operations:
                store.restart("ann")
                assert all(path.exists() for path in store.files()) and store.files()
            for handle in filter(None, [store, store.second_handle()]):
                assert [(item.scope, item.key, item.value) for item in handle.list(ANN).items] == [(ANN, "kept", "tea")]
                assert handle.read(ANN, "kept").value == "tea"
                assert handle.read(ANN, "gone").state == "unknown"
        assert list(Path(temporary).iterdir()) == []


@pytest.mark.parametrize("name", ON_A_FOLDER)
def test_a_users_folder_is_kept_and_not_disposable(name, tmp_path):
    with opened(name, folder=str(tmp_path)) as store:
        assert not store.declaration.disposable
        store.write(ANN, "note", "tea")
    with opened(name, folder=str(tmp_path)) as store:
        assert store.read(ANN, "note").value == "tea"


@pytest.mark.parametrize("name", ON_A_FOLDER)
def test_the_instance_that_is_killed_has_every_operation_but_a_false_clock(name):
    with opened(name) as store:
        assert {*store.killable().declaration.operations} == {*store.declaration.operations} - {"advance"}


@pytest.mark.parametrize(
    ("name", "scope", "key"),
    [
        ("langgraph-sqlite", "a.b", "note"),
        ("langgraph-postgres", "ann", "a\0b"),
        ("mem0", "a b", "note"),
        ("anthropic-memory", "ann", "x" * 1024),
    ],
    ids=lambda part: ascii(part[:20]),
)
def test_a_name_that_the_vendor_rejects_is_refused(name, scope, key):
    with opened(name) as store, pytest.raises(Refused, match="invalid"):
        store.write((scope,), key, "tea")


def test_anthropic_memory_refuses_a_long_name_also_where_its_folder_is_missing():
    with opened("anthropic-memory") as store, pytest.raises(Refused, match="invalid"):
        store.read(ANN, "x" * 1024)


def test_a_users_object_is_neither_reopened_nor_closed():
    with opened("langgraph-sqlite") as owner:
        adapter = type(owner.adapter)(owner.adapter.store)
        with PythonStore(adapter) as store:
            assert not store.declaration.disposable and not adapter.survives_kill
            assert not {"restart", "maintain"} & set(store.declaration.operations)
            store.write(ANN, "note", "tea")
        assert owner.read(ANN, "note").value == "tea"


@pytest.mark.parametrize("name", EVERY)
def test_every_way_to_write_meets_every_way_to_forget(name):
    with opened(name) as store:
        writing, forgetting = (store.declaration.ways.get(operation, [None]) for operation in ("write", "forget"))
        for written_by, forgotten_by in itertools.product(writing, forgetting):
            store.write(ANN, "note", "tea", way=written_by)
            assert store.read(ANN, "note").value == "tea"
            store.call("forget", scope=ANN, key="note", way=forgotten_by)
            assert store.list(ANN).items == ()


@pytest.mark.parametrize(("name", "route"), [("agno", "tool"), ("crewai", "forget_many")])
def test_a_route_that_takes_other_records_is_kept_from_a_users_folder(name, route, tmp_path):
    def routes(**options):
        with opened(name, **options) as store:
            return {*store.declaration.operations, *store.declaration.ways.get("forget_scope", ())}

    assert routes() - routes(folder=str(tmp_path)) == {route}


@pytest.mark.parametrize(("name", "needed"), [("mem0", "mem0ai 2.0"), ("agno", "agno 2.1.1"), ("chroma", "db 0.4.5")])
def test_a_release_that_is_too_old_is_named(name, needed, monkeypatch):
    opened(name).close()
    monkeypatch.setattr("memconform_adapters.vendors._shared.version", lambda package: "0.3.29")
    with pytest.raises(SetupError, match=f"{needed} or later, and 0.3.29 is installed"):
        opened(name)


@pytest.mark.parametrize("name", ["mem0", "mem0-faiss", "agno", "crewai", "langgraph-postgres"])
def test_a_write_whose_last_answer_was_lost_can_be_read_and_forgotten(name):
    with opened(name) as store:
        store.write(ANN, "first", "water")
        with store.backends.watching() as counted:
            store.write(ANN, "second", "water")
        failures = [Failure(backend, use, "after") for backend, use in counted.uses.items()]
        assert failures
        for number, failure in enumerate(failures):
            with store.backends.watching(failure) as watch:
                store.perform(Write(("bob",), f"note-{number}", "tea"))
            store.restart("bob")
            assert watch.outage and store.read(("bob",), f"note-{number}").value == "tea"
            store.forget(("bob",), f"note-{number}")
            assert store.list(("bob",)).items == ()


@pytest.mark.parametrize("name", ["mem0", "mem0-faiss", "agno", "crewai", "langgraph-postgres"])
def test_an_adapter_works_without_unreliable(name):
    with opened(name) as made_by_the_suite, PythonStore(type(made_by_the_suite.adapter)()) as store:
        store.write(ANN, "note", "tea")
        assert store.read(ANN, "note").value == "tea" and store.backends is None


def test_agno_merges_only_by_the_declared_way():
    with opened("agno") as store:
        for key in ("first", "second"):
            store.write(ANN, key, "tea")
        store.call("maintain", tenant="ann")
        assert len(store.list(ANN).items) == 2
        store.call("maintain", tenant="ann", way="optimize_memories")
        assert [item.value for item in store.list(ANN).items] == ["A summary"]


def test_mem0_gives_its_history_as_a_log():
    with opened("mem0") as store:
        store.write(ANN, "note", "tea")
        store.update(ANN, "note", "coffee")
        store.forget(ANN, "note")
        entries = store.call("log", scope=ANN, key="note").entries
    assert [(each.event, each.value) for each in entries] == [("write", "tea"), ("update", "coffee"), ("forget", None)]


def test_an_object_given_as_text_is_explained():
    with pytest.raises(SetupError, match="pass it from Python"):
        opened("langgraph-memory", store="mine")


def test_mem0_tenants_have_clocks_of_their_own():
    with opened("mem0") as store:
        for tenant in ("ann", "bob"):
            store.write((tenant,), "note", "tea", ttl=86_400)
        store.advance("ann", 2 * 86_400)
        assert (len(store.list(ANN).items), len(store.list(("bob",)).items)) == (0, 1)


def test_mem0_inference_splits_a_value_and_a_forget_takes_every_part():
    with opened("mem0", infer="true") as store:
        store.write(ANN, "note", "Tea")
        assert {item.value for item in store.list(ANN).items} == {"User said: tea", "Noted. TEA"}
        store.forget(ANN, "note")
        assert store.list(ANN).items == ()


def test_the_langgraph_sqlite_example_in_the_docs_runs(tmp_path):
    pytest.importorskip("langgraph.store.sqlite")
    page = (Path(__file__).parents[2] / "docs" / "vendors.md").read_text()
    (tmp_path / "my_store.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    command = [Path(sys.executable).with_name("memconform"), "check", "my_store:adapter", "--max-calls", "100"]
    subprocess.run([*command, "--destructive", "--out", "out"], cwd=tmp_path, capture_output=True)
    assert json.loads((tmp_path / "out" / "report.json").read_text())["calls"] >= 50


def test_a_langmem_forget_takes_each_id_that_the_key_has_had():
    with opened("langmem") as store:
        store.update(ANN, "note", "tea")
        store.write(ANN, "note", "coffee")
        assert len(store.list(ANN).items) == 2
        store.forget(ANN, "note")
        assert store.list(ANN).items == ()
