"""Runs docs/applications.md from its own text."""

import os
import re
import shlex
import tomllib
from importlib.resources import files

import pytest
from support import ROOT, memconform, read_report

PAGE = (ROOT / "docs" / "applications.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def side(diff, sign):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] in (" ", sign))


def test_the_page_shows_the_file_that_init_writes():
    template = (files("memconform_adapters.templates") / "application.toml").read_text()
    assert tomllib.loads(template.replace("# disposable", "disposable")) == tomllib.loads(blocks("toml")[0])


@pytest.mark.vendor
def test_the_first_run_names_what_the_delete_forgot_and_the_mended_one_passes(tmp_path):
    pytest.importorskip("langgraph.checkpoint.sqlite")
    environment = os.environ | {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    (init, check), [source], (failing, passing, _) = blocks("sh"), blocks("python"), blocks("text")

    def run(command):
        return memconform(*shlex.split(command)[1:], cwd=tmp_path, env=environment)

    assert run(init).returncode == 0
    (tmp_path / "app.toml").write_text((tmp_path / "app.toml").read_text().replace("# disposable", "disposable"))
    (tmp_path / "app.py").write_text(source)
    result = run(check)
    assert result.returncode == 1 and failing in result.stdout, result.stdout
    assert "step 1, write: desk.log" in result.stdout

    for diff in blocks("diff"):
        assert source.count(side(diff, "-")) == 1
        source = source.replace(side(diff, "-"), side(diff, "+"))
    (tmp_path / "app.py").write_text(source)
    result = run(check)
    assert result.returncode == 0 and passing in result.stdout and "Not searched" not in result.stdout, result.stdout
    assert {"name": "erasure", "status": "earned", "reason": ""} in read_report(tmp_path / "memconform-out")["profiles"]
