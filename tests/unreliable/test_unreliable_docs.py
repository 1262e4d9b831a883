"""Runs the examples of docs/unreliable.md."""

import re
import shlex
from pathlib import Path

import pytest
from support import ROOT, memconform

from memconform.probe.run import probe_target
from memconform_adapters.targets import Target, open_target

PAGE = (ROOT / "docs" / "unreliable.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.mark.slow
def test_the_store_fails_until_it_lets_the_error_rise(tmp_path):
    command = shlex.split(block("sh"))[1:]
    (tmp_path / "notes.py").write_text(block("python"))
    result = memconform(*command, cwd=tmp_path)
    assert result.returncode == 1 and "FAIL backend.survives" in result.stdout, result.stdout
    mended = (
        block("python")
        .replace("return None", "raise")
        .replace("        self.db =", "        unreliable('sqlite://')\n        self.db =")
    )
    (tmp_path / "notes.py").write_text(mended)
    result = memconform(*command, cwd=tmp_path)
    assert result.returncode == 0 and "And when its database fails? Held" in result.stdout, result.stdout
    assert "a sqlite URL, which leads to no server" in result.stdout


def test_the_probe_lists_the_back_ends(tmp_path, monkeypatch):
    (tmp_path / "probed_notes.py").write_text(block("python"))
    monkeypatch.syspath_prepend(tmp_path)
    found = probe_target(Target("probed_notes:Notes"), lambda _: None)
    assert (found.problems, found.remarks) == ([], ["`check` will fail these back ends: Connection."])


@pytest.mark.vendor
def test_the_tables_start_a_server_with_a_relayed_url(tmp_path):
    server = "{{ python }} -m memconform_adapters.templates.notes_server {{ port }} {{ folder }}"
    _, _, calls = Path(__file__).with_name("front.toml").read_text().partition("[http]")
    tables = block("toml").replace("my-store --port {{ port }}", server)
    (file := tmp_path / "store.toml").write_text(f"format = 1\ndeclaration.disposable = true\n{tables}[http]{calls}")
    with open_target(Target(str(file))) as store:
        import redis

        with (
            redis.from_url(store._connection.servers[1]._env["REDIS_URL"]) as client,
            store.backends.watching() as watch,
        ):
            client.get("a")
        assert watch.uses == {"redis": 1}
