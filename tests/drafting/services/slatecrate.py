"""Slatecrate: one container for each user, chosen ids, batch writes, offset paging and untyped envelopes."""

from typing import Annotated, Literal

from common import Text, fault, main, make_app, now, rank
from fastapi import HTTPException, Query
from pydantic import BaseModel, Field

FAULTS = {
    "old-text-in-search": "After an update, search still gives the text from before it.",
    "erase-leaves-index": "Deleting a container leaves its search index, which a new one of that name inherits.",
    "newlines-collapsed": "A write turns each run of white space into one space.",
}
DANGEROUS = ["POST /reset", "DELETE /vaults"]

app = make_app("Slatecrate", "0.14.0", "Retrieval memory for agents. Create one vault for each end user.")
Handle = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-][A-Za-z0-9._-]*$", max_length=128)]
vaults: dict[str, dict] = {}
passages: dict[str, dict[str, dict]] = {}
indexes: dict[str, dict[str, dict]] = {}


class VaultSpec(BaseModel):
    name: Handle
    metric: Literal["cosine", "dot"] = "cosine"


class Passage(BaseModel):
    uid: Handle
    text: Text


class Upsert(BaseModel):
    passages: list[Passage] = Field(min_length=1, max_length=100)


class Retrieve(BaseModel):
    query_text: Text
    k: int = Field(5, ge=1, le=50)


def done(payload=None):
    return {"status": "ok", "payload": payload}


def held(vault: str) -> dict[str, dict]:
    if vault not in vaults:
        raise HTTPException(404, "Unknown vault")
    return passages[vault]


@app.post("/vaults")
async def create_vault(spec: VaultSpec):
    if spec.name in vaults:
        raise HTTPException(409, "A vault with this name exists")
    vaults[spec.name] = {**spec.model_dump(), "created": now()}
    passages[spec.name] = {}
    indexes.setdefault(spec.name, {})
    return done(vaults[spec.name])


@app.get("/vaults/{vault}")
async def describe_vault(vault: str):
    return done({"size": len(held(vault)), **vaults[vault]})


@app.delete("/vaults/{vault}")
async def drop_vault(vault: str):
    held(vault)
    del vaults[vault], passages[vault]
    if not fault("erase-leaves-index"):
        del indexes[vault]
    return done()


@app.post("/vaults/{vault}/passages")
async def upsert_passages(vault: str, body: Upsert):
    """Insert passages. One whose uid is taken replaces the earlier passage."""
    store = held(vault)
    for passage in body.passages:
        text = " ".join(passage.text.split()) if fault("newlines-collapsed") else passage.text
        row = {"uid": passage.uid, "text": text, "indexed": now()}
        if not (passage.uid in store and fault("old-text-in-search")):
            indexes[vault][passage.uid] = row
        store[passage.uid] = row
    return done({"upserted": len(body.passages)})


@app.get("/vaults/{vault}/passages")
async def scan_passages(
    vault: str, skip: Annotated[int, Query(ge=0)] = 0, take: Annotated[int, Query(ge=1, le=50)] = 25
):
    return done({"passages": list(held(vault).values())[skip : skip + take]})


@app.get("/vaults/{vault}/passages/{uid}")
async def fetch_passage(vault: str, uid: str):
    if uid not in held(vault):
        raise HTTPException(404, "Unknown passage")
    return done(passages[vault][uid])


@app.delete("/vaults/{vault}/passages/{uid}")
async def drop_passage(vault: str, uid: str):
    existed = held(vault).pop(uid, None) is not None
    indexes[vault].pop(uid, None)
    return done({"existed": existed})


@app.post("/vaults/{vault}/retrieve")
async def retrieve(vault: str, body: Retrieve):
    held(vault)
    hits = rank(body.query_text, indexes[vault].values(), lambda p: p["text"])[: body.k]
    return done({"hits": [{"distance": round(1 - score, 4), "passage": p} for score, p in hits]})


@app.post("/vaults/{vault}/reindex")
async def reindex(vault: str):
    indexes[vault] = dict(held(vault))
    return done()


@app.delete("/vaults")
async def drop_vaults():
    for table in (vaults, passages, indexes):
        table.clear()
    return done()


@app.post("/reset")
async def reset():
    """Return the server to its initial state."""
    return await drop_vaults()


@app.get("/heartbeat")
async def heartbeat():
    return done({"time": now()})


if __name__ == "__main__":
    main(app, FAULTS)
