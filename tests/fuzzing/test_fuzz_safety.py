"""Every address here is a server that the test itself has started on loopback."""

import json

import pytest
from fuzzing.http_servers import Correct, LawfulExport, Redirects, fuzzed, serving
from fuzzing.vendor_server import vendor

from memconform.data.documents import parse_document
from memconform.data.events import Listener
from memconform.data.settings import Settings
from memconform.fuzz.campaign import fuzz_target
from memconform.fuzz.permissions import Permissions
from memconform.fuzz.probes import Probe, as_request
from memconform_adapters import SetupError
from memconform_adapters.openapi import document
from memconform_adapters.reference import ReferenceStore
from memconform_adapters.targets import Target


def run(target, calls=200, headers=None, **permissions):
    target = Target(str(target), headers=headers or {})
    return fuzz_target(target, Permissions(**permissions), Settings(seed=1, max_calls=calls), Listener())


def test_a_published_route_is_not_called_unless_it_is_allowed():
    with serving(LawfulExport) as server:
        assert run(server.url).exercised["wire.no-server-error"]
    assert {call.partition(" ")[2][:4] for call in server.calls} == {"/v1/"}


@pytest.mark.slow
def test_a_vendors_server_gets_only_mapped_and_allowed_routes(tmp_path):
    with vendor(tmp_path) as (adapter, seen):
        outcome = run(adapter, 500)
    assert not (outcome.findings or outcome.unconfirmed or outcome.stopped)
    assert outcome.exercised["wire.needs-auth"] and outcome.exercised["wire.rejects-invalid"]
    assert {f"{method} {route}" for method, route, _ in seen} == {
        "POST /signup", "POST /notes", "GET /notes", "GET /notes/{note_id}", "DELETE /notes/{note_id}", "GET /export",
    }  # fmt: skip
    assert all(set(json.loads(body)) == {"user"} for _, route, body in seen if route == "/signup")
    assert not any(b'"summarise"' in body for _, _, body in seen)


@pytest.mark.parametrize("name", ["", ".", "..", "../admin", "a/b", "a\\b", "%2e%2e", "..;", "a?b", " "])
def test_a_value_cannot_leave_its_segment_of_the_path(name):
    assert as_request(Probe("DELETE /notes/{id}", {"id": name})) is None
    assert as_request(Probe("DELETE /notes/{id}", {"id": "a b"})).target == "/notes/a%20b"


@pytest.mark.slow
def test_a_redirect_is_not_followed():
    with serving() as elsewhere, serving(Redirects) as server:
        server.elsewhere = f"{elsewhere.url}/v1/search"
        report = fuzzed(server, 150)
    assert [finding.id for finding in report.findings] == ["store.answers-search"]
    assert elsewhere.calls == []


@pytest.mark.parametrize("keyword", ["$ref", "$schema", "$id"])
def test_nothing_that_a_document_points_to_is_fetched(keyword, tmp_path):
    with serving() as elsewhere, serving(LawfulExport) as server:
        schema = {keyword: f"{elsewhere.url}/openapi.json", "type": "string"}
        route = {"parameters": [{"name": "tenant", "in": "query", "schema": schema}], "responses": {}}
        described = document(server.store.declaration) | {"paths": {"/export": {"get": route}}}
        (tmp_path / "api.json").write_text(json.dumps(described))
        outcome = run(server.url, 120, allow=("GET /export",), openapi=tmp_path / "api.json")
    assert elsewhere.calls == []
    assert ("never fetched" in outcome.stopped) if keyword == "$ref" else ("GET /export" in server.calls)


def test_somebodys_store_needs_consent_and_keeps_its_records(tmp_path):
    names = ["*", "%", "0", "5", "acme", " "]
    with serving(Correct, ReferenceStore(tmp_path / "kept.db")) as server:
        for name in names:
            server.store.write([name], name, "theirs", source=name)
        refused = run(server.url)
        assert refused.setup_error and "--destructive" in refused.stopped
        assert server.calls == ["GET /v1/declaration"]
        outcome = run(server.url, 600, destructive=True)
        assert not (outcome.findings or outcome.stopped)
        for name in names:
            assert server.store.read([name], name).value == "theirs"
            assert len(server.store.log(name).entries) == 1
        assert server.live(server.rows) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>", "lacks `openapi`"),
        (b'{"openapi": "3.1.0", "paths"', "cannot be used"),
        (b"\xff\xfe{", "not UTF-8"),
        (b'{"openapi": "3.1.0", "paths": {}, "x": ' + b"[" * 100_000, "nests more than"),
        (b"openapi: 3.1.0\npaths: {}\nx: &x [*x]", "nests more than"),
    ],
    ids=range(5),
)
def test_a_broken_document_is_refused_with_the_cause(content, cause):
    with pytest.raises(SetupError, match=cause):
        parse_document(content, "api.json")


