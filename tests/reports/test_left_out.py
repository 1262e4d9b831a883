"""What an adapter leaves out: a vendor's other routes and tools, and methods that look misspelt."""

import shutil

import pytest
from support import ROOT, run_check
from team_notes import blocks, team_notes

from memconform.check.checking import check_target
from memconform.data.documents import routes_beside
from memconform.data.settings import Settings
from memconform.in_memory.declarations import BARE
from memconform_adapters.targets import Target

REPORT = "GET /members/{member}/report"
DOCUMENT = {
    "servers": [{"url": "https://api.example.test/v1"}],
    "paths": {
        "/notes/{id}": {"get": {}, "delete": {}, "head": {}, "parameters": []},
        "/notes/export": {"get": {}},
        "/{collection}/points:purge": {"post": {}},
        "/broken": None,
    },
}
ALL = {"GET /notes/{id}", "DELETE /notes/{id}", "GET /notes/export", "POST /{collection}/points:purge"}


@pytest.mark.parametrize(
    ("call", "base", "taken"),
    [
        ("GET /notes/{}", "", "GET /notes/{id}"),
        ("GET /v1/notes/{}", "", "GET /notes/{id}"),
        ("DELETE /{}", "/v1/notes", "DELETE /notes/{id}"),
        ("GET /notes/export", "", "GET /notes/export"),
        ("GET /notes/note-{}", "", "GET /notes/{id}"),
        ("POST /memories/points:purge", "", "POST /{collection}/points:purge"),
        ("GET /notes/", "", None),
        ("PUT /notes/{}", "", None),
    ],
)
def test_a_call_takes_one_route_of_the_document(call, base, taken):
    assert set(routes_beside(DOCUMENT, [tuple(call.split())], base)) == ALL - {taken}


def checked(file):
    return check_target(Target(str(file)), Settings(seed=1, max_calls=60, destructive=True))


@pytest.mark.slow
def test_routes_that_the_file_does_not_map_are_named(tmp_path, monkeypatch):
    with team_notes(tmp_path, monkeypatch) as (file, _):
        assert checked(file).left_out == (REPORT,)
        text = file.read_text()
        file.write_text(text[: text.index("[[forget_scope]]")] + text[text.index("[views.") :])
        assert set(checked(file).left_out) == {REPORT, "DELETE /members/{member}/notes", "GET /jobs/{job}"}


@pytest.mark.slow
@pytest.mark.parametrize("line", ['openapi = "/missing.json"', 'openapi_file = "missing.json"'])
def test_a_document_that_cannot_be_read_gives_a_note_and_stops_nothing(tmp_path, monkeypatch, line):
    with team_notes(tmp_path, monkeypatch, edit=lambda text: text.replace('openapi = "/openapi.json"', line)) as made:
        outcome = checked(made[0])
    assert not outcome.stopped and outcome.left_out == ()
    assert [
        note for note in outcome.notes if note.startswith("It is not known which routes") and "missing.json" in note
    ]


@pytest.mark.slow
def test_tools_that_the_file_does_not_map_are_named(tmp_path):
    pytest.importorskip("mcp")
    shutil.copy(ROOT / "tests" / "toml" / "mcp_notes.py", tmp_path)
    text = blocks("MCP")[0]
    (tmp_path / "notes.toml").write_text(
        text[: text.index("[forget]")].replace("[declaration]", "[declaration]\ncontract = 2")
    )
    assert checked(tmp_path / "notes.toml").left_out == ("erase",)


def test_a_method_that_looks_misspelt_is_named_and_the_adapters_own_are_not():
    class Notes:
        declaration = BARE

        def __init__(self):
            self.rows = {}

        def write(self, scope, key, value):
            self.rows[scope, key] = value

        def read(self, scope, key):
            return self.rows.get((scope, key))

        def forget(self, scope, key):
            self.rows.pop((scope, key), None)

        forget_scopes = serach = login = reads = _forget_scope = connect = forget

    report = run_check(Notes(), seed=1, max_calls=100)
    assert report.verdict == "pass"
    assert [note for note in report.notes if "never called" in note] == [
        f"The adapter's method `{name}` was never called. Did you mean `{meant}`? That was not tested."
        for name, meant in (("forget_scopes", "forget_scope"), ("serach", "search"))
    ]
