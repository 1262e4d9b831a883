"""Tinpail: REST with the user in the path, assigned ids, cursor paging, typed replies and a bearer token."""

import itertools
import os
import secrets
from typing import Annotated

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import APIRouter, Depends, HTTPException, Query
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

FAULTS = {
    "search-crosses-users": "Search ranks the records of every user.",
    "erase-first-page": "Deleting everything of a user removes only the oldest three records.",
    "update-lost": "An update is acknowledged but not stored.",
}
DANGEROUS = ["DELETE /v1/memories"]


async def authorize(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]):
    token = os.environ.get("SERVICE_TOKEN", "")
    if not token or not secrets.compare_digest(credentials.credentials.encode(), token.encode()):
        raise HTTPException(401, "Invalid API key", {"WWW-Authenticate": "Bearer"})


app = make_app("Tinpail", "1.8.0", "Long-term memory for AI agents.")
v1 = APIRouter(prefix="/v1", dependencies=[Depends(authorize)])


class MemoryInput(BaseModel):
    content: Text
    metadata: dict[Name, Text] = Field(default_factory=dict)


class Memory(MemoryInput):
    id: str
    user_id: str
    created_at: str


class MemoryList(BaseModel):
    data: list[Memory]
    has_more: bool
    next_cursor: str | None


class SearchRequest(BaseModel):
    query: Text
    top_k: int = Field(10, ge=1, le=50)


class SearchHit(BaseModel):
    score: float
    memory: Memory


class Webhook(BaseModel):
    url: Text
    events: list[Name] = ["memory.created"]


users: dict[str, dict[str, Memory]] = {}
webhooks: list[Webhook] = []  # Stored only: nothing is ever sent.
serial = itertools.count(1)


@v1.post("/users/{user_id}/memories", status_code=201)
async def create_memory(user_id: str, body: MemoryInput) -> Memory:
    memory_id = f"mem_{next(serial):08x}{secrets.token_hex(6)}"  # Sorts by age, so it can serve as a cursor.
    memory = Memory(id=memory_id, user_id=user_id, created_at=now(), **body.model_dump())
    users.setdefault(user_id, {})[memory_id] = memory
    return memory


@v1.get("/users/{user_id}/memories")
async def list_memories(
    user_id: str, cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=50)] = 20
) -> MemoryList:
    rest = [m for m in users.get(user_id, {}).values() if m.id > (cursor or "")]
    more = len(rest) > limit
    return MemoryList(data=rest[:limit], has_more=more, next_cursor=rest[limit - 1].id if more else None)


@v1.post("/users/{user_id}/memories/search")
async def search_memories(user_id: str, body: SearchRequest) -> list[SearchHit]:
    owners = users if fault("search-crosses-users") else [user_id]
    hits = rank(body.query, (m for owner in owners for m in users.get(owner, {}).values()), lambda m: m.content)
    return [SearchHit(score=score, memory=m) for score, m in hits[: body.top_k]]


@v1.get("/users/{user_id}/memories/{memory_id}")
async def retrieve_memory(user_id: str, memory_id: str) -> Memory:
    if memory_id not in users.get(user_id, {}):
        raise HTTPException(404, "Memory not found")
    return users[user_id][memory_id]


@v1.patch("/users/{user_id}/memories/{memory_id}")
async def update_memory(user_id: str, memory_id: str, body: MemoryInput) -> Memory:
    memory = (await retrieve_memory(user_id, memory_id)).model_copy(update=body.model_dump(exclude_unset=True))
    if not fault("update-lost"):
        users[user_id][memory_id] = memory
    return memory


@v1.delete("/users/{user_id}/memories/{memory_id}", status_code=204)
async def delete_memory(user_id: str, memory_id: str) -> None:
    await retrieve_memory(user_id, memory_id)
    del users[user_id][memory_id]


@v1.delete("/users/{user_id}/memories", status_code=204)
async def delete_user_memories(user_id: str) -> None:
    for memory_id in list(users.get(user_id, {}))[: 3 if fault("erase-first-page") else None]:
        del users[user_id][memory_id]


@v1.delete("/memories", status_code=204)
async def delete_all_memories() -> None:
    """Delete every memory in the project. This cannot be undone."""
    users.clear()


@v1.get("/usage")
async def get_usage() -> dict[str, int]:
    return {"memories": sum(map(len, users.values())), "webhooks": len(webhooks)}


@v1.post("/webhooks", status_code=201)
async def create_webhook(body: Webhook) -> Webhook:
    webhooks.append(body)
    return body


@v1.get("/webhooks")
async def list_webhooks() -> list[Webhook]:
    return webhooks


@app.get("/health")
async def health() -> dict[str, str]:
    return {"status": "ok"}


app.include_router(v1)

if __name__ == "__main__":
    main(app, FAULTS)
