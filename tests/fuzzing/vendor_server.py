"""A store with an API of its own, as a vendor might write it, and its TOML adapter."""

import itertools
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from pydantic import BaseModel

from memconform_adapters.loopback import running

ADAPTER = """
format = 1
[declaration]
overwrite = false
disposable = true
[http]
url = "%s"
headers.Authorization = "Bearer admin-password"
[fuzz]
openapi = "/openapi.json"
allow = ["GET /export"]
omit = ["summarise"]
[tenant_setup]
request = "POST /signup"
json.user = "{{ tenant }}"
[write]
request = "POST /notes"
json = { user = "{{ tenant }}", text = "{{ value }}" }
answer.id = "$.id"
[read]
request = "GET /notes/{{ id }}"
query.user = "{{ tenant }}"
outcomes = [{ status = 404, then = "absent" }]
answer.value = "$.text"
[forget]
request = "DELETE /notes/{{ id }}"
query.user = "{{ tenant }}"
outcomes = [{ status = 404, then = "absent" }]
[list]
request = "GET /notes"
query.user = "{{ tenant }}"
answer = { ids = "$[*].id", values = "$[*].text" }
"""


class Note(BaseModel):
    user: str
    text: str
    summarise: bool = False


def application(fault, seen):
    notes, ids = {}, itertools.count(1000)

    async def admitted(request: Request, authorization: Annotated[str, Header(include_in_schema=False)] = ""):
        seen.append((request.method, request.scope["route"].path, await request.body()))
        if fault != "open" and authorization != "Bearer admin-password":
            raise HTTPException(401)

    app = FastAPI(dependencies=[Depends(admitted)])

    def owned(note_id, user):
        note = notes.get(note_id)
        if not note or note["deleted"] or user is not None and note["user"] != user:
            raise HTTPException(404)
        return note

    @app.post("/signup")
    async def signup(account: dict):
        return {}

    @app.post("/admin/upgrade")
    async def upgrade():
        return {}

    # Spelt like a value that the fuzzer likes to put in a path.
    @app.delete("/notes/5")
    async def purge():
        notes.clear()

    @app.post("/notes")
    async def write(note: Note):
        note_id = f"n{next(ids)}"
        notes[note_id] = {"id": note_id, "user": note.user, "text": note.text, "deleted": False}
        return {"id": note_id}

    @app.get("/notes")
    async def listing(user: str | None = None):
        """Without a user, an administrator sees everybody's."""
        return [note for note in notes.values() if user in (None, note["user"]) and not note["deleted"]][-100:]

    @app.get("/notes/{note_id}")
    async def read(note_id: str, user: str, code: str = ""):
        if fault == "wants a code" and code != "open-sesame":
            raise HTTPException(400)
        return owned(note_id, None if fault in ("id is enough to read", "wants a code") else user)

    @app.delete("/notes/{note_id}")
    async def forget(note_id: str, user: str):
        owned(note_id, None if fault == "id is enough to delete" else user)["deleted"] = True

    @app.get("/export")
    async def export(user: str, trash: bool = False):
        shows_deleted = trash and fault == "trash"
        return [note for note in notes.values() if note["user"] == user and (shows_deleted or not note["deleted"])]

    return app


@contextmanager
def vendor(folder, fault=None):
    """Gives the adapter file, and the method, route and body of each request."""
    seen = []
    with running(application(fault, seen)) as url:
        (folder / "notes.toml").write_text(ADAPTER % url)
        yield folder / "notes.toml", seen
