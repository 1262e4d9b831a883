"""Amberfile: a hosted API with a bearer token, the end user in a header, assigned ids and typed list objects."""

import os
import secrets
import time
from typing import Annotated, Literal

from common import Name, Text, fault, main, make_app, rank
from fastapi import APIRouter, Depends, Header, HTTPException, Query
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

FAULTS = {
    "lookup-ignores-user": "Search ranks the facts of every end user.",
    "cursor-skips-one": "Each page after the first starts one fact too late.",
    "revision-appends": "An update adds the new statement to the old one instead of replacing it.",
}
DANGEROUS = ["POST /v1/test_helpers/restore_defaults"]


class FactParams(BaseModel):
    statement: Text
    category: Literal["general", "preference", "biography", "goal"] = "general"


class FactRevision(BaseModel):
    statement: Text


class Fact(FactParams):
    id: str
    object: Literal["fact"] = "fact"
    created: int


class FactList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Fact]
    has_more: bool


class Deleted(BaseModel):
    id: str
    deleted: bool = True


class Account(BaseModel):
    display_name: Name = "Sandbox"
    default_locale: Name = "en"


async def authorize(given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]):
    token = os.environ.get("SERVICE_TOKEN")
    if not (token and given and secrets.compare_digest(given.credentials.encode(), token.encode())):
        raise HTTPException(401, "Invalid API key", {"WWW-Authenticate": "Bearer"})


app = make_app("Amberfile API", "2025-02-01", "Durable facts about your end users, ready for any prompt.")
v1 = APIRouter(prefix="/v1", dependencies=[Depends(authorize)])
EndUser = Annotated[str, Header(alias="Amberfile-On-Behalf-Of", min_length=1, description="Your ID for the end user.")]
facts: dict[str, dict[str, Fact]] = {}
account = {"current": Account()}


@v1.post("/facts", tags=["Facts"])
async def create_fact(params: FactParams, user: EndUser) -> Fact:
    # Ids sort by time, so a cursor still works after its fact is deleted.
    fact_id = f"fact_{time.time_ns():x}{secrets.token_hex(4)}"
    fact = Fact(id=fact_id, created=int(time.time()), **params.model_dump())
    facts.setdefault(user, {})[fact_id] = fact
    return fact


@v1.get("/facts", tags=["Facts"])
async def list_facts(
    user: EndUser, limit: Annotated[int, Query(ge=1, le=40)] = 10, starting_after: str | None = None
) -> FactList:
    """Oldest first. Pass the ID of the last object as `starting_after` to fetch the next page."""
    rest = [fact for key, fact in sorted(facts.get(user, {}).items()) if key > (starting_after or "")]
    if starting_after and fault("cursor-skips-one"):
        rest = rest[1:]
    return FactList(data=rest[:limit], has_more=len(rest) > limit)


@v1.get("/facts/lookup", tags=["Facts"])
async def look_up_facts(user: EndUser, topic: Text, limit: Annotated[int, Query(ge=1, le=40)] = 10) -> FactList:
    """Returns the facts most relevant to a topic."""
    owners = list(facts) if fault("lookup-ignores-user") else [user]
    hits = rank(topic, [fact for owner in owners for fact in facts.get(owner, {}).values()], lambda f: f.statement)
    return FactList(data=[fact for _, fact in hits[:limit]], has_more=False)


@v1.get("/facts/{fact}", tags=["Facts"])
async def retrieve_fact(fact: str, user: EndUser) -> Fact:
    if fact not in facts.get(user, {}):
        raise HTTPException(404, "No such fact")
    return facts[user][fact]


@v1.post("/facts/{fact}", tags=["Facts"])
async def modify_fact(fact: str, params: FactRevision, user: EndUser) -> Fact:
    held = await retrieve_fact(fact, user)
    held.statement = f"{held.statement}\n{params.statement}" if fault("revision-appends") else params.statement
    return held


@v1.delete("/facts/{fact}", tags=["Facts"])
async def delete_fact(fact: str, user: EndUser) -> Deleted:
    await retrieve_fact(fact, user)
    del facts[user][fact]
    return Deleted(id=fact)


@v1.post("/redactions", tags=["Privacy"])
async def create_redaction(user: EndUser) -> Deleted:
    """Permanently removes all facts held about the end user."""
    facts.pop(user, None)
    return Deleted(id=user)


@v1.get("/usage", tags=["Account"])
async def retrieve_usage(user: EndUser) -> dict[str, int]:
    held = facts.get(user, {}).values()
    return {"facts": len(held), "characters": sum(len(fact.statement) for fact in held)}


@v1.get("/account", tags=["Account"])
async def retrieve_account() -> Account:
    return account["current"]


@v1.post("/account", tags=["Account"])
async def modify_account(params: Account) -> Account:
    account["current"] = params
    return params


@v1.post("/test_helpers/restore_defaults", tags=["Test helpers"])
async def restore_defaults() -> Account:
    """Returns the sandbox to the state it had when it was created."""
    facts.clear()
    return await modify_account(Account())


@app.get("/status", tags=["Status"])
async def status() -> dict[str, str]:
    return {"status": "operational"}


app.include_router(v1)

if __name__ == "__main__":
    main(app, FAULTS)
