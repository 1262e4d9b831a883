"""Birchdesk: contacts hold cases, which hold remarks. Both are made first; deleting a contact destroys all of it."""

from typing import Annotated
from uuid import uuid4

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import HTTPException, Query
from pydantic import BaseModel

FAULTS = {
    "orphaned-cases": "Deleting a contact leaves its cases, which come back when the handle is registered again.",
    "pages-rounded-down": "The page count is rounded down and clamps the page, so a partial last page is unreachable.",
    "wording-clipped": "A new remark is cut to 2,000 characters without notice.",
}
DANGEROUS = []


class Contact(BaseModel):
    handle: Name
    full_name: Name | None = None


class CaseIn(BaseModel):
    subject: Name


class Case(CaseIn):
    case_id: str


class RemarkIn(BaseModel):
    wording: Text
    pinned: bool = False


class Remark(RemarkIn):
    remark_id: str
    case_id: str
    logged_at: str


class RemarkPage(BaseModel):
    remarks: list[Remark]
    page: int
    page_count: int


app = make_app("Birchdesk", "2.6.0", "Customer memory for support agents, organised by contact and case.")
CONTACT = "/api/v2/contacts/{handle}"
REMARKS = CONTACT + "/cases/{case_id}/remarks"
contacts: dict[str, Contact] = {}
cases: dict[str, dict[str, tuple[Case, dict[str, Remark]]]] = {}


def need(table: dict, key: str, kind: str):
    if key not in table:
        raise HTTPException(404, f"{kind} not found")
    return table[key]


def cases_of(handle: str) -> dict[str, tuple[Case, dict[str, Remark]]]:
    need(contacts, handle, "Contact")
    return cases[handle]


def remarks_of(handle: str, case_id: str) -> dict[str, Remark]:
    return need(cases_of(handle), case_id, "Case")[1]


@app.post("/api/v2/contacts", status_code=201, tags=["contacts"])
async def register_contact(contact: Contact) -> Contact:
    if "/" in contact.handle or contact.handle in {".", ".."}:
        raise HTTPException(400, "The handle must be usable as a URL segment")
    if contact.handle in contacts:
        raise HTTPException(409, "Handle already registered")
    contacts[contact.handle] = contact
    cases.setdefault(contact.handle, {})
    return contact


@app.get(CONTACT, tags=["contacts"])
async def show_contact(handle: str) -> Contact:
    return need(contacts, handle, "Contact")


@app.delete(CONTACT, status_code=204, tags=["contacts"])
async def remove_contact(handle: str) -> None:
    """Removes the contact together with their cases and remarks."""
    need(contacts, handle, "Contact")
    del contacts[handle]
    if not fault("orphaned-cases"):
        del cases[handle]


@app.post(CONTACT + "/cases", status_code=201, tags=["cases"])
async def open_case(handle: str, body: CaseIn) -> Case:
    case = Case(case_id=str(uuid4()), subject=body.subject)
    cases_of(handle)[case.case_id] = (case, {})
    return case


@app.get(CONTACT + "/cases", tags=["cases"])
async def list_cases(handle: str) -> list[Case]:
    return [case for case, _ in cases_of(handle).values()]


@app.post(REMARKS, status_code=201, tags=["remarks"])
async def log_remark(handle: str, case_id: str, body: RemarkIn) -> Remark:
    wording = body.wording[:2000] if fault("wording-clipped") else body.wording
    remark = Remark(remark_id=str(uuid4()), case_id=case_id, wording=wording, pinned=body.pinned, logged_at=now())
    remarks_of(handle, case_id)[remark.remark_id] = remark
    return remark


@app.get(REMARKS + "/{remark_id}", tags=["remarks"])
async def show_remark(handle: str, case_id: str, remark_id: str) -> Remark:
    return need(remarks_of(handle, case_id), remark_id, "Remark")


@app.put(REMARKS + "/{remark_id}", tags=["remarks"])
async def amend_remark(handle: str, case_id: str, remark_id: str, body: RemarkIn) -> Remark:
    remark = await show_remark(handle, case_id, remark_id)
    remark.wording, remark.pinned = body.wording, body.pinned
    return remark


@app.delete(REMARKS + "/{remark_id}", status_code=204, tags=["remarks"])
async def remove_remark(handle: str, case_id: str, remark_id: str) -> None:
    await show_remark(handle, case_id, remark_id)
    del remarks_of(handle, case_id)[remark_id]


@app.get(CONTACT + "/remarks", tags=["remarks"])
async def list_remarks(handle: str, page: Annotated[int, Query(ge=1)] = 1, matching: str | None = None) -> RemarkPage:
    """Remarks from all of the contact's cases, 15 to a page. With `matching`, only relevant ones, best first."""
    rows = [remark for _, held in cases_of(handle).values() for remark in held.values()]
    if matching:
        rows = [remark for _, remark in rank(matching, rows, lambda r: r.wording)]
    count = max(1, (len(rows) + 14) // 15)
    if fault("pages-rounded-down"):
        count = max(1, len(rows) // 15)
        page = min(page, count)
    return RemarkPage(remarks=rows[(page - 1) * 15 : page * 15], page=page, page_count=count)


@app.get("/api/v2/plan", tags=["service"])
async def show_plan() -> dict[str, str]:
    return {"tier": "team", "region": "eu-1"}


@app.get("/api/v2/ping", tags=["service"])
async def ping() -> dict[str, str]:
    return {"pong": now()}


if __name__ == "__main__":
    main(app, FAULTS)
