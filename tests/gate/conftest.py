import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from memconform.cli import app


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder: a user's project, with `gate_stores.py` in it."""
    shutil.copy(Path(__file__).with_name("gate_stores.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    return tmp_path


@pytest.fixture
def cli(project):
    """Runs a command in this process, which is quicker. What `main` would print as an error is raised."""

    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run
