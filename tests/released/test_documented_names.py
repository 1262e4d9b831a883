"""Every name that the README and the user docs of release 5338229 show, or promise through `__all__`, still works."""

import ast
import importlib
import importlib.util
import re
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from memconform_adapters.targets import ENTRY_POINT_GROUP, Target, load_object, open_target, shipped_files

VENDORS = "memconform_adapters.vendors"
PLAIN = {
    "memconform_adapters": "Adapter Address AssignedIds Busy Declaration Forgotten Item Labels LogEntry LogPage "
    "LogRules NewRecord OutcomeUnknown Page Provenance Reading Receipt Receipts Refused Scope SetupError Tombstone Ttl "
    "Unreachable ViewRules",
    "memconform_adapters.guard": "AsyncGuard AsyncLedger Decision ForgetUnfinished Guard GuardError IndexDisagrees "
    "Ledger Lineage MaybeForgotten OutOfScope OverrideRefused ProvenanceConflict ProvenanceRequired RecordUnusable "
    "StoreDisagrees Tombstoned create_record resolve_absent_read safe_read_with_refetch",
    "memconform_adapters.reference": "ReferenceStore",
    "memconform_adapters.stand_in": "ModelRequest StandIn",
    "memconform.agents.nodes": "NodeCaller",
    "memconform.plugin": "caller_tests store_tests",
    "memconform.stateful": "Address StoreMachine addresses machine_for",
}
ADAPTERS = (
    "adk.AdkMemory adk.AdkSessions agno.Agno anthropic_memory.AnthropicMemory chroma.Chroma crewai.CrewAI "
    "graphiti.Graphiti langgraph.LangGraphMemory langgraph_postgres.LangGraphPostgres langgraph_sqlite.LangGraphSqlite "
    "langmem.LangMem llama_index.LlamaIndex mem0.Mem0 openai_agents.AgentSessions qdrant.Qdrant"
)
TARGETS = (
    "adk-memory adk-sessions agent-memory-server agno anthropic-memory chroma chroma-server cognee couchdb crewai "
    "etcd graphiti langgraph-memory langgraph-postgres langgraph-sqlite langmem llama-index mcp-memory-service mem0 "
    "nats-kv openai-agents qdrant reference server-memory"
)
FAULTY = "check-then-write late-extraction replay-resurrects retry-writes-again stale-cache"


@pytest.mark.parametrize("module", PLAIN)
def test_a_name_imports_and_is_found_as_a_target(module):
    for name in PLAIN[module].split():
        assert load_object(f"{module}:{name}") is getattr(importlib.import_module(module), name)


@pytest.mark.parametrize("adapter", ADAPTERS.split())
def test_a_vendors_adapter_is_where_the_docs_say(adapter):
    # Importing it would need the vendor's library.
    module, name = adapter.split(".")
    source = Path(importlib.util.find_spec(f"{VENDORS}.{module}").origin).read_text()
    assert name in {node.name for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}


@pytest.mark.vendor
def test_the_ledger_store_imports():
    base = pytest.importorskip("langgraph.store.base")
    from memconform_adapters import guard

    assert issubclass(guard.LedgerStore, base.BaseStore)


def test_the_named_targets_are_there():
    assert set(TARGETS.split()) <= {*entry_points(group=ENTRY_POINT_GROUP).names, *shipped_files()}


@pytest.mark.parametrize("name", [*FAULTY.split(), "stale-cache+look-alike-scope"])
def test_a_faulty_store_opens(name):
    with open_target(Target(f"faulty/{name}")) as store:
        assert store.declaration.name == f"faulty/{name}"


def test_the_public_surface_lists_them():
    page = (Path(__file__).parents[2] / "docs/adapters.md").read_text()
    listed = set(re.findall(r"`([\w.]+)`", page.partition("## The public surface")[2]))
    assert {*PLAIN, VENDORS, "NodeCaller", "LedgerStore", "ReferenceStore"} <= listed
