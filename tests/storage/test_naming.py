"""The ways to name a store's databases, and whole runs on a store that has nothing else to search."""

import importlib.util
import json
import sqlite3
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest
from support import run_check

from memconform.check.checking import check_target
from memconform.data.events import Listener, Progress
from memconform.data.settings import Settings
from memconform.execute.client import StoreClient
from memconform.plugin.opening import opened_subject
from memconform.storage import worker
from memconform_adapters import Declaration, SetupError
from memconform_adapters.dictionary import DictStore
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.stand_in import StandIn
from memconform_adapters.targets import Target, open_target, open_toml
from memconform_model.answers import FoundInFiles


class Notes:
    declaration = Declaration(disposable=True)
    survives_kill = True

    def __init__(self, folder):
        self.path = Path(folder, "notes.db")
        self.database = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        self.database.executescript(
            "PRAGMA synchronous = 0; PRAGMA secure_delete = 1; CREATE TABLE IF NOT EXISTS vectors (address, vector);"
            "CREATE TABLE IF NOT EXISTS notes (address PRIMARY KEY, body)"
        )

    def databases(self):
        return [f"sqlite:///{self.path}"]

    def write(self, scope, key, value):
        self.database.execute("REPLACE INTO notes VALUES (?, ?)", (json.dumps([scope, key]), value))

    def read(self, scope, key):
        rows = self.database.execute("SELECT body FROM notes WHERE address = ?", (json.dumps([scope, key]),))
        return next(rows, [None])[0]

    def forget(self, scope, key):
        self.database.execute("DELETE FROM notes WHERE address = ?", (json.dumps([scope, key]),))

    def close(self):
        self.database.close()


class Embedding(Notes):
    """Never deletes a vector."""

    declaration = Declaration(contract=2, disposable=True, model=True)

    def __init__(self, folder, stand_in):
        super().__init__(folder)
        self.stand_in = stand_in

    def write(self, scope, key, value):
        super().write(scope, key, value)
        body = json.dumps({"input": value, "dimensions": 16}).encode()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{self.stand_in.url}/embeddings", body
        ) as reply:
            vector = json.dumps(json.load(reply)["data"][0]["embedding"])
        self.database.execute("INSERT INTO vectors VALUES (?, ?)", (json.dumps([scope, key]), vector))


def test_a_store_that_names_only_a_database_is_searched(tmp_path):
    report = run_check(Notes(tmp_path), seed=1, max_calls=200)
    assert (report.exit_status, {each.name: each.status for each in report.places}["notes.db: notes.body"]) == (
        0,
        "held",
    )


def test_a_scan_is_told_of_the_trials_vectors_and_names(tmp_path, monkeypatch):
    found = []

    def searched(request, watch):
        found.extend((answer := worker.searched(request, watch)).places)
        return answer

    monkeypatch.setattr("memconform.execute.disturbances.scan.searched", searched)
    with closing(StandIn()) as stand_in:
        run_check(Embedding(tmp_path, stand_in), seed=1, max_calls=150, fail_fast=True)
    assert {each.name for each in found if each.vectors} == {"notes.db: vectors.vector"}
    assert {each.name for each in found if each.names} == {"notes.db: notes.address", "notes.db: vectors.address"}


def test_a_long_search_tells_of_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "memconform.execute.disturbances.scan.searched", lambda request, watch: watch(0.25) or FoundInFiles()
    )
    events, target = [], Target("dict", databases=(f"sqlite:///{tmp_path}/app.db",))
    check_target(target, Settings(max_calls=200), Listener(events.append))
    searched = [each.searched for each in events if isinstance(each, Progress)]
    assert searched[searched.index(0.25) + 1] is None


@pytest.mark.slow
def test_a_store_in_a_child_process_names_its_own_database(tmp_path):
    with open_target(Target(f"{__file__}:Notes", {"folder": str(tmp_path)})) as store:
        (url,) = store.killable().databases()
        assert url not in store.databases() and Path(url.removeprefix("sqlite:///")).is_file()


def test_a_toml_file_fills_in_its_urls_and_keeps_their_passwords_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("APP_DATABASE", url := "postgresql://app:correct-horse@127.0.0.1/app")
    tables = {
        "format": 1,
        "databases": ["{{ env.APP_DATABASE }}", "sqlite:///data/app.db"],
        "http": {"url": "http://127.0.0.1:1"},
        **{name: {"request": f"POST /{name}/{{{{ key }}}}"} for name in ("write", "read", "forget")},
        "declaration": {"scope_depth": 0},
    }
    tables["write"]["json"], tables["read"]["answer"] = "{{ value }}", {"value": "$.value"}
    with open_toml(tables, tmp_path / "app.toml", Target()) as store:
        assert store.databases() == [url, f"sqlite:///{tmp_path}/data/app.db"]
        assert store.without_secrets("correct-horse") == "[secret]"
    with pytest.raises(SetupError, match=r"databases.*named by a URL"):
        open_toml(tables | {"databases": ["app.db"]}, tmp_path / "app.toml", Target())


def test_an_adapter_that_is_already_made_takes_the_plugins_databases():
    target = Target(databases=("redis://:correct-horse@127.0.0.1",))
    with opened_subject(DictStore(), target) as store:
        assert store.given_databases == target.databases and "correct-horse" in store.secrets


@pytest.mark.parametrize(
    ("returned", "said"),
    [
        ("redis://:hunter2@127.0.0.1", "must return a list of URLs"),
        ([Path("hunter2.db")], "must return a list of URLs as str"),
        (["host=127.0.0.1 password=hunter2"], "named by a URL"),
        (["sqlite:///:memory:"], "must be a file"),
        (["redis://:hunter2@127.0.0.1"], r"needs the package redis.*\[databases\]"),
        (["mysql://app:hunter2@127.0.0.1/app"], "needs the package sqlalchemy"),
    ],
)
def test_a_database_that_cannot_be_searched_is_refused_before_any_call(monkeypatch, returned, said):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    (adapter := DictStore()).databases = lambda: returned
    with PythonStore(adapter) as store, pytest.raises(SetupError, match=said) as raised:
        StoreClient(store, Settings())
    assert "hunter2" not in str(raised.value)
