"""The adapters of stores that a model writes, or that have no keys. Vendors that are not installed are skipped."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from memconform_adapters import Refused, SetupError
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target, find_factory, open_target, stand_in_of
from memconform_model.tokens import sentence, tokens_in

pytestmark = pytest.mark.vendor

ANN = ("ann",)
ANNS_CHAT = ("ann", "chat")
FIRST, SECOND = (sentence("abcdefghi", number, about_subject=True) for number in (0, 3))
BOTH = set(tokens_in(FIRST + SECOND))
needs_cognee = pytest.mark.skipif(not find_spec("cognee"), reason="needs cognee")


def factory(name):
    try:
        return find_factory(name)
    except SetupError as error:
        pytest.skip(str(error))


def opened(name, **options):
    factory(name)
    store = open_target(Target(name, options))
    stand_in_of(store)
    return store


def written(store, scope):
    store.write(scope, "first", FIRST)
    store.write(scope, "second", SECOND)
    return store


def shown(store, view, scope):
    store.call("view", name=view, scope=scope, query="garden")
    return set(tokens_in(str(store.last_view)))


def listed(store, scope):
    return {item.key: item.value for item in store.list(scope).items}


def test_mem0_made_by_a_program_plays_its_own_model_and_calls_no_other(monkeypatch):
    for name, value in {"OPENROUTER_API_KEY": "key", "http_proxy": "http://127.0.0.1:0", "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
    adapter = factory("mem0")(infer=True)
    with PythonStore(adapter) as store:
        assert str(adapter.memory.llm.client.base_url).startswith(adapter.stand_in.url)
        store.write(ANN, "note", "Tea")
        assert {item.value for item in store.list(ANN).items} == {"User said: tea", "Noted. TEA"}
        assert store.declaration.model and adapter.stand_in.answered


@pytest.mark.parametrize("restarts", [False, True])
def test_mem0_shows_its_entities_and_looking_repairs_nothing(restarts):
    with opened("mem0", infer="true") as store:
        written(store, ANN)
        if restarts:
            store.restart("ann")
        assert (shown(store, "entities", ANN), shown(store, "entities", ("bob",))) == (BOTH, set())
        store.forget(ANN, "first")
        assert shown(store, "entities", ANN) == (BOTH if restarts else set(tokens_in(SECOND)))


@pytest.mark.parametrize("name", ["langgraph-checkpointer-sqlite", "langgraph-checkpointer-postgres"])
def test_a_checkpointer_keeps_a_thread_until_either_saver_deletes_it(name):
    with opened(name) as store:
        for writing, forgetting in [("sync", "async"), ("async", "sync")]:
            store.write(ANN, "first", FIRST, way=writing)
            store.restart("ann")
            store.write(ANN, "second", SECOND, way=writing)
            assert listed(store, ANN) == {"first": FIRST, "second": SECOND} and listed(store, ("bob",)) == {}
            assert shown(store, "checkpoints", ANN) == BOTH
            store.call("forget_scope", scope=ANN, way=forgetting)
            assert listed(store, ANN) == {} and shown(store, "checkpoints", ANN) == set()
        assert store.declaration.disposable and store.files()


def test_langgraph_checkpointer_sqlite_takes_any_saver_of_a_users():
    kind = factory("langgraph-checkpointer-sqlite")
    from langgraph.checkpoint.memory import InMemorySaver

    with PythonStore(kind(saver := InMemorySaver())) as store:
        assert not (store.declaration.disposable or store.files() or "restart" in store.declaration.operations)
        written(store, ANN)
    assert FIRST in str(saver.get({"configurable": {"thread_id": "ann"}})["channel_values"])


def test_graphiti_shows_values_in_each_view_and_after_a_restart():
    with opened("graphiti") as store:
        written(store, ANN).call("maintain", tenant="ann", way="build_communities")
        store.restart("ann")
        assert listed(store, ANN) == {"first": FIRST, "second": SECOND}
        assert {item.key for item in store.search(ANN, FIRST).items} >= {"first"}
        assert [shown(store, view, ANN) for view in store.declaration.views] == [BOTH] * 3
        store.forget(ANN, "first")
        assert shown(store, "entities", ANN) == shown(store, "facts", ANN) == set(tokens_in(SECOND))


def test_graphiti_of_a_user_is_not_disposable_and_not_reopened():
    with opened("graphiti") as owner, PythonStore(factory("graphiti")(owner.adapter.graphiti)) as store:
        assert not (
            store.declaration.disposable or store.declaration.model or "restart" in store.declaration.operations
        )
        assert listed(written(store, ANN), ANN) == listed(owner, ANN) != {}


def test_llama_index_puts_a_flushed_message_in_both_blocks():
    with opened("llama-index") as store:
        assert listed(written(store, ANNS_CHAT), ANNS_CHAT) == {"first": FIRST, "second": SECOND}
        assert shown(store, "context", ANNS_CHAT) == BOTH
        assert f"<fact>{FIRST}</fact>" in store.last_view[0] and f"<message role='user'>{FIRST}" in store.last_view[0]


def test_llama_index_keeps_its_facts_when_it_condenses_them():
    with opened("llama-index") as store:
        values = [sentence("abcdefghi", number) for number in range(53)]
        for number, value in enumerate(values):
            store.write(ANNS_CHAT, f"note-{number}", value)
        assert shown(store, "context", ANNS_CHAT) == set(tokens_in(" ".join(values)))


@pytest.mark.parametrize("sqlite", ["false", "true"])
def test_adk_sessions(sqlite):
    with opened("adk-sessions", sqlite=sqlite) as store:
        written(store, ANNS_CHAT).update(ANNS_CHAT, "first", "changed")
        assert store.history(ANNS_CHAT, "first") == (FIRST, "changed")
        store.forget(ANNS_CHAT, "second")
        with PythonStore(factory("adk-sessions")(store.adapter.service)) as users:
            assert listed(users, ANNS_CHAT) == {"first": "changed"}
            assert store.declaration.disposable and not users.declaration.disposable


@pytest.mark.parametrize(("sqlite", "forgets"), [("false", True), ("true", False)])
def test_adk_memory_declares_a_forget_only_where_the_service_has_one(sqlite, forgets):
    with opened("adk-memory", sqlite=sqlite) as store:
        assert ("forget" in store.declaration.operations) == forgets
        for way in store.declaration.ways["write"]:
            store.write(ANNS_CHAT, way, f"tea by {way}", way=way)
        found = {item.key: item.value for item in store.search(ANNS_CHAT, "tea").items}
        assert found == {"session": "tea by session", "events": "tea by events"}


@pytest.mark.parametrize("disk", ["false", "true"])
def test_adk_artifacts(disk):
    scope = ("app", *ANNS_CHAT)
    with opened("adk-artifacts", disk=disk) as store:
        written(store, scope).write(scope, "first", "changed")
        assert store.history(scope, "first") == (FIRST, "changed")
        store.forget(scope, "second")
        assert listed(store, scope) == {"first": "changed"}


def test_adk_artifacts_on_disk_refuse_a_nul_and_name_their_folder():
    with opened("adk-artifacts", disk="true") as store:
        with pytest.raises(Refused, match="invalid"):
            store.write(("app", *ANNS_CHAT), "a\0b", FIRST)
        store.write(("app", *ANNS_CHAT), "note", FIRST)
        assert [path.read_text() for root in store.files() for path in root.rglob("0/note")] == [FIRST]


def test_openai_agents_sessions(tmp_path):
    with opened("openai-agents", advanced="true", folder=str(tmp_path)) as store:
        assert shown(written(store, ANN), "turns", ANN) == shown(store, "found turns", ANN) == BOTH
    session = sys.modules["agents"].SQLiteSession("ann", tmp_path / "sessions.db")
    with PythonStore(factory("openai-agents")(lambda _: session)) as store:
        assert listed(store, ANN) == {"first": FIRST, "second": SECOND}
        store.forget_scope(ANN)
        assert listed(store, ANN) == {}
    session.close()


@needs_cognee
def test_cognee_is_not_opened_beside_a_users_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("DB_NAME=mine\n")
    with pytest.raises(SetupError, match=r"from \./\.env"):
        opened("cognee")


@needs_cognee
def test_cognee_shows_values_in_each_view_and_uses_no_folder_of_the_users(tmp_path):
    script = f"""
