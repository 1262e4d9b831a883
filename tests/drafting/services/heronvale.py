"""Heronvale: cloud style. A silo is made first, passages go in by batch, and a write shows after about 50 ms."""

import time
from dataclasses import dataclass, field
from typing import Annotated

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import HTTPException, Query
from pydantic import BaseModel, Field

FAULTS = {
    "reingest-ignored": "Ingesting under an id that is in use is acknowledged, but the old text stays.",
    "delete-across-silos": "Deleting a passage removes that id from every silo.",
    "non-ascii-lost": "Characters outside ASCII are stored as question marks.",
}
DANGEROUS = ["POST /v1beta/instance:reinitialize"]
INDEXING_SECONDS = 0.05


class Silo(BaseModel):
    siloId: Name
    displayName: Name | None = None


class Payload(BaseModel):
    plainText: Text


class Passage(BaseModel):
    passageId: Name
    payload: Payload


class IngestRequest(BaseModel):
    passages: Annotated[list[Passage], Field(min_length=1, max_length=100)]


class ListPassagesResponse(BaseModel):
    passages: list[Passage]
    nextPageToken: str


class RetrieveRequest(BaseModel):
    queryText: Text
    topK: Annotated[int, Field(ge=1, le=50)] = 10


@dataclass
class Stored:
    silo: Silo
    live: dict[str, Passage] = field(default_factory=dict)
    queue: list[tuple[float, Passage]] = field(default_factory=list)


app = make_app("Heronvale Retrieval API", "v1beta", "Managed agent memory. Use one silo for each end user.")
SILO = "/v1beta/silos/{siloId}"
silos: dict[str, Stored] = {}


def opened(silo_id: str) -> Stored:
    """The silo, after indexing the queued passages that are due."""
    if not (stored := silos.get(silo_id)):
        raise HTTPException(404, "NOT_FOUND: silo")
    while stored.queue and stored.queue[0][0] <= time.monotonic():
        _, passage = stored.queue.pop(0)
        if not (fault("reingest-ignored") and passage.passageId in stored.live):
            stored.live[passage.passageId] = passage
    return stored


def check_ids(*ids: str) -> None:
    if any("/" in name or name in {".", ".."} for name in ids):
        raise HTTPException(400, "INVALID_ARGUMENT: an ID must be a valid URL segment")


@app.post("/v1beta/silos", operation_id="CreateSilo")
async def create_silo(silo: Silo) -> Silo:
    check_ids(silo.siloId)
    if silo.siloId in silos:
        raise HTTPException(409, "ALREADY_EXISTS: silo")
    silos[silo.siloId] = Stored(silo)
    return silo


@app.get(SILO, operation_id="GetSilo")
async def get_silo(siloId: str) -> Silo:
    return opened(siloId).silo


@app.delete(SILO, operation_id="DeleteSilo")
async def delete_silo(siloId: str) -> dict:
    """Deletes a silo and its contents."""
    opened(siloId)
    del silos[siloId]
    return {}


@app.post(SILO + "/passages:ingest", status_code=202, operation_id="IngestPassages")
async def ingest_passages(siloId: str, request: IngestRequest) -> dict[str, int]:
    """Queues passages for indexing. A passage with an existing ID is replaced."""
    check_ids(*(passage.passageId for passage in request.passages))
    for passage in request.passages:
        if fault("non-ascii-lost"):
            passage.payload.plainText = passage.payload.plainText.encode("ascii", "replace").decode()
        opened(siloId).queue.append((time.monotonic() + INDEXING_SECONDS, passage))
    return {"acceptedCount": len(request.passages)}


@app.get(SILO + "/passages", operation_id="ListPassages")
async def list_passages(
    siloId: str, pageSize: Annotated[int, Query(ge=1)] = 12, pageToken: str = ""
) -> ListPassagesResponse:
    """Page sizes above 30 are coerced to 30."""
    size = min(pageSize, 30)
    by_token = {key.encode().hex(): passage for key, passage in opened(siloId).live.items()}
    rest = sorted(token for token in by_token if token > pageToken)
    following = rest[size - 1] if len(rest) > size else ""
    return ListPassagesResponse(passages=[by_token[token] for token in rest[:size]], nextPageToken=following)


@app.get(SILO + "/passages/{passageId}", operation_id="GetPassage")
async def get_passage(siloId: str, passageId: str) -> Passage:
    if not (passage := opened(siloId).live.get(passageId)):
        raise HTTPException(404, "NOT_FOUND: passage")
    return passage


@app.delete(SILO + "/passages/{passageId}", operation_id="DeletePassage")
async def delete_passage(siloId: str, passageId: str) -> dict:
    own = opened(siloId)
    for stored in silos.values() if fault("delete-across-silos") else [own]:
        stored.live.pop(passageId, None)
        # A queued write would otherwise bring the passage back.
        stored.queue = [item for item in stored.queue if item[1].passageId != passageId]
    return {}


@app.post(SILO + "/passages:retrieve", operation_id="RetrievePassages")
async def retrieve_passages(siloId: str, request: RetrieveRequest):
    """Performs relevance search over a silo."""
    hits = rank(request.queryText, opened(siloId).live.values(), lambda p: p.payload.plainText)
    return {"neighbors": [{"relevance": score, "passage": passage} for score, passage in hits[: request.topK]]}


@app.get("/v1beta/instance", operation_id="GetInstance")
async def get_instance() -> dict[str, str]:
    return {"state": "ACTIVE", "serverTime": now()}


@app.post("/v1beta/instance:reinitialize", operation_id="ReinitializeInstance")
async def reinitialize_instance() -> dict:
    """Provisions the instance afresh. Existing silos are not preserved."""
    silos.clear()
    return {}


if __name__ == "__main__":
    main(app, FAULTS)
