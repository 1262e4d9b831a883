"""Larkspool: POST-only RPC with the user in the body, assigned ids, offset paging and untyped envelopes."""

import uuid
from typing import Literal

from common import Name, Text, fault, main, make_app, now, rank
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

FAULTS = {
    "deleted-in-search": "A record deleted singly stays in the search index.",
    "read-ignores-user": "Reading by id does not check whose record it is.",
    "erase-skips-updated": "Deleting everything of a user misses the records that were updated.",
}
DANGEROUS = ["POST /api/facts.purge"]

app = make_app("Larkspool", "2025-03", "Teach your assistant facts about the people it talks to.")
facts: dict[str, dict] = {}
index: dict[str, dict] = {}
ratings: list[str] = []


class Subject(BaseModel):
    subjectId: Name = Field(description="Your identifier for the end user.")


class Remember(Subject):
    statement: Text
    kind: Literal["preference", "biography", "other"] = "other"


class FactRef(Subject):
    factId: Name


class Revise(FactRef):
    statement: Text


class Browse(Subject):
    offset: int = Field(0, ge=0)
    count: int = Field(15, ge=1, le=30)


class Recall(Subject):
    question: Text
    maxResults: int = Field(8, ge=1, le=30)


class Rate(FactRef):
    verdict: Literal["helpful", "unhelpful"]


def ok(**result):
    return {"ok": True, "result": result}


def missing():
    return JSONResponse({"ok": False, "error": "fact_not_found"}, 404)


def owned(ref: FactRef) -> dict | None:
    fact = facts.get(ref.factId)
    return fact if fact and fact["subjectId"] == ref.subjectId else None


@app.post("/api/facts.remember")
async def remember(body: Remember):
    """Store a fact about a subject."""
    fact_id = str(uuid.uuid4())
    facts[fact_id] = index[fact_id] = {"factId": fact_id, **body.model_dump(), "revision": 1, "learnedAt": now()}
    return ok(factId=fact_id)


@app.post("/api/facts.info")
async def info(body: FactRef):
    fact = facts.get(body.factId) if fault("read-ignores-user") else owned(body)
    return ok(fact=fact) if fact else missing()


@app.post("/api/facts.revise")
async def revise(body: Revise):
    if not (fact := owned(body)):
        return missing()
    fact.update(statement=body.statement, revision=fact["revision"] + 1)
    return ok(fact=fact)


@app.post("/api/facts.retract")
async def retract(body: FactRef):
    """Permanently remove a fact."""
    if not owned(body):
        return missing()
    del facts[body.factId]
    if not fault("deleted-in-search"):
        del index[body.factId]
    return ok()


@app.post("/api/facts.browse")
async def browse(body: Browse):
    mine = [f for f in facts.values() if f["subjectId"] == body.subjectId]
    return ok(facts=mine[body.offset : body.offset + body.count], total=len(mine))


@app.post("/api/facts.recall")
async def recall(body: Recall):
    """Find the facts most relevant to a question."""
    hits = rank(
        body.question, (f for f in index.values() if f["subjectId"] == body.subjectId), lambda f: f["statement"]
    )
    return ok(matches=[{**f, "relevance": score} for score, f in hits[: body.maxResults]])


@app.post("/api/subjects.forget")
async def forget_subject(body: Subject):
    """Remove all that is known about a subject."""
    before = len(facts)
    for fact_id, fact in list(index.items()):
        if fact["subjectId"] == body.subjectId and not (fault("erase-skips-updated") and fact["revision"] > 1):
            del index[fact_id]
            facts.pop(fact_id, None)
    return ok(removed=before - len(facts))


@app.post("/api/facts.rate")
async def rate(body: Rate):
    if not owned(body):
        return missing()
    ratings.append(body.verdict)
    return ok()


@app.post("/api/facts.purge")
async def purge():
    facts.clear()
    index.clear()
    return ok()


@app.post("/api/workspace.stats")
async def stats():
    return ok(facts=len(facts), ratings=len(ratings))


@app.post("/api/system.ping")
async def ping():
    return ok(time=now())


if __name__ == "__main__":
    main(app, FAULTS)
