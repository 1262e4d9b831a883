"""Drafts from a document alone."""

import copy
import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_api import scripted
from support import memconform

from memconform.draft.run import drafted
from memconform.draft.sources import from_document
from memconform.draft.writing import text_of
from memconform_adapters import SetupError
from memconform_adapters.targets import Target, open_target

TEXT = {"type": "string"}


def route(*parameters, reply=None, **body):
    """A parameter is `PLACE NAME`, with `?` after an optional one."""
    described = {"parameters": [], "responses": {"200": {"content": {"application/json": {"schema": reply or {}}}}}}
    for place, name in map(str.split, parameters):
        described["parameters"].append(
            {"in": place, "name": name.strip("?"), "required": "?" not in name, "schema": TEXT}
        )
    schema = {"type": "object", "properties": body, "required": list(body)}
    return described | ({"requestBody": {"content": {"application/json": {"schema": schema}}}} if body else {})


def notes(*user, **more):
    row = {"properties": {"id": TEXT, "text": TEXT}}
    paths = {
        "/notes": {"post": route(*user, text=TEXT, reply=row), "get": route(*user, reply={"items": row})},
        "/notes/{id}": {"get": route(*user, reply=row), "delete": route(*user)},
    }
    return {"openapi": "3.1.0", "info": {"title": "Notes"}, "paths": paths, **more}


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drafts")

    def draft(document, base=None, **headers):
        (folder / "api.json").write_text(json.dumps(document))
        target, file = Target(headers=headers), folder / "store.toml"
        text = text_of(drafted(from_document(str(folder / "api.json"), base, file, target), file, target, False))
        file.write_bytes(text.encode())
        if "env.STORE_URL" not in text:
            open_target(Target(str(file))).close()
        return text, tomllib.loads(text)

    return draft


@pytest.mark.parametrize(
    ("user", "place", "name"),
    [("header X-User-Id", "headers", "X-User-Id"), ("query owner?", "query", "owner"), ("query who", "query", "who")],
)
def test_the_user_is_found(draft, user, place, name):
    _, tables = draft(notes(user))
    assert [tables[each][place] for each in ("write", "read", "forget", "list")] == [{name: "{{ tenant }}"}] * 4
    assert tables["list"]["answer"] == {"ids": "$[*].id", "values": "$[*].text"}


@pytest.mark.parametrize(
    ("path", "described"),
    [
        ("/notes", route()),
        ("/admin/notes", route("header X-User")),
        ("/reset", route("header X-User")),
        ("/data", route("header X-User")),
        ("/notes", route("header X-User") | {"summary": "Delete the notes of all users"}),
        ("/webhooks", route("header X-User")),
    ],
)
def test_a_delete_that_may_take_more_than_a_users_records_is_not_mapped(draft, path, described):
    document = notes("header X-User")
    document["paths"]["/webhooks"] = {"post": route("header X-User", url=TEXT)}
    document["paths"].setdefault(path, {})["delete"] = described
    _, tables = draft(document)
    assert "forget_scope" not in tables and tables["forget"]["request"] == "DELETE /notes/{{ id }}"


def test_a_delete_of_a_users_records_is_mapped_and_its_rivals_are_named(draft):
    document = notes("header X-User")
    document["paths"]["/notes"]["delete"] = route("header X-User")
    document["paths"] |= {"/me": {"delete": route("header X-User")}, "/reset": {"post": route("header X-User")}}
    text, tables = draft(document)
    assert tables["forget_scope"]["request"] == "DELETE /notes"
    assert "# Other candidates: DELETE /me." in text and "more than one user's records: POST /reset." in text


def test_a_header_that_the_user_gives_is_left_to_them(draft):
    text, tables = draft(notes("header X-User", "header X-Edition"), **{"X-Edition": "a-private-value"})
    assert tables["write"]["headers"] == {"X-User": "{{ tenant }}"} and "a-private-value" not in text


def test_the_documents_host_is_not_used_and_a_login_is_not_written(draft):
    document = notes(servers=[{"url": "https://production.example/v2"}])
    assert draft(document)[1]["http"]["url"] == "http://127.0.0.1:8000/v2"
    assert "hunter22" not in draft(document, "http://me:hunter22@127.0.0.1:9")[0]


