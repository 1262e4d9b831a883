"""Runs the examples of docs/guard.md as a reader would."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "guard.md").read_text()


def blocks(heading):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n## ")[0]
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
