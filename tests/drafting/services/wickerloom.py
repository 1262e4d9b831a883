"""Wickerloom: contacts hold journals, which hold passages. Both levels are made first. Page numbers, typed replies."""

from typing import Annotated, Literal
from uuid import uuid4

from common import Name, Text, fault, main, make_app, now
from fastapi import HTTPException, Query
from pydantic import BaseModel, Field

FAULTS = {
    "orphans_return": "Deleting a contact leaves its journals, which return when the same handle is registered again.",
    "last_page_lost": "The page count rounds down, and pages beyond it are empty, so a last partial page is lost.",
    "long_text_cut": "A new passage is silently cut to 4,000 characters.",
}
DANGEROUS = ["POST /v2/sandbox/reseed"]

app = make_app("Wickerloom", "2.0.4", "Long-term journals about the contacts that your assistant talks to.")
CONTACT = "/v2/contacts/{handle}"
PASSAGES = CONTACT + "/journals/{journal_slug}/passages"


class Contact(BaseModel):
    handle: Name = Field(description="Your own identifier for this person.")
    locale: Name = "en"


class Journal(BaseModel):
    slug: Name = Field(description="Unique within the contact.")
    title: Name | None = None


class Draft(BaseModel):
    speaker: Literal["human", "assistant", "tool"]
    prose: Text


class Passage(Draft):
    uuid: str
    written_at: str


class PassagePage(BaseModel):
    passages: list[Passage]
    page: int
    page_count: int


contacts: dict[str, Contact] = {}
journals: dict[str, dict[str, tuple[Journal, dict[str, Passage]]]] = {}


def need(table: dict, key: str, kind: str):
    if key not in table:
        raise HTTPException(404, f"{kind} not found")
    return table[key]


def journals_of(handle: str) -> dict[str, tuple[Journal, dict[str, Passage]]]:
    need(contacts, handle, "Contact")
    return journals.setdefault(handle, {})


def passages_of(handle: str, slug: str) -> dict[str, Passage]:
    return need(journals_of(handle), slug, "Journal")[1]


@app.post("/v2/contacts", status_code=201, tags=["Contacts"])
async def register_contact(contact: Contact) -> Contact:
    if contact.handle in contacts:
        raise HTTPException(409, "Handle already registered")
    return contacts.setdefault(contact.handle, contact)


@app.get(CONTACT, tags=["Contacts"])
async def retrieve_contact(handle: str) -> Contact:
    return need(contacts, handle, "Contact")


@app.delete(CONTACT, status_code=204, tags=["Contacts"])
async def remove_contact(handle: str) -> None:
    """Permanently removes the contact along with their journals."""
    need(contacts, handle, "Contact")
    del contacts[handle]
    if not fault("orphans_return"):
        journals.pop(handle, None)


@app.post(CONTACT + "/journals", status_code=201, tags=["Journals"])
async def open_journal(handle: str, journal: Journal) -> Journal:
    """Opening a journal that already exists returns it unchanged."""
    return journals_of(handle).setdefault(journal.slug, (journal, {}))[0]


@app.get(CONTACT + "/journals", tags=["Journals"])
async def list_journals(handle: str) -> list[Journal]:
    return [journal for journal, _ in journals_of(handle).values()]


@app.post(PASSAGES, status_code=201, tags=["Passages"])
async def append_passage(handle: str, journal_slug: str, draft: Draft) -> Passage:
    prose = draft.prose[:4000] if fault("long_text_cut") else draft.prose
    passage = Passage(uuid=str(uuid4()), speaker=draft.speaker, prose=prose, written_at=now())
    passages_of(handle, journal_slug)[passage.uuid] = passage
    return passage


@app.get(PASSAGES, tags=["Passages"])
async def list_passages(
    handle: str,
    journal_slug: str,
    page: Annotated[int, Query(ge=1)] = 1,
    per_page: Annotated[int, Query(ge=1, le=25)] = 10,
) -> PassagePage:
    held = list(passages_of(handle, journal_slug).values())
    count = max(1, (len(held) + (0 if fault("last_page_lost") else per_page - 1)) // per_page)
    shown = held[(page - 1) * per_page : page * per_page] if page <= count else []
    return PassagePage(passages=shown, page=page, page_count=count)


@app.get(PASSAGES + "/{passage_uuid}", tags=["Passages"])
async def retrieve_passage(handle: str, journal_slug: str, passage_uuid: str) -> Passage:
    return need(passages_of(handle, journal_slug), passage_uuid, "Passage")


@app.delete(PASSAGES + "/{passage_uuid}", status_code=204, tags=["Passages"])
async def strike_passage(handle: str, journal_slug: str, passage_uuid: str) -> None:
    if not passages_of(handle, journal_slug).pop(passage_uuid, None):
        raise HTTPException(404, "Passage not found")


@app.get("/healthz", tags=["Platform"])
async def healthz() -> dict[str, str]:
    return {"status": "up"}


@app.get("/v2/locales", tags=["Platform"])
async def suggested_locales() -> list[str]:
    return ["de", "en", "es", "fr", "ja"]


@app.post("/v2/sandbox/reseed", status_code=204, tags=["Platform"])
async def reseed_sandbox() -> None:
    """Returns this environment to the state it was provisioned in."""
    contacts.clear()
    journals.clear()


if __name__ == "__main__":
    main(app, FAULTS)
