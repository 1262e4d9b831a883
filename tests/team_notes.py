"""The service that "Hosted services" and "Logs" in docs/toml.md map, and their file."""

import re
import secrets
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Query
from pydantic import BaseModel
from support import ROOT

from memconform_adapters.loopback import running

ADMIN_KEY = "the-admin-key"


class Name(BaseModel):
    name: str


class Note(BaseModel):
    text: str
    tags: dict[str, str] = {}


def blocks(heading):
    """The examples in a section of docs/toml.md."""
    section = (ROOT / "docs/toml.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```toml\n(.*?)```", section, re.DOTALL)


def application(faults, teams):
    app = FastAPI()

    async def signed_in(authorization: Annotated[str, Header()] = ""):
        if not (team := teams.get(authorization.removeprefix("Bearer "))):
            raise HTTPException(401)
        return team

    Team = Annotated[SimpleNamespace, Depends(signed_in)]

    def notes_of(team, member):
        if member not in team.members:
            raise HTTPException(404)
        return [note for note in team.notes.values() if note["member"] == member]

    def audit(team, action, note_id):
        team.events.append({"number": len(team.events) + 1, "action": action, "note": {"id": note_id}})

    def remove(team, note_id, audited=True):
        team.deleted += [team.notes[note_id]] if note_id in team.notes else []
        if team.notes.pop(note_id, None) and audited:
            audit(team, "removed", note_id)

    @app.post("/teams")
    async def sign_up(_: Name, authorization: Annotated[str, Header()] = ""):
        if authorization != f"Bearer {ADMIN_KEY}":
            raise HTTPException(401)
        token = f"team-token-{secrets.token_hex(12)}"
        teams[token] = SimpleNamespace(token=token, members=set(), notes={}, events=[], jobs={}, reports={}, deleted=[])
        return {"token": token}

    @app.delete("/team")
    async def close(team: Team):
        del teams[team.token]

    @app.put("/members/{member}")
    async def join(team: Team, member: str):
        team.members.add(member)

    @app.post("/members/{member}/notes")
    async def add(team: Team, member: str, notes: list[Note]):
        notes_of(team, member)
        ids = [secrets.token_hex(8) for _ in notes]
        for note_id, note in zip(ids, notes, strict=True):
            team.notes[note_id] = {"id": note_id, "member": member, "text": note.text, "tags": note.tags}
            audit(team, "added", note_id)
        return {"ids": ids}

    @app.get("/notes/{note_id}")
    async def read(team: Team, note_id: str):
        for holder in teams.values() if "any id" in faults else [team]:
            if note_id in holder.notes:
                return holder.notes[note_id]
        raise HTTPException(403 if any(note_id in other.notes for other in teams.values()) else 404)

    @app.delete("/notes/{note_id}")
    async def delete(team: Team, note_id: str):
        if note_id not in team.notes:
            raise HTTPException(404)
        remove(team, note_id)

    @app.post("/bin")
    async def throw_away(team: Team, ids: list[str]):
        for note_id in ids:
            remove(team, note_id, audited="silent bin" not in faults)

    @app.get("/members/{member}/notes")
    async def listing(team: Team, member: str, tag: Annotated[list[str], Query()] = ()):
        notes = notes_of(team, member)
        return {"notes": [note for note in notes if {*tag} <= {"=".join(pair) for pair in note["tags"].items()}]}

    @app.delete("/members/{member}/notes")
    async def erase(team: Team, member: str):
        team.jobs[job := secrets.token_hex(8)] = [note["id"] for note in notes_of(team, member)]
        return {"job": job}

    @app.get("/jobs/{job}")
    async def work(team: Team, job: str):
        """Half of what is left at each poll, so that an adapter which does not wait leaves notes behind."""
        left = team.jobs.get(job, [])
        for _ in range((len(left) + 1) // 2):
            remove(team, left.pop(0))
        return {"done": not left}

    @app.get("/members/{member}/digest")
    async def digest(team: Team, member: str):
        deleted = [note for note in team.deleted if note["member"] == member and "shows deleted" in faults]
        return [note["text"] for note in (*notes_of(team, member), *deleted)]

    @app.get("/members/{member}/report")
    async def report(team: Team, member: str):
        fresh = " ".join(note["text"] for note in notes_of(team, member))
        return team.reports.setdefault(member, fresh) if fresh and "cached report" in faults else fresh

    @app.get("/audit")
    async def events(team: Team, after: int = 0):
        return {"events": team.events[after : after + 50], "more": len(team.events) > after + 50}

    return app


@contextmanager
def team_notes(folder, monkeypatch, faults=(), edit=lambda text: text):
    """Gives the adapter file, and the teams that the service has."""
    monkeypatch.setenv("NOTES_ADMIN_KEY", ADMIN_KEY)
    teams = {}
    with running(application(faults, teams)) as url:
        text = blocks("Hosted services")[0].replace("http://127.0.0.1:8000", url) + blocks("Logs")[0]
        (folder / "notes.toml").write_text(edit(text))
        yield folder / "notes.toml", teams