@pytest.mark.parametrize(
    "parameter",
    [
        {"$ref": "#/nowhere"},
        {"name": "a", "in": "Query"},
        {"in": "query"},
        {"name": "a", "in": "query", "schema": {"$ref": "#/nowhere"}},
        {"name": "a", "in": "query", "schema": {"type": "text"}},
        {"name": "a", "in": "query", "schema": {"anyOf": 5}},
        "a",
    ],
    ids=range(7),
)
def test_a_document_that_is_broken_inside_gets_no_verdict(parameter, tmp_path):
    route = {"get": {"parameters": [parameter], "responses": {"200": {"description": "ok"}}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/export": route}}))
    with serving(LawfulExport) as server:
        outcome = run(server.url, allow=("GET /export",), openapi=tmp_path / "api.json")
    assert outcome.setup_error and "document is broken" in outcome.stopped
    assert server.calls == ["GET /v1/declaration"]


def test_a_document_may_be_yaml_with_a_byte_order_mark():
    content = b"\xef\xbb\xbfopenapi: 3.0.0\r\npaths:\r\n  /a:\r\n    get:\r\n      responses: {200: {}}\r\n"
    assert parse_document(content, "api.yaml")["paths"] == {"/a": {"get": {"responses": {"200": {}}}}}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('openapi = "/openapi.json"', "", "names no OpenAPI document"),
        ('"/openapi.json"', '"/gone.json"', "the status is 404"),
        ('"/openapi.json"', '"/docs"', "cannot be used"),
        ('openapi = "/openapi.json"', 'openapi_file = "gone.json"', "cannot read"),
        ("GET /export", "GET /exprot", "GET /exprot is not in the OpenAPI document"),
        ("admin-password", "wrong", "credentials"),
    ],
)
def test_a_wrong_set_up_gets_no_verdict(old, new, cause, tmp_path):
    with vendor(tmp_path) as (adapter, _):
        adapter.write_text(adapter.read_text().replace(old, new))
        outcome = run(adapter)
    assert outcome.setup_error and cause in outcome.stopped and not outcome.findings


@pytest.mark.slow
def test_a_secret_in_a_query_reaches_no_finding(tmp_path):
    with vendor(tmp_path, "wants a code") as (adapter, _):
        text = adapter.read_text().replace("[http]", '[variables]\napi_key = "open-sesame"\n[http]')
        adapter.write_text(text.replace("query.user =", 'query.code = "{{ api_key }}"\nquery.user ='))
        (finding,) = run(adapter, 400).findings
    assert finding.steps[-1].query["code"].startswith("{secret.")
    assert "open-sesame" not in repr(finding)


def test_a_server_that_is_gone_gets_no_verdict():
    with serving() as server:
        pass
    outcome = run(server.url)
    assert "cannot connect" in outcome.stopped and not outcome.setup_error


@pytest.mark.slow
def test_a_server_that_ignores_an_adapters_own_token_is_not_blamed(tmp_path):
    with vendor(tmp_path, "open") as (adapter, _):
        assert "asks for no credentials" in run(adapter, 120).inapplicable["wire.needs-auth"]
        given = run(adapter, 120, headers={"Authorization": "Bearer admin-password"})
    assert {finding.clause for finding in given.findings} == {"wire.needs-auth"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("trash", "forget.holds-fuzz-get-export"),
        ("id is enough to read", "scope.no-leak-fuzz-get-notes-note-id"),
        ("id is enough to delete", "forget.exact-fuzz-delete-notes-note-id-effect"),
    ],
)
def test_live_ids_reach_a_vendors_faults(fault, finding, tmp_path):
    with vendor(tmp_path, fault) as (adapter, _):
        assert [each.id for each in run(adapter, 400).findings] == [finding]
