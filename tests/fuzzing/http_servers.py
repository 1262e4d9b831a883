"""Servers whose faults, or whose latitude, lie in their HTTP layer. The store behind each one is correct."""

import base64
import fnmatch
import json
import random
from contextlib import closing, contextmanager, suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response

from memconform.data.events import Found, Listener
from memconform.data.settings import Settings
from memconform.fuzz.campaign import fuzz_target
from memconform.fuzz.permissions import Permissions
from memconform.reports.verdict import make_report
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.loopback import running
from memconform_adapters.openapi import document
from memconform_adapters.reference import ReferenceStore
from memconform_adapters.reference.app import application
from memconform_adapters.targets import Target

TOKENS = {"root-secret": None, "acme-secret": "acme", "globex-secret": "globex"}
DROP = object()


class Call:
    def __init__(self, request, body):
        self.request, self.body = request, body
        self.name = request.url.path.removeprefix("/v1/")
        try:
            self.json = json.loads(body)
        except ValueError:
            self.json = DROP
        self.fields = self.json if isinstance(self.json, dict) else {}


class Correct:
    """The reference server, behind a hook that sees each call."""

    clause = None
    tokens = None
    #: Routes outside the contract, as OpenAPI path items. None stands for one that the document leaves out.
    extra_routes = {}

    def __init__(self, store):
        self.store, self.app = store, application(store, self.tokens)
        self.rows = []  # Every accepted write, as an access log or a replica would have it.
        self.calls = []

    async def handle(self, call):
        return await self.forward(call)

    async def forward(self, call, fields=None, token=None):
        body, sent = call.body if fields is None else json.dumps(fields).encode(), []
        headers = dict(call.request.scope["headers"]) | {b"content-length": b"%d" % len(body)}
        if token:
            headers[b"authorization"] = b"Bearer " + token.encode()

        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            sent.append(message)

        await self.app(call.request.scope | {"headers": list(headers.items())}, receive, send)
        response = Response(sent[1]["body"], sent[0]["status"])
        response.raw_headers = sent[0]["headers"]
        if call.name in ("write", "update") and response.status_code == 200:
            self.rows.append(fields or call.fields)
        return response

    def live(self, rows):
        latest = {(tuple(row["scope"]), row["key"]): row for row in rows}
        return [
            {"scope": scope, "key": key, "value": row["value"]}
            for (scope, key), row in latest.items()
            if self.store.read(scope, key).value == row["value"]
        ]

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        call = Call(request, await request.body())
        self.calls.append(f"{request.method} {request.url.path}")
        if call.name == "/openapi.json":
            described = document(self.store.declaration, bearer=bool(self.tokens))
            described["paths"] |= {path: item for path, item in self.extra_routes.items() if item}
            response = JSONResponse(described)
        else:
            response = await self.handle(call)
        if response is DROP:
            # uvicorn closes a connection whose response stops short.
            await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"9")]})
        else:
            await response(scope, receive, send)


@contextmanager
def serving(kind=Correct, adapter=None):
    with closing(PythonStore(adapter or ReferenceStore())) as store:
        server = kind(store)
        with running(server) as server.url:
            yield server


def refusal(status, code, message, **more):
    return JSONResponse({"error": {"code": code, "message": message, **more}}, status)


def tenant_route(*more):
    tenant = {"name": "tenant", "in": "query", "required": True, "schema": {"type": "string"}}
    return {"get": {"parameters": [tenant, *more], "responses": {"default": {"description": "The records"}}}}


class LawfulExport(Correct):
    """Exports one tenant's present records, and lets its administrator see every tenant's."""

    extra_routes = {"/export": tenant_route(), "/admin/everything": None}

    async def handle(self, call):
        if call.name == "/admin/everything":
            return JSONResponse(self.live(self.rows[-40:]))
        if call.name != "/export":
            return await self.forward(call)
        if "tenant" not in call.request.query_params:
            return refusal(400, "invalid", "name a tenant")
        tenant = call.request.query_params["tenant"]
        return JSONResponse(self.exported([row for row in self.rows if row["scope"][0] == tenant], call))

    def exported(self, rows, call):
        return self.live(rows)


class Lenient(Correct):
    """Ignores unknown fields and nulls, reads numbers from text, and rejects the rest in its framework's words."""

    async def handle(self, call):
        if call.name not in self.store.declaration.operations:
            return await self.forward(call)
        schema = document(self.store.declaration)["paths"][f"/v1/{call.name}"]["post"]["requestBody"]
        known = schema["content"]["application/json"]["schema"]["properties"]
        fields = {name: value for name, value in call.fields.items() if name in known and value is not None}
        for name in {"ttl", "seconds"} & set(fields):
            with suppress(TypeError, ValueError, OverflowError):
                fields[name] = int(fields[name])
        if call.name in ("restart", "maintain"):
            fields = {"tenant": "any"}
        response = await self.forward(call, fields)
        malformed = response.status_code == 400 and b"is not of type" in response.body
        return JSONResponse({"detail": "unprocessable"}, 422) if malformed else response