@pytest.mark.parametrize(
    "text", ["{{ env.HOME }}", '"\n[server]\ncommand = "touch x"\n#', "a\u2028\x1b[2J\x7f", "{key}"]
)
def test_the_documents_text_stays_text(draft, text):
    document = notes("query user")
    sent = document["paths"]["/notes"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    sent["properties"] |= {"kind": {"enum": [text]}, text: {"type": "boolean"}}
    sent["required"] += ["kind", text]
    for path in (f"/{text}/notes", f"/notes/{text}/{{id}}"):
        document["paths"][path] = {"delete": route("query user") | {"summary": text}}
    written, tables = draft(document)
    assert "server" not in tables and "env" not in json.dumps(tables)
    assert tables["write"]["json"]["kind"] in (text, "memconform") and written.replace("\n", "").isprintable()


def places_in(value, above=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [above, *(place for name, member in members for place in places_in(member, (*above, name)))]


WHOLE = notes(
    "query user_id", "query limit?", "query page?", components={"schemas": {"a": {"$ref": "#/components/schemas/a"}}}
)
WHOLE["paths"] |= {"/users": {"post": route(name=TEXT)}, "/users/{user_id}": {"delete": route()}}
JUNK = [None, 7, "", "x", [], [[]], {}, {"$ref": "#/components/schemas/a"}, {"$ref": "#"}, {"type": {}, "enum": {}}]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(places_in(WHOLE)[1:]), st.sampled_from(JUNK)), min_size=1, max_size=3))
def test_a_damaged_document_gives_a_valid_file_or_a_clear_error(draft, damage):
    document = json.loads(json.dumps(WHOLE))
    for (*above, name), junk in sorted(dict(damage).items(), key=lambda each: -len(each[0])):
        holder = document
        for step in above:
            holder = holder[step]
        holder[name] = copy.deepcopy(junk)
    try:
        assert "write" in draft(document)[1]
    except SetupError as error:
        assert "no memory API" in str(error) or "cannot be used" in str(error)


@pytest.mark.slow
def test_the_memory_routes_are_found_among_thousands(draft):
    document = notes("query user")
    for number in range(4_500):
        fields = {f"field_{n}": TEXT | {"description": "words " * 5} for n in range(8)}
        document["paths"][f"/things{number}/{{id}}"] = {"post": route("query user", **fields), "delete": route()}
    assert len(json.dumps(document)) > 5_000_000
    assert draft(document)[1]["write"]["request"] == "POST /notes"


PETS = {
    "openapi": "3.0.0",
    "paths": {"/pets": {"post": route(name=TEXT), "get": route()}, "/pets/{id}": {"delete": route()}},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "more", "cause"),
    [
        ('{"openapi": "3.1.0", "paths": {', [], "cannot be used"),
        ("<html>Swagger UI</html>", [], "lacks `openapi` or `paths`"),
        (json.dumps(PETS), [], "no memory API was found among the 3 routes"),
        (json.dumps(notes()), ["--disposable"], "give --url"),
        (json.dumps(notes()), ["mine.toml"], "exists already"),
    ],
    ids=["cut short", "a web page", "no memory", "no address", "exists"],
)
def test_what_cannot_be_drafted_is_refused_and_nothing_is_written(content, more, cause, tmp_path):
    (tmp_path / "api.json").write_text(content)
    (tmp_path / "mine.toml").write_text("mine")
    result = memconform("init", "--from", "api.json", *more, cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr
    assert {it.name for it in tmp_path.iterdir()} == {"api.json", "mine.toml"}
    assert (tmp_path / "mine.toml").read_text() == "mine"


def test_the_stores_credentials_do_not_go_to_a_document_elsewhere(tmp_path):
    with scripted() as elsewhere:
        elsewhere.reply(notes())
        target = Target(headers={"Authorization": "Bearer for-the-store"})
        from_document(f"{elsewhere.url}/api.json", "http://127.0.0.1:9", tmp_path / "store.toml", target)
    assert [each.headers["Authorization"] for each in elsewhere.requests] == [None]
