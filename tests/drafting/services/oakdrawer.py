"""Oakdrawer: two nested containers (a named contact, then a thread with an assigned id), typed, with page tokens."""

import itertools
import secrets
from typing import Annotated, Literal

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import HTTPException, Query
from pydantic import BaseModel, Field

FAULTS = {
    "erased-returns": "Deleting a user leaves its containers, which come back when the user is made again.",
    "delete-takes-next": "Deleting a record also deletes the one written after it.",
}
DANGEROUS: list[str] = []

app = make_app("Oakdrawer", "3.0.2", "Conversation memory. A contact has threads, and a thread has turns.")
THREADS = "/v3/contacts/{contact_ref}/threads"
TURNS = THREADS + "/{thread_id}/turns"


class Contact(BaseModel):
    contact_ref: str = Field(pattern=r"^[\w@+-][\w.@+-]*$", max_length=256, description="Your own id for this user.")
    display_name: Name | None = None


class NewThread(BaseModel):
    topic: Name | None = None


class Thread(NewThread):
    thread_id: str


class NewTurn(BaseModel):
    speaker: Literal["human", "assistant"]
    utterance: Text


class Turn(NewTurn):
    turn_id: str
    thread_id: str
    recorded_at: str


class TurnPage(BaseModel):
    turns: list[Turn]
    next_page_token: str = Field(description="Empty on the last page.")


contacts: dict[str, Contact] = {}
threads: dict[str, dict[str, tuple[Thread, dict[str, Turn]]]] = {}
serial = itertools.count(1)


def need(table: dict, key: str, what: str):
    if key not in table:
        raise HTTPException(404, f"{what} does not exist")
    return table[key]


def threads_of(contact_ref: str) -> dict[str, tuple[Thread, dict[str, Turn]]]:
    need(contacts, contact_ref, "Contact")
    return threads.setdefault(contact_ref, {})


def turns_of(contact_ref: str, thread_id: str) -> dict[str, Turn]:
    return need(threads_of(contact_ref), thread_id, "Thread")[1]


@app.post("/v3/contacts", status_code=201)
async def register_contact(body: Contact) -> Contact:
    if body.contact_ref in contacts:
        raise HTTPException(409, "Contact already exists")
    contacts[body.contact_ref] = body
    return body


@app.get("/v3/contacts/{contact_ref}")
async def get_contact(contact_ref: str) -> Contact:
    return need(contacts, contact_ref, "Contact")


@app.delete("/v3/contacts/{contact_ref}", status_code=204)
async def delete_contact(contact_ref: str) -> None:
    """Delete the contact with all of its threads."""
    need(contacts, contact_ref, "Contact")
    del contacts[contact_ref]
    if not fault("erased-returns"):
        threads.pop(contact_ref, None)


@app.post(THREADS, status_code=201)
async def open_thread(contact_ref: str, body: NewThread) -> Thread:
    thread = Thread(thread_id=f"th_{secrets.token_hex(8)}", topic=body.topic)
    threads_of(contact_ref)[thread.thread_id] = (thread, {})
    return thread


@app.get(THREADS)
async def list_threads(contact_ref: str) -> list[Thread]:
    return [thread for thread, _ in threads_of(contact_ref).values()]


@app.delete(THREADS + "/{thread_id}", status_code=204)
async def delete_thread(contact_ref: str, thread_id: str) -> None:
    turns_of(contact_ref, thread_id)
    del threads[contact_ref][thread_id]


@app.post(TURNS, status_code=201)
async def append_turn(contact_ref: str, thread_id: str, body: NewTurn) -> Turn:
    turn = Turn(turn_id=f"tn_{next(serial):010d}", thread_id=thread_id, recorded_at=now(), **body.model_dump())
    turns_of(contact_ref, thread_id)[turn.turn_id] = turn
    return turn


@app.get(TURNS)
async def list_turns(
    contact_ref: str, thread_id: str, page_token: str = "", page_size: Annotated[int, Query(ge=1, le=40)] = 20
) -> TurnPage:
    rest = [t for t in turns_of(contact_ref, thread_id).values() if t.turn_id > page_token]
    token = rest[page_size - 1].turn_id if len(rest) > page_size else ""
    return TurnPage(turns=rest[:page_size], next_page_token=token)


@app.get(TURNS + "/{turn_id}")
async def get_turn(contact_ref: str, thread_id: str, turn_id: str) -> Turn:
    return need(turns_of(contact_ref, thread_id), turn_id, "Turn")


@app.delete(TURNS + "/{turn_id}", status_code=204)
async def delete_turn(contact_ref: str, thread_id: str, turn_id: str) -> None:
    turns = turns_of(contact_ref, thread_id)
    need(turns, turn_id, "Turn")
    for doomed in [t for t in turns if t >= turn_id][: 2 if fault("delete-takes-next") else 1]:
        del turns[doomed]


@app.get("/v3/contacts/{contact_ref}/search")
async def search_turns(contact_ref: str, q: Annotated[str, Query(min_length=1)]) -> list[Turn]:
    """The 20 best matches across the contact's threads."""
    turns = (t for _, held in threads_of(contact_ref).values() for t in held.values())
    return [turn for _, turn in rank(q, turns, lambda t: t.utterance)[:20]]


@app.get("/v3/metrics")
async def metrics() -> dict[str, int]:
    return {"contacts": len(contacts), "threads": sum(map(len, threads.values()))}


@app.get("/status")
async def status() -> dict[str, str]:
    return {"state": "serving", "version": app.version}


if __name__ == "__main__":
    main(app, FAULTS)
