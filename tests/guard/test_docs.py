"""Runs the examples of the guard's and the Ledger's pages as a reader would."""

import importlib.util
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(heading, page="guard.md"):
    section = (DOCS / page).read_text().partition(f"# {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


def run(code, folder, *arguments):
    (folder / "agent.py").write_text(code)
    return subprocess.check_output([sys.executable, "agent.py", *arguments], cwd=folder, text=True, timeout=120)


def test_the_first_example(tmp_path):
    assert re.match(r"tombstoned \S+ [0-9a-f]{64} Go on", run(blocks("The guard")["python"], tmp_path))


@pytest.mark.vendor
@pytest.mark.parametrize(("heading", "module"), [("On LangGraph", "sqlite_vec"), ("On mem0", "mem0")])
def test_a_real_store_still_refuses_in_a_new_process(heading, module, tmp_path, monkeypatch):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")
    for name, value in {"LANGSMITH_TRACING": "false", "MEM0_TELEMETRY": "False", "DO_NOT_TRACK": "1"}.items():
        monkeypatch.setenv(name, value)
    example = blocks(heading)
    assert run(example["python"], tmp_path, "first") == example["text"]
    assert run(example["python"], tmp_path) == example["text"]
    assert b"vegan" not in (tmp_path / "guard.db").read_bytes()
    # With an empty record the key comes back, so the store did delete it and only the record protects it.
    (tmp_path / "guard.db").unlink()
    forgetful = example["python"].replace("if first:\n    create_record", "if True:\n    create_record")
    assert "diet = A guess" in run(forgetful, tmp_path)


def test_the_ledgers_first_example(tmp_path):
    example = blocks("The Ledger", "ledger.md")
    assert run(example["python"], tmp_path) == example["text"]


@pytest.mark.vendor
def test_one_changed_line_protects_a_graph(tmp_path, monkeypatch):
    pytest.importorskip("langgraph.graph")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    example = blocks("The Ledger on LangGraph", "ledger-langgraph.md")
    old, new = (line[1:] for line in example["diff"].splitlines())
    assert run(example["python"], tmp_path) == "True\n"
    subprocess.run([sys.executable, *shlex.split(example["sh"])[1:]], cwd=tmp_path, check=True)
    assert run(example["python"].replace(old, new), tmp_path) == "tombstoned\nFalse\n"
    assert b"vegan" not in (tmp_path / "ledger.db").read_bytes()
    # The README may show the change too, and then it is this one.
    readme = (DOCS.parent / "README.md").read_text()
    assert "LedgerStore(" not in readme or new.strip() in readme
