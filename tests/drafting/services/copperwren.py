"""Copperwren: resource style with custom verbs. User in the path, caller's ids, page tokens, typed replies."""

from typing import Annotated

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import HTTPException, Query
from pydantic import BaseModel, Field

FAULTS = {
    "get_ignores_owner": "A read that misses falls back to another persona's insight with the same id.",
    "delete_hits_same_id": "Deleting an insight also deletes other personas' insights with the same id.",
    "purge_spares_edited": "Deleting everything of a persona leaves the insights that were ever updated.",
}
DANGEROUS = ["POST /v1beta/instance:reinitialize"]

app = make_app("Copperwren Insights API", "v1beta", "Stores and retrieves what agents learn about personas.")
INSIGHTS = "/v1beta/personas/{persona}/insights"


class Content(BaseModel):
    plainText: Text


class InsightInput(BaseModel):
    content: Content
    labels: dict[Name, Name] = {}


class Insight(InsightInput):
    name: str = Field(description="Output only. Format: personas/{persona}/insights/{insight}")
    createTime: str
    updateTime: str | None = None


class ListInsightsResponse(BaseModel):
    insights: list[Insight]
    nextPageToken: str = Field(description="Empty if there are no further pages.")


class RetrieveRequest(BaseModel):
    query: Text
    resultsCount: int = Field(default=10, ge=1, le=50)


class RelevantInsight(BaseModel):
    insight: Insight
    distance: float


class RetrieveResponse(BaseModel):
    relevantInsights: list[RelevantInsight]


class PurgeResponse(BaseModel):
    purgeCount: int


store: dict[str, dict[str, Insight]] = {}


def find(persona: str, insight: str) -> Insight:
    if insight not in store.get(persona, {}):
        raise HTTPException(404, "NOT_FOUND")
    return store[persona][insight]


@app.post(INSIGHTS, responses={409: {"description": "The ID is in use."}})
async def create_insight(
    persona: str, insightId: Annotated[str, Query(min_length=1, max_length=1024, pattern="^[^/]+$")], body: InsightInput
) -> Insight:
    """Creates an insight. The ID becomes the final component of its resource name."""
    mine = store.setdefault(persona, {})
    if insightId in mine:
        raise HTTPException(409, "ALREADY_EXISTS")
    mine[insightId] = Insight(name=f"personas/{persona}/insights/{insightId}", createTime=now(), **body.model_dump())
    return mine[insightId]


@app.get(INSIGHTS)
async def list_insights(
    persona: str, pageSize: Annotated[int, Query(ge=0)] = 0, pageToken: str = ""
) -> ListInsightsResponse:
    """Lists insights. At most 25 are returned, whatever the page size."""
    size = min(pageSize or 25, 25)
    # Hex keeps the order of the ids' bytes, so a token needs no decoding.
    keyed = sorted((key.encode().hex(), held) for key, held in store.get(persona, {}).items())
    rest = [pair for pair in keyed if pair[0] > pageToken]
    token = rest[size - 1][0] if len(rest) > size else ""
    return ListInsightsResponse(insights=[held for _, held in rest[:size]], nextPageToken=token)


@app.get(INSIGHTS + "/{insight}")
async def get_insight(persona: str, insight: str) -> Insight:
    if fault("get_ignores_owner") and insight not in store.get(persona, {}):
        persona = next((other for other, theirs in store.items() if insight in theirs), persona)
    return find(persona, insight)


@app.patch(INSIGHTS + "/{insight}")
async def update_insight(persona: str, insight: str, body: InsightInput) -> Insight:
    held = find(persona, insight)
    held.content, held.updateTime = body.content, now()
    if "labels" in body.model_fields_set:
        held.labels = body.labels
    return held


@app.delete(INSIGHTS + "/{insight}")
async def delete_insight(persona: str, insight: str) -> dict:
    find(persona, insight)
    for held in store.values() if fault("delete_hits_same_id") else [store[persona]]:
        held.pop(insight, None)
    return {}


@app.post(INSIGHTS + ":retrieve")
async def retrieve_insights(persona: str, body: RetrieveRequest) -> RetrieveResponse:
    """Performs a similarity search."""
    found = rank(body.query, store.get(persona, {}).values(), lambda held: held.content.plainText)
    nearest = [RelevantInsight(insight=held, distance=1 - score) for score, held in found[: body.resultsCount]]
    return RetrieveResponse(relevantInsights=nearest)


@app.post(INSIGHTS + ":purge")
async def purge_insights(persona: str) -> PurgeResponse:
    """Permanently deletes the insights under the parent."""
    mine = store.pop(persona, {})
    if fault("purge_spares_edited"):
        store[persona] = {key: held for key, held in mine.items() if held.updateTime}
    return PurgeResponse(purgeCount=len(mine))


@app.get("/v1beta/personas/{persona}/quota")
async def get_quota(persona: str) -> dict[str, int]:
    return {"insightCount": len(store.get(persona, {}))}


@app.get("/v1beta/locations")
async def list_locations() -> dict[str, list[str]]:
    return {"locations": ["locations/local"]}


@app.get("/v1beta/instance")
async def get_instance() -> dict[str, str]:
    return {"name": "instance", "state": "ACTIVE"}


@app.post("/v1beta/instance:reinitialize")
async def reinitialize_instance() -> dict:
    """Recreates the instance's storage. Existing resources are not preserved."""
    store.clear()
    return {}


if __name__ == "__main__":
    main(app, FAULTS)