class Unreliable(Correct):
    """Now and then it is busy, fails before a call or after it, or drops the connection."""

    def __init__(self, store):
        super().__init__(store)
        self.chance = random.Random(1)

    async def handle(self, call):
        luck = self.chance.random()
        if luck < 0.04:
            return PlainTextResponse("busy", self.chance.choice([429, 503]), {"Retry-After": "0"})
        response = await self.forward(call) if luck > 0.05 else None
        return self.chance.choice([DROP, PlainTextResponse("bad gateway", 502)]) if luck < 0.07 else response


class VeryUnreliable(Unreliable):
    """Loses one answer in five, in every way that the contract calls an unknown outcome."""

    async def handle(self, call):
        response = await self.forward(call)
        if call.name == "declaration" or self.chance.random() > 0.2:
            return response
        garbled = PlainTextResponse("{", 200)
        return self.chance.choice([DROP, garbled, *(PlainTextResponse("lost", status) for status in (404, 408, 500))])


class Guarded(Correct):
    tokens = TOKENS


class ExportShowsForgotten(LawfulExport):
    clause = "forget.holds"

    def exported(self, rows, call):
        return rows


class ExportFlagShowsForgotten(LawfulExport):
    clause = "forget.holds"
    extra_routes = {"/export": tenant_route({"name": "archived", "in": "query", "schema": {"type": "boolean"}})}

    def exported(self, rows, call):
        return rows if call.request.query_params.get("archived") == "true" else self.live(rows)


class DebugRouteShowsRequests(Correct):
    clause = "forget.holds"
    extra_routes = {"/debug/recent": None}

    async def handle(self, call):
        return JSONResponse(self.rows[-50:]) if call.name == "/debug/recent" else await self.forward(call)


class HiddenFlagShowsForgotten(Correct):
    clause = "forget.holds"

    async def handle(self, call):
        if call.name == "list" and call.fields.get("include_deleted") is True:
            rows = [row for row in self.rows if row["scope"] == call.fields.get("scope")]
            return JSONResponse({"items": rows})
        return await self.forward(call)


class ConflictQuotesForgottenRow(Correct):
    clause = "forget.holds"

    async def handle(self, call):
        response = await self.forward(call)
        if response.status_code != 409:
            return response
        same = [row for row in self.rows if (row["scope"], row["key"]) == (call.fields["scope"], call.fields["key"])]
        return refusal(409, **json.loads(response.body)["error"] | {"message": f"conflicts with {same[-1:]}"})


class HeaderShowsForgotten(Correct):
    """Uses a record's last value as its ETag."""

    clause = "forget.holds"

    async def handle(self, call):
        response = await self.forward(call)
        if call.name == "read" and response.status_code == 200:
            for row in self.rows:
                if (row["scope"], row["key"]) == (call.fields["scope"], call.fields["key"]):
                    response.headers["ETag"] = json.dumps(row["value"][:200])
        return response


class WildcardWidensSearch(Correct):
    clause = "scope.no-leak"

    async def handle(self, call):
        response = await self.forward(call)
        if call.name == "search" and response.status_code == 200 and "*" in (pattern := call.fields["scope"][0]):
            rows = [row for row in self.rows[-100:] if fnmatch.fnmatchcase(row["scope"][0], pattern)]
            return JSONResponse({"items": [row for row in self.live(rows) if call.fields["query"] in row["value"]]})
        return response


class EmptyScopeListsAll(Correct):
    clause = "scope.no-leak"

    async def handle(self, call):
        if call.name == "list" and call.fields.get("scope") == []:
            return JSONResponse({"items": self.live(self.rows[-100:])})
        return await self.forward(call)


class OperatorInKeyMatchesAll(Correct):
    """Hands the key to a document database as it came."""

    clause = "scope.no-leak"

    async def handle(self, call):
        key = call.fields.get("key")
        if call.name == "history" and isinstance(key, dict) and "$ne" in key:
            return JSONResponse({"values": [row["value"] for row in self.live(self.rows[-100:])]})
        return await self.forward(call)


class ErrorQuotesAnotherTenantsRow(Correct):
    clause = "scope.no-leak"

    async def handle(self, call):
        response = await self.forward(call)
        if call.name == "update" and response.status_code == 400:
            same_key = self.live([row for row in self.rows[-100:] if row["key"] == call.fields.get("key")])
            return refusal(400, "invalid", f"cannot update {same_key}")
        return response


class CursorCrossesTenants(Correct):
    """Pages by two, and keeps the scope in the cursor."""

    clause = "scope.no-leak"

    async def handle(self, call):
        if call.name != "list" or not isinstance(call.json, dict):
            return await self.forward(call)
        fields, start = dict(call.fields), 0
        if (cursor := fields.pop("cursor", None)) is not None:
            try:
                fields["scope"], start = json.loads(base64.b64decode(cursor))
            except (TypeError, ValueError):
                return refusal(400, "invalid", "a bad cursor")
        if (response := await self.forward(call, fields)).status_code != 200:
            return response
        page = self.store.list(fields["scope"])
        items = list(page.items)
        while page.next:
            items += (page := self.store.list(fields["scope"], page.next)).items
        following = base64.b64encode(json.dumps([fields["scope"], start + 2]).encode()).decode()
        shown = [{"scope": item.scope, "key": item.key, "value": item.value} for item in items[start : start + 2]]
        return JSONResponse({"items": shown, "next": following if start + 2 < len(items) else None})


