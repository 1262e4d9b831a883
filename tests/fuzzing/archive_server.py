"""A server that embeds what it keeps. The tenant is a header, and each scope is an archive that set-up makes."""

import json
import uuid
from contextlib import contextmanager
from typing import Annotated
from urllib.request import ProxyHandler, Request, build_opener

from fastapi import FastAPI, Header, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from memconform.data.baseline import NO_BASELINE
from memconform.data.events import Listener
from memconform.data.settings import Settings
from memconform.fuzz.campaign import fuzz_target
from memconform.fuzz.permissions import Permissions
from memconform.reports.verdict import gated_report
from memconform_adapters.loopback import running
from memconform_adapters.targets import Target

ADAPTER = """
format = 1
[declaration]
scope_depth = 2
scope_min_depth = 2
overwrite = false
model = true
disposable = true
[http]
url = "%s"
headers.user-id = "{{ user }}"
[fuzz]
openapi = "/openapi.json"
[tenant_setup]
request = "POST /users"
capture.user = "$.id"
[scope_setup]
request = "POST /archives"
json.embedder = "{{ model_url }}"
capture.archive = "$.id"
[write]
request = "POST /notes"
json = { archive = "{{ archive }}", text = "{{ value }}" }
answer.id = "$.id"
[read]
request = "GET /archives/{{ archive }}/notes/{{ id }}"
outcomes = [{ status = 404, then = "absent" }]
answer.value = "$.text"
[forget]
request = "DELETE /archives/{{ archive }}/notes/{{ id }}"
outcomes = [{ status = 404, then = "absent" }]
[list]
request = "GET /archives/{{ archive }}/notes"
answer = { ids = "$[*].id", values = "$[*].text" }
"""
EXPORT, COUNT = "GET /archives/{archive}/export", "GET /archives/{archive}/count"
User = Annotated[str, Header()]


class Archive(BaseModel):
    embedder: str


class Note(BaseModel):
    archive: str
    text: str


class Count(BaseModel):
    count: int


def ask(url, body):
    request = Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    build_opener(ProxyHandler({})).open(request).close()


def application(faults, embedder=None):
    """`faults` may be changed while it runs. Gives the user of each export too."""
    app, archives, exporters = FastAPI(), {}, []

    @app.middleware("http")
    async def contained(request, call_next):
        try:
            return await call_next(request)
        except (OSError, ArithmeticError):
            return JSONResponse({"detail": "An unknown error occurred"}, 500)

    @app.exception_handler(RequestValidationError)
    async def invalid(_, error):
        return JSONResponse({"detail": "invalid" if "422 is text" in faults else []}, 422)

    def owned(archive, user):
        if archives.get(archive, {}).get("user") != user:
            raise HTTPException(404)
        return archives[archive]

    def crash(fault, when=True):
        if when and fault in faults:
            raise ArithmeticError

    @app.post("/users")
    async def sign_up():
        return {"id": f"user-{uuid.uuid4()}"}

    @app.post("/archives")
    async def make(archive: Archive, user_id: User):
        name = f"archive-{uuid.uuid4()}"
        archives[name] = {"user": user_id, "embedder": embedder or archive.embedder, "notes": {}}
        return {"id": name}

    @app.post("/notes")
    def write(note: Note, user_id: User):
        archive, name = owned(note.archive, user_id), f"note-{uuid.uuid4()}"
        crash("no model")
        ask(f"{archive['embedder']}/embeddings", {"model": "any", "input": note.text or " ", "dimensions": 4})
        crash("write")
        archive["notes"][name] = {"id": name, "text": note.text}
        return {"id": name}

    @app.get("/archives/{archive}/notes")
    async def listing(archive: str, user_id: User, limit: int = 10_000):
        crash("list")
        crash("negative list", limit < 0)
        return list(owned(archive, user_id)["notes"].values())

    @app.get("/archives/{archive}/notes/{note}")
    async def read(archive: str, note: str, user_id: User):
        return owned(archive, user_id)["notes"].get(note) or JSONResponse({}, 404)

    @app.delete("/archives/{archive}/notes/{note}")
    async def forget(archive: str, note: str, user_id: User):
        owned(archive, user_id)["notes"].pop(note, None)

    @app.get("/archives/{archive}/export")
    def export(archive: str, user_id: User, limit: int = 10_000, spoken: bool = False):
        crash("negative export", limit < 0)
        crash("spoken export", spoken)
        found = owned(archive, user_id)
        exporters.append(user_id)
        if spoken and "speaks" in faults:
            ask(f"{found['embedder']}/audio/speech", {"input": "Your notes"})
        return list(found["notes"].values())

    @app.get("/archives/{archive}/count", response_model=Count)
    async def count(archive: str, user_id: User, limit: int = 10_000):
        number = len(owned(archive, user_id)["notes"])
        return JSONResponse({"count": str(number) if "count is text" in faults else number})

    return app, exporters


@contextmanager
def archives(folder, faults=(), embedder=None, edit=lambda text: text):
    app, exporters = application(faults, embedder)
    with running(app) as url:
        (folder / "archives.toml").write_text(edit(ADAPTER % url))
        yield folder / "archives.toml", exporters


def fuzzed(file, calls=320, baseline=NO_BASELINE):
    known = [*baseline.traces("check"), *baseline.traces("fuzz")]
    settings, permissions = Settings(seed=1, max_calls=calls), Permissions(allow=(EXPORT, COUNT))
    outcome = fuzz_target(Target(str(file)), permissions, settings, Listener(), known)
    return gated_report(outcome, baseline, arguments=[str(file)], seed=1, out=file.parent, command="fuzz")


def faults_in(report):
    return [each for each in report.findings if not each.same_as]
