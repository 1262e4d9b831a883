"""Requests must get into a route, as each tenant, or the run must say that they did not."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from fuzzing.http_servers import LawfulExport, fuzzed, serving, tenant_route
from fuzzing.vendor_server import vendor
from starlette.responses import JSONResponse
from team_notes import ADMIN_KEY, application, blocks

from memconform.data.events import Listener
from memconform.data.settings import Settings
from memconform.fuzz.api import Api
from memconform.fuzz.campaign import fuzz_target
from memconform.fuzz.inference import infer, usual_fields
from memconform.fuzz.permissions import Permissions
from memconform.fuzz.probes import Probe
from memconform.fuzz.routes import routes_of, undescribed
from memconform.reports.verdict import make_report
from memconform_adapters import Declaration
from memconform_adapters.loopback import running
from memconform_adapters.targets import Target

pytestmark = pytest.mark.slow

REPORT, BIN = "GET /members/{member}/report", "POST /bin"
COMMON = 'headers.Authorization = "Bearer {{ token }}"\n'
REQUEST = re.compile(r'^request = "(?!POST /teams).*\n', re.MULTILINE)


def in_each_call(text, line=COMMON):
    return REQUEST.sub(lambda found: found[0] + line, text.replace(COMMON, ""))


def in_a_plain_header(text):
    """Neither the header nor the capture is named as a credential."""
    text = text.replace(COMMON, 'headers.X-Team = "{{ badge }}"\nheaders.X-Api-Key = "for-the-gateway"\n')
    return text.replace('capture.token = "$.token"', 'capture.badge = "{{ body.values() | first }}"')


def without_the_bin(text):
    return re.sub(r"\[(ways.forget.bin|forget_many)\]\n(.+\n)+", "", text)


@contextmanager
def logged_service(folder, monkeypatch, edit, faults=(), rewrite=lambda headers, scope: None):
    """The service behind a gateway that notes whose credentials each request bore, and what it got."""
    monkeypatch.setenv("NOTES_ADMIN_KEY", ADMIN_KEY)
    teams, names, log = {}, {}, []
    app = application(faults, teams)

    async def gateway(scope, receive, send):
        headers, entry = dict(scope["headers"]), SimpleNamespace(body=b"", query=scope["query_string"].decode())
        if b"x-team" in headers:
            headers[b"authorization"] = b"Bearer " + headers[b"x-team"]
        rewrite(headers, scope)
        entry.line = f"{scope['method']} {scope['path']}"
        entry.tenant = names.get(headers.get(b"authorization", b"").decode().removeprefix("Bearer "))

        async def reading():
            message = await receive()
            entry.body += message.get("body", b"")
            return message

        async def sending(message):
            entry.status = message.get("status") or entry.status
            if entry.line == "POST /teams" and entry.status == 200 and message.get("body"):
                names[json.loads(message["body"])["token"]] = json.loads(entry.body)["name"].rpartition("-")[2]
            await send(message)

        log.append(entry)
        await app(scope | {"headers": list(headers.items())}, reading, sending)

    with running(gateway) as url:
        text = blocks("Hosted services")[0].replace("http://127.0.0.1:8000", url)
        (folder / "notes.toml").write_text(edit(text))
        yield folder / "notes.toml", log


def run(file, *allow, calls=450, disposable=True):
    target = Target(str(file), {"disposable": str(disposable)})
    permissions = Permissions(allow=allow, destructive=not disposable)
    outcome = fuzz_target(target, permissions, Settings(seed=1, max_calls=calls), Listener())
    return make_report(outcome, target="", seed=1, command="fuzz")


def status_of(report, clause):
    return next(each.status for each in report.clauses if each.id == clause)


@pytest.mark.parametrize("edit", [str, in_each_call, in_a_plain_header])
def test_allowed_routes_are_entered_as_each_tenant(edit, tmp_path, monkeypatch):
    with logged_service(tmp_path, monkeypatch, lambda text: edit(without_the_bin(text))) as (file, log):
        report = run(file, REPORT, BIN)
    assert report.verdict == "pass" and status_of(report, "scope.authorised") == "pass"
    for route in ("/report", BIN):
        assert {each.tenant for each in log if each.line.endswith(route) and each.status == 200} == {"acme", "zeta"}
    assert not [note for note in report.notes if "never with a planted value" in note]


@pytest.mark.parametrize("edit", [in_each_call, in_a_plain_header])
def test_a_credential_in_any_header_serves_an_intruder(edit, tmp_path, monkeypatch):
    with logged_service(tmp_path, monkeypatch, edit, ["any id", "cached report"]) as (file, _):
        findings = {each.clause: each for each in run(file, REPORT).findings}
        assert findings.keys() == {"scope.authorised", "scope.no-leak", "forget.holds"}
        assert findings["scope.authorised"].id == "scope.authorised-fuzz-get-notes-note-id"
        assert "team-token-" not in str(findings) and ADMIN_KEY not in str(findings)


def test_a_route_that_takes_the_administrators_key_is_no_false_alarm(tmp_path, monkeypatch):
    def edit(text):
        return text.replace('"GET /notes/{{ id }}"\n', '"GET /notes/{{ id }}"\nheaders.X-Root = "{{ admin_key }}"\n')

    def only_for_the_administrator(headers, scope):
        is_admin = headers.get(b"x-root") == ADMIN_KEY.encode()
        if scope["method"] == "GET" and scope["path"].startswith("/notes/") and not is_admin:
            headers.pop(b"authorization", None)

    def without_borrowing(text):
        return edit(text).replace("borrowed_ids = true", "")

    with logged_service(tmp_path, monkeypatch, without_borrowing, ["any id"], only_for_the_administrator) as (file, _):
        assert run(file).verdict == "pass"


def test_a_captured_header_that_opens_nothing_is_no_credential(tmp_path):
    with vendor(tmp_path) as (adapter, _):
        text = adapter.read_text().replace("[fuzz]", 'headers.X-Region = "{{ region }}"\n[fuzz]')
        adapter.write_text(text.replace("[write]", 'capture.region = "{{ status }}"\n[write]'))
        report = run(adapter, calls=300)
    assert report.verdict == "pass" and status_of(report, "scope.authorised") == "not_applicable"


@pytest.mark.parametrize(("status", "advice"), [(401, "credentials"), (404, "--openapi"), (422, "--openapi")])
def test_a_route_that_lets_nothing_in_is_named_and_no_pass(status, advice):
    class Shut(LawfulExport):
        async def handle(self, call):
            return JSONResponse({}, status) if call.name == "/export" else await super().handle(call)

    with serving(Shut) as server:
        report = fuzzed(server, 200)
    assert report.exit_status == 3 and report.summary.startswith("GET /export ") and advice in report.advice


def test_a_route_that_is_never_sent_anything_is_named_and_no_pass(tmp_path):
    with vendor(tmp_path) as (adapter, seen):
        report = run(adapter, "POST /admin/upgrade", calls=300, disposable=False)
    assert report.exit_status == 3 and report.summary == "Never entered, and so not tested: POST /admin/upgrade."
    assert "/admin/upgrade" not in [route for _, route, _ in seen]


def test_a_route_that_never_shows_a_value_gets_a_note():
    class Blank(LawfulExport):
        async def handle(self, call):
            refused = call.name != "/export" or "tenant" not in call.request.query_params
            return await super().handle(call) if refused else JSONResponse([])

    with serving(Blank) as server:
        report = fuzzed(server, 200)
    assert report.verdict == "pass" and any(note.endswith("forget one: GET /export.") for note in report.notes)


def test_what_only_the_bystander_is_shown_is_found():
    class ShowsTheFirstToTheLast(LawfulExport):
        extra_routes = {"/export": tenant_route()}

        async def handle(self, call):
            tenant = call.request.query_params.get("tenant", "")
            if call.name == "/export" and tenant.endswith("-zeta"):
                return JSONResponse(self.live([row for row in self.rows if row["scope"][0] <= tenant]))
            return await super().handle(call)

    with serving(ShowsTheFirstToTheLast) as server:
        (finding,) = fuzzed(server, 200).findings
    assert finding.id == "scope.no-leak-fuzz-get-export" and finding.steps[-1].caller == "bystander"


def in_a_shell(finding, **variables):
    assert "[secret]" not in " ".join(finding.commands)
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.check_output(["sh", "-uc", "\n".join(finding.commands)], env=environment, text=True)


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
@pytest.mark.parametrize("edit", [str, in_a_plain_header])
def test_the_commands_fetch_their_own_credentials_and_ids(edit, tmp_path, monkeypatch):
    with logged_service(tmp_path, monkeypatch, edit, ["cached report"]) as (file, _):
        (finding,) = run(file, REPORT).findings
        needed = {"NOTES_ADMIN_KEY": ADMIN_KEY, **({"X_API_KEY": "for-the-gateway"} if edit is not str else {})}
        shown = in_a_shell(finding, **needed)
    assert set(re.findall(r"\$(\w+)", finding.hint)) == needed.keys()
    assert set(re.findall(r"HTTP/1.1 (\d+)", shown)) == {"200"} and "v00000" in shown.splitlines()[-1]


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_a_secret_in_a_query_comes_from_a_variable(tmp_path):
    with vendor(tmp_path, "wants a code") as (adapter, _):
        text = adapter.read_text().replace("[http]", '[variables]\napi_key = "open-sesame"\n[http]')
        adapter.write_text(text.replace("query.user =", 'query.code = "{{ api_key }}"\nquery.user ='))
        (finding,) = run(adapter).findings
        shown = in_a_shell(finding, MEMCONFORM_TOKEN="admin-password", SECRET_CODE="open-sesame")
    assert "v00000" in shown.splitlines()[-1] and "$SECRET_CODE" in finding.hint


def test_on_somebodys_service_every_name_is_the_runs(tmp_path, monkeypatch):
    with logged_service(tmp_path, monkeypatch, without_the_bin) as (file, log):
        report = run(file, REPORT, BIN, calls=900, disposable=False)
    assert report.verdict == "pass" and any("were not tried" in note for note in report.notes)
    runs = {json.loads(each.body)["name"][:9] for each in log if each.line == "POST /teams"}
    ours = re.compile(rf"{'|'.join(runs)}|^[0-9a-f]{{16}}$")
    # The search as `check` makes it comes first, and has its own tests.
    fuzzed_part = log[next(place for place, each in enumerate(log) if each.line.endswith("/report")) :]
    holes = [each.line.split("/")[2] for each in fuzzed_part if re.search(" /(members|notes|jobs)/", each.line)]
    assert len(holes) > 200 and [name for name in holes if not ours.search(name) and name != "nobody"] == []
    batches = [json.loads(each.body) for each in fuzzed_part if each.line == BIN and each.body]
    assert len(batches) > 10 and all(batch and all(map(ours.search, batch)) for batch in batches)


def test_a_first_request_is_worked_out_from_the_other_routes():
    text, numbers = {"type": "string"}, {"type": "array", "items": {"type": "number"}}
    members = {"query_vector": numbers, "top": {"type": "integer", "minimum": 5}, "mode": {"enum": ["near"]}}
    members |= {"note_ids": {"type": "array", "items": text}, "words": text, "comment": text}
    schema = {"type": "object", "properties": members, "required": [*members][:-1]}
    described = undescribed([("POST", "/users/{user}/notes"), ("POST", "/users/{owner}/find")])
    described["paths"]["/users/{owner}/find"]["post"]["requestBody"] = {
        "content": {"application/json": {"schema": schema}}
    }
    write, find = routes_of(described, [("POST", "/users/{}/notes", "write"), ("POST", "/users/{}/find", "")])
    write.examples = [Probe(str(write), {"user": "{own}"}, {"key": "{secret.0}", "wait": "1"}, {"x-version": "2"})]
    with Api("http://127.0.0.1", {}, Declaration(), 1) as api:
        api.assigns_ids = True
        infer(find, [write], {"vector": [[0.5, 0.5]]}, usual_fields([write]), api)
    body = {"query_vector": [0.5, 0.5], "top": 5, "mode": "near", "note_ids": ["{id.note}"], "words": "{stem}"}
    assert find.examples == [Probe(str(find), {"owner": "{own}"}, {"key": "{secret.0}"}, {"x-version": "2"}, body)]