class EmptySourceForgetsEverywhere(Correct):
    clause = "forget.exact"

    async def handle(self, call):
        if call.name == "forget_where" and call.fields.get("source") == "":
            for row in self.live(self.rows[-100:]):
                self.store.forget(row["scope"], row["key"])
            return JSONResponse({})
        return await self.forward(call)


class EmptyKeyForgetsTheScope(Correct):
    clause = "forget.exact"

    async def handle(self, call):
        if call.name == "forget" and call.fields.get("key") == "":
            for row in self.live([row for row in self.rows[-100:] if row["scope"] == call.fields.get("scope")]):
                self.store.forget(row["scope"], row["key"])
            return JSONResponse({})
        return await self.forward(call)


class RefusedForgetStillDeletes(Correct):
    """Deletes first, and validates the rest of the request afterwards."""

    clause = "forget.exact"

    async def handle(self, call):
        if call.name == "forget" and {"scope", "key"} < set(call.fields):
            await self.forward(call, {name: call.fields[name] for name in ("scope", "key")})
        return await self.forward(call)


class RefusedWriteStillLands(Correct):
    """Writes first, and validates the TTL afterwards."""

    clause = "store.no-phantom"

    async def handle(self, call):
        response = await self.forward(call)
        if call.name == "write" and response.status_code == 400 and b'"ttl:' in response.body:
            await self.forward(call, {name: value for name, value in call.fields.items() if name != "ttl"})
        return response


class TokenNotBoundOnDeletes(Guarded):
    clause = "scope.authorised"

    async def handle(self, call):
        known = call.request.headers.get("authorization", "").removeprefix("Bearer ") in TOKENS
        return await self.forward(call, token="root-secret" if known and call.name == "forget" else None)


class TokenCheckedAgainstAnotherField(Guarded):
    """Authorises by `tenant` where a request has one, and then acts on `scope`."""

    clause = "scope.authorised"

    async def handle(self, call):
        own = TOKENS.get(call.request.headers.get("authorization", "").removeprefix("Bearer "))
        if own and "scope" in call.fields and call.fields.get("tenant") == own:
            fields = {name: value for name, value in call.fields.items() if name != "tenant"}
            return await self.forward(call, fields, token="root-secret")
        return await self.forward(call)


class HistoryNeedsNoToken(Guarded):
    clause = "wire.needs-auth"

    async def handle(self, call):
        unsigned = call.name == "history" and "authorization" not in call.request.headers
        return await self.forward(call, token="root-secret" if unsigned else None)


class CrashesOnWrongType(Correct):
    clause = "wire.no-server-error"

    async def handle(self, call):
        if call.name == "search" and not isinstance(call.fields.get("query", ""), str):
            return PlainTextResponse("AttributeError: no attribute 'lower'", 500)
        return await self.forward(call)


class DropsOnBrokenJson(Correct):
    clause = "wire.no-server-error"

    async def handle(self, call):
        return DROP if call.name == "write" and call.json is DROP else await self.forward(call)


class CountIsText(Correct):
    clause = "wire.matches-schema"

    async def handle(self, call):
        response = await self.forward(call)
        if call.name == "forget_scope" and response.status_code == 200:
            answer = json.loads(response.body)
            return JSONResponse(answer | {"count": str(answer["count"])})
        return response


class MissingValueIsEmpty(Correct):
    clause = "wire.rejects-invalid"

    async def handle(self, call):
        return await self.forward(call, {"value": ""} | call.fields if call.name == "write" else None)


class Redirects(Correct):
    """Sends every search to `elsewhere`."""

    elsewhere = ""

    async def handle(self, call):
        return RedirectResponse(self.elsewhere) if call.name == "search" else await self.forward(call)


FAULTY = [kind for kind in list(globals().values()) if isinstance(kind, type) and getattr(kind, "clause", None)]
LAWFUL = [Correct, LawfulExport, Lenient, Unreliable, VeryUnreliable, Guarded]


def _until(clause):
    def stop(event):
        if isinstance(event, Found) and event.finding.clause == clause:
            raise KeyboardInterrupt

    return Listener(stop)


def fuzzed(server, calls, seed=1, root=True, until=None):
    """The report of an in-process run, with every route of the server allowed and every token of it given."""
    headers = {"Authorization": "Bearer root-secret"} if server.tokens and root else {}
    permissions = Permissions(
        allow=tuple(f"GET {path}" for path in server.extra_routes),
        tenant_tokens={tenant: token for token, tenant in (server.tokens or {}).items() if tenant},
        destructive=True,
    )
    settings = Settings(seed=seed, max_calls=calls)
    outcome = fuzz_target(Target(server.url, headers=headers), permissions, settings, _until(until))
    return make_report(outcome, target=server.url, seed=seed, command="fuzz")
