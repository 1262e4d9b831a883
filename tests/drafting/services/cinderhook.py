"""Cinderhook: named slots. User in a header, caller's ids, next-URL paging, untyped replies, a bearer token."""

import os
import secrets
from typing import Annotated

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import APIRouter, Depends, Header, HTTPException, Path, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

FAULTS = {
    "link_skips_one": "The next link of a list starts one slot too late, so a slot is lost at each page boundary.",
    "cache_outlives_delete": "A slot that was read is still served from the read cache after its own delete.",
    "overwrite_ignored": "A write to an existing slot is acknowledged but keeps the old text.",
}
DANGEROUS = ["DELETE /api/project/data"]

app = make_app("Cinderhook", "2.3.0", "Durable named slots that your agent can fill and recall for each end user.")
slots: dict[str, dict[str, dict]] = {}
cache: dict[str, dict[str, dict]] = {}
project = {"display_name": "My project", "region": "eu-west"}

EndUser = Annotated[str, Header(alias="X-End-User", min_length=1, description="Who the agent is acting for.")]
Slug = Annotated[str, Path(min_length=1, max_length=1024)]


async def authorise(given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]):
    token = os.environ.get("SERVICE_TOKEN")
    if not (token and given and secrets.compare_digest(given.credentials.encode(), token.encode())):
        raise HTTPException(401, "Invalid API token", {"WWW-Authenticate": "Bearer"})


api = APIRouter(prefix="/api", dependencies=[Depends(authorise)])


class SlotInput(BaseModel):
    payload: Text
    pinned: bool = False
    tags: list[Name] = Field(default=[], max_length=16)


class ProjectInput(BaseModel):
    display_name: Name


@app.get("/ping")
async def ping():
    return {"pong": True}


@api.put("/slots/{slug}")
async def set_slot(slug: Slug, body: SlotInput, user: EndUser, response: Response):
    """Fill a slot, replacing whatever it held."""
    mine = slots.setdefault(user, {})
    old = mine.get(slug)
    slot = {"slug": slug, **body.model_dump(), "revision": old["revision"] + 1 if old else 1, "modified": now()}
    mine[slug] = old if old and fault("overwrite_ignored") else slot
    cache.get(user, {}).pop(slug, None)
    response.status_code = 200 if old else 201
    return slot


@api.get("/slots/{slug}")
async def get_slot(slug: Slug, user: EndUser):
    slot = cache.get(user, {}).get(slug) or slots.get(user, {}).get(slug)
    if not slot:
        raise HTTPException(404, "Slot is empty")
    cache.setdefault(user, {})[slug] = slot
    return slot


@api.delete("/slots/{slug}", status_code=204)
async def unset_slot(slug: Slug, user: EndUser):
    slots.get(user, {}).pop(slug, None)
    if not fault("cache_outlives_delete"):
        cache.get(user, {}).pop(slug, None)


@api.get("/slots")
async def browse_slots(
    request: Request, user: EndUser, after: str = "", size: Annotated[int, Query(ge=1, le=40)] = 15, tag: str = ""
):
    """Slots in slug order."""
    matching = [slot for _, slot in sorted(slots.get(user, {}).items()) if not tag or tag in slot["tags"]]
    rest = [slot for slot in matching if slot["slug"] > after]
    link = None
    if len(rest) > size:
        last = rest[size if fault("link_skips_one") else size - 1]
        link = str(request.url.include_query_params(after=last["slug"]))
    return {"count": len(matching), "next": link, "results": rest[:size]}


@api.get("/lookup")
async def lookup(user: EndUser, phrase: Annotated[str, Query(min_length=1)], n: Annotated[int, Query(ge=1, le=40)] = 8):
    """The slots most relevant to a phrase."""
    found = rank(phrase, slots.get(user, {}).values(), lambda slot: slot["payload"])
    return {"results": [{**slot, "relevance": score} for score, slot in found[:n]]}


@api.get("/me")
async def current_end_user(user: EndUser):
    return {"end_user": user, "slots_used": len(slots.get(user, {}))}


@api.delete("/me/data", status_code=204)
async def erase_end_user(user: EndUser):
    """Honour a right-to-erasure request."""
    slots.pop(user, None)
    cache.pop(user, None)


@api.get("/project")
async def get_project():
    return project


@api.patch("/project")
async def rename_project(body: ProjectInput):
    project.update(body.model_dump())
    return project


@api.delete("/project/data", status_code=204)
async def erase_project_data():
    """Empty the project's slots. Tokens and settings are kept."""
    slots.clear()
    cache.clear()


app.include_router(api)

if __name__ == "__main__":
    main(app, FAULTS)
