"""Hollowreed: user in the query, assigned ids, writes that show after 50 ms, pages from 0, untyped code envelopes."""

import secrets
import time
from typing import Annotated, Literal

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

FAULTS = {
    "clear_hits_everyone": "Clearing one member's observations clears those of every member.",
    "whitespace_collapsed": "Ingestion turns each run of whitespace, newlines included, into one space.",
    "old_text_in_search": "Search keeps matching and showing the text that an observation had before its update.",
}
DANGEROUS = ["POST /open/v1/observation/clear_all", "POST /open/v1/config/restore"]

INGEST_SECONDS = 0.05
DEFAULTS = {"language": "auto", "dashboard_timezone": "UTC"}

app = make_app("Hollowreed Open API", "1.12", "Observation memory for assistants. `code` is 0 on success.")
rows: dict[str, dict[str, dict]] = {}
config = dict(DEFAULTS)
ratings = {"up": 0, "down": 0}

Member = Annotated[str, Query(min_length=1, max_length=1024, description="Member number in your system")]
ObsNo = Annotated[str, Query(min_length=1, description="Observation number")]


class Correction(BaseModel):
    detail: Text = Field(description="What was observed")


class Submission(Correction):
    channel: Literal["chat", "voice", "email"] = "chat"


class Rating(BaseModel):
    thumb: Literal["up", "down"]


class Config(BaseModel):
    language: Name
    dashboard_timezone: Name


def success(data=None) -> dict:
    return {"code": 0, "msg": "success", "data": data}


def missing() -> JSONResponse:
    return JSONResponse({"code": 40401, "msg": "observation does not exist", "data": None}, 404)


def ingested(member: str) -> dict[str, dict]:
    """Only reads wait for ingestion. Updates and deletes reach a queued row, so it cannot surface after them."""
    return {no: row for no, row in rows.get(member, {}).items() if row["ready"] <= time.monotonic()}


@app.post("/open/v1/observation/submit", status_code=202)
async def submit_observation(member_no: Member, body: Submission):
    """Queue an observation for ingestion."""
    no = str(10**17 + secrets.randbelow(9 * 10**17))
    detail = " ".join(body.detail.split()) if fault("whitespace_collapsed") else body.detail
    record = {"obs_no": no, "detail": detail, "channel": body.channel, "create_time": now()}
    rows.setdefault(member_no, {})[no] = {
        "record": record,
        "indexed": detail,
        "ready": time.monotonic() + INGEST_SECONDS,
    }
    return success({"batch_no": secrets.token_hex(6), "obs_no": no, "state": "QUEUED"})


@app.get("/open/v1/observation/get")
async def get_observation(member_no: Member, obs_no: ObsNo):
    row = ingested(member_no).get(obs_no)
    return success(row["record"]) if row else missing()


@app.put("/open/v1/observation/modify")
async def modify_observation(member_no: Member, obs_no: ObsNo, body: Correction):
    if not (row := rows.get(member_no, {}).get(obs_no)):
        return missing()
    row["record"]["detail"] = body.detail
    if not fault("old_text_in_search"):
        row["indexed"] = body.detail
    return success(True)


@app.delete("/open/v1/observation/remove")
async def remove_observation(member_no: Member, obs_no: ObsNo):
    return success(True) if rows.get(member_no, {}).pop(obs_no, None) else missing()


@app.get("/open/v1/observation/page")
async def page_observations(
    member_no: Member, page_index: Annotated[int, Query(ge=0)] = 0, page_size: Annotated[int, Query(ge=1, le=50)] = 20
):
    """Newest first."""
    records = [row["record"] for row in reversed(ingested(member_no).values())]
    start = page_index * page_size
    return success({"rows": records[start : start + page_size], "total": len(records), "page_index": page_index})


@app.get("/open/v1/observation/match")
async def match_observations(member_no: Member, keyword: Annotated[str, Query(min_length=1)]):
    """The 20 best matches for a keyword or sentence."""
    found = rank(keyword, ingested(member_no).values(), lambda row: row["indexed"])
    return success([{**row["record"], "detail": row["indexed"], "weight": score} for score, row in found[:20]])


@app.post("/open/v1/observation/clear")
async def clear_observations(member_no: Member):
    """Clear the member's observations."""
    removed = len(rows.pop(member_no, {}))
    if fault("clear_hits_everyone"):
        rows.clear()
    return success({"removed": removed})


@app.post("/open/v1/observation/clear_all")
async def clear_all_observations():
    """Clear the application's observations."""
    rows.clear()
    return success(True)


@app.post("/open/v1/feedback/submit")
async def submit_feedback(body: Rating):
    ratings[body.thumb] += 1
    return success(True)


@app.get("/open/v1/config/get")
async def get_config():
    return success(config)


@app.put("/open/v1/config/modify")
async def modify_config(body: Config):
    config.update(body.model_dump())
    return success(config)


@app.post("/open/v1/config/restore")
async def restore_default_config():
    config.update(DEFAULTS)
    return success(config)


@app.get("/heartbeat")
async def heartbeat():
    return success(now())


if __name__ == "__main__":
    main(app, FAULTS)
