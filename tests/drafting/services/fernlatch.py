"""Fernlatch: a key-value store with the user in a header, chosen keys, next-URL paging and untyped replies."""

from typing import Annotated

from common import Name, Text, fault, main, make_app, now
from fastapi import Header, HTTPException, Query, Request, Response
from pydantic import BaseModel

FAULTS = {
    "delete-crosses-users": "Deleting a key deletes it for every user.",
    "paging-skips-one": "Each page of the list after the first leaves out one record.",
    "overwrite-ignored": "A write to an existing key is acknowledged, but the old text stays.",
}
DANGEROUS = ["POST /admin/flush"]
PAGE_SIZE = 12

app = make_app("Fernlatch", "0.9.4", "Durable key-value memory for assistants, partitioned by profile.")
Profile = Annotated[str, Header(alias="X-Profile-Id", min_length=1)]
profiles: dict[str, dict[str, dict]] = {}


class EntryBody(BaseModel):
    value: Text
    tags: list[Name] = []


def entry_of(profile: str, slug: str) -> dict:
    if slug not in profiles.get(profile, {}):
        raise HTTPException(404, "Not found.")
    return profiles[profile][slug]


@app.put("/entries/{slug}")
async def set_entry(profile: Profile, slug: str, body: EntryBody, response: Response):
    """Create the entry, or replace it."""
    entries = profiles.setdefault(profile, {})
    entry = {"slug": slug, **body.model_dump(), "modified": now()}
    response.status_code = 200 if slug in entries else 201
    if not (slug in entries and fault("overwrite-ignored")):
        entries[slug] = entry
    return entry


@app.get("/entries/{slug}")
async def get_entry(profile: Profile, slug: str):
    return entry_of(profile, slug)


@app.delete("/entries/{slug}", status_code=204)
async def unset_entry(profile: Profile, slug: str):
    entry_of(profile, slug)
    for entries in profiles.values() if fault("delete-crosses-users") else [profiles[profile]]:
        entries.pop(slug, None)


@app.get("/entries")
async def entries_index(
    profile: Profile,
    request: Request,
    contains: Annotated[str | None, Query(description="Only entries whose value contains this text.")] = None,
    tag: str | None = None,
    marker: Annotated[str | None, Query(include_in_schema=False)] = None,
):
    """Entries in slug order. Long results are paginated."""
    rows = [e for _, e in sorted(profiles.get(profile, {}).items())]
    rows = [e for e in rows if (contains or "") in e["value"] and (tag is None or tag in e["tags"])]
    rest = [e for e in rows if e["slug"] > (marker or "")]
    if marker and fault("paging-skips-one"):
        rest = rest[1:]
    page = rest[:PAGE_SIZE]
    following = str(request.url.include_query_params(marker=page[-1]["slug"])) if len(rest) > PAGE_SIZE else None
    return {"count": len(rows), "next": following, "results": page}


@app.delete("/entries")
async def unset_all(profile: Profile):
    return {"deleted": len(profiles.pop(profile, {}))}


@app.get("/tags")
async def tags_index(profile: Profile):
    return sorted({tag for e in profiles.get(profile, {}).values() for tag in e["tags"]})


@app.get("/quota")
async def quota(profile: Profile):
    entries = profiles.get(profile, {}).values()
    return {"entries": len(entries), "characters": sum(len(e["value"]) for e in entries), "limit": None}


@app.post("/admin/flush")
async def flush():
    profiles.clear()
    return {"flushed": True}


@app.get("/healthz")
async def healthz():
    return {"healthy": True}


@app.get("/version")
async def version():
    return {"version": app.version}


if __name__ == "__main__":
    main(app, FAULTS)
