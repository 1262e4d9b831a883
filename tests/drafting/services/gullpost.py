"""Gullpost: Django REST style, with the user in the query, numeric ids, next-URL paging and undocumented replies."""

import secrets
from typing import Annotated

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import HTTPException, Query, Request
from pydantic import BaseModel

FAULTS = {
    "soft-delete-listed": "A deleted clipping is hidden from read and search, but the list still shows it.",
    "bulk-first-page": "Deleting all of a profile's clippings removes only the first 25.",
    "profile-case-folded": "Profiles that differ only in letter case share their clippings.",
}
DANGEROUS = ["DELETE /api/storage/"]
PAGE_SIZE = 25


class ClippingRequest(BaseModel):
    excerpt: Text
    keywords: list[Name] = []


class PatchedClippingRequest(BaseModel):
    excerpt: Text | None = None
    keywords: list[Name] | None = None


class HookRequest(BaseModel):
    target_url: Name
    event: Name = "clipping.created"


app = make_app("Gullpost", "0.9.3", "Self-hosted long-term memory for assistants.")
Profile = Annotated[str, Query(min_length=1, max_length=1024, description="Whose clippings to work with.")]
clippings: dict[str, dict[int, dict]] = {}
hidden: set[int] = set()
hooks: dict[int, dict] = {}


def shelf(profile: str) -> dict[int, dict]:
    return clippings.setdefault(profile.lower() if fault("profile-case-folded") else profile, {})


def new_pk() -> int:
    """Random, because a shared counter would tell one profile how much the others write."""
    return 10**14 + secrets.randbelow(9 * 10**14)


@app.get("/api/clippings/", tags=["clippings"])
async def clippings_list(request: Request, profile: Profile, start: Annotated[int, Query(ge=0)] = 0):
    rows = list(reversed(shelf(profile).values()))
    end = start + PAGE_SIZE
    return {
        "count": len(rows),
        "next": str(request.url.include_query_params(start=end)) if end < len(rows) else None,
        "previous": str(request.url.include_query_params(start=max(start - PAGE_SIZE, 0))) if start else None,
        "results": rows[start:end],
    }


@app.post("/api/clippings/", status_code=201, tags=["clippings"])
async def clippings_create(profile: Profile, body: ClippingRequest):
    row = {"pk": new_pk(), **body.model_dump(), "date_added": now()}
    shelf(profile)[row["pk"]] = row
    return row


@app.get("/api/clippings/similar/", tags=["clippings"])
async def clippings_similar(profile: Profile, to: Text):
    """The ten clippings closest to the given text."""
    rows = [row for pk, row in shelf(profile).items() if pk not in hidden]
    return [row | {"similarity": score} for score, row in rank(to, rows, lambda r: r["excerpt"])[:10]]


@app.delete("/api/clippings/bulk/", tags=["clippings"])
async def clippings_bulk_destroy(profile: Profile):
    """Delete every clipping of the profile."""
    rows = shelf(profile)
    doomed = list(rows)[:PAGE_SIZE] if fault("bulk-first-page") else list(rows)
    for pk in doomed:
        del rows[pk]
    return {"deleted": len(doomed)}


@app.get("/api/clippings/{pk}/", tags=["clippings"])
async def clippings_retrieve(pk: int, profile: Profile):
    if pk not in shelf(profile) or pk in hidden:
        raise HTTPException(404, "Not found.")
    return shelf(profile)[pk]


@app.patch("/api/clippings/{pk}/", tags=["clippings"])
async def clippings_partial_update(pk: int, profile: Profile, body: PatchedClippingRequest):
    row = await clippings_retrieve(pk, profile)
    row.update(body.model_dump(exclude_none=True))
    return row


@app.delete("/api/clippings/{pk}/", status_code=204, tags=["clippings"])
async def clippings_destroy(pk: int, profile: Profile):
    await clippings_retrieve(pk, profile)
    if fault("soft-delete-listed"):
        hidden.add(pk)
    else:
        del shelf(profile)[pk]


@app.get("/api/keywords/", tags=["keywords"])
async def keywords_list(profile: Profile):
    return sorted({word for row in shelf(profile).values() for word in row["keywords"]})


@app.get("/api/hooks/", tags=["hooks"])
async def hooks_list():
    return list(hooks.values())


@app.post("/api/hooks/", status_code=201, tags=["hooks"])
async def hooks_create(body: HookRequest):
    # Hooks are only recorded: a test subject never calls out.
    hook = {"pk": new_pk(), **body.model_dump()}
    hooks[hook["pk"]] = hook
    return hook


@app.delete("/api/hooks/{pk}/", status_code=204, tags=["hooks"])
async def hooks_destroy(pk: int):
    if hooks.pop(pk, None) is None:
        raise HTTPException(404, "Not found.")


@app.get("/api/storage/", tags=["storage"])
async def storage_retrieve():
    return {"backend": "locmem", "healthy": True}


@app.delete("/api/storage/", status_code=204, tags=["storage"])
async def storage_destroy():
    for table in (clippings, hidden, hooks):
        table.clear()


if __name__ == "__main__":
    main(app, FAULTS)