from memconform_adapters.vendors.cognee import Cognee
adapter = Cognee()
adapter.write({ANN}, "first", {FIRST!r})
print(*(repr(adapter.view(name, {ANN}, "garden")) for name in adapter.declaration.views), sep="\\n")
adapter.close()"""
    users = dict.fromkeys(("HOME", "DATA_ROOT_DIRECTORY", "GRAPH_FILE_PATH", "VECTOR_DB_URL"), str(tmp_path))
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | users, text=True)
    assert [set(tokens_in(line)) for line in output.splitlines()] == [set(tokens_in(FIRST))] * 4
    assert list(tmp_path.iterdir()) == []


def test_the_llama_index_example_in_the_docs_runs(tmp_path):
    factory("llama-index")
    page = (Path(__file__).parents[2] / "docs" / "vendors.md").read_text()
    (tmp_path / "my_memory.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1])
    command = [sys.executable, "-m", "memconform", "check", "my_memory:adapter", "--max-calls", "150", "--seed", "1"]
    subprocess.run([*command, "--destructive", "--out", "out"], cwd=tmp_path, capture_output=True)
    findings = json.loads((tmp_path / "out" / "report.json").read_text())["findings"]
    assert {each["clause"] for each in findings} == {"derived.forgets", "model.forgets"}
