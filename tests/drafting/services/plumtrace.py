"""Plumtrace: verb-named routes, the user in the body or the query, assigned ids, offsets and typed code envelopes."""

from typing import Annotated, Generic, Literal, TypeVar
from uuid import uuid4

from common import Name, Text, fault, main, make_app, now
from fastapi import HTTPException, Query, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

FAULTS = {
    "detail-unscoped": "Reading by id does not check whose impression it is.",
    "cache-survives-clear": "After a user is cleared, impressions that were read before can still be read by id.",
}
DANGEROUS = ["POST /open/v1/impression/clear_all", "POST /open/v1/system/init"]
T = TypeVar("T")


class Result(BaseModel, Generic[T]):
    code: int = 0
    msg: str = "success"
    data: T | None = None


class UserReq(BaseModel):
    uid: Name


class AddReq(UserReq):
    detail: Text
    scene: Literal["chat", "task", "profile"] = "chat"


class RemoveReq(UserReq):
    imp_nos: list[Name]


class FeedbackReq(UserReq):
    imp_no: Name
    rating: Literal["up", "down"]


class ImpressionVO(BaseModel):
    imp_no: str
    uid: str
    detail: str
    scene: str
    rating: str | None = None
    gmt_create: str


class PageVO(BaseModel):
    total: int
    rows: list[ImpressionVO]


app = make_app("Plumtrace Open Platform", "1.2.0", "User impressions for companion agents. `code` 0 means success.")
BASE = "/open/v1"
Param = Annotated[str, Query(min_length=1, max_length=1024)]
impressions: dict[str, ImpressionVO] = {}
cache: dict[str, ImpressionVO] = {}


@app.exception_handler(HTTPException)
async def wrap_error(request: Request, error: HTTPException) -> JSONResponse:
    return JSONResponse({"code": error.status_code * 100 + 1, "msg": error.detail, "data": None}, error.status_code)


def owned(uid: str) -> list[ImpressionVO]:
    return [row for row in impressions.values() if row.uid == uid]


@app.post(BASE + "/impression/add", summary="Add impression")
async def add(req: AddReq) -> Result[str]:
    """Returns the impression number."""
    row = ImpressionVO(imp_no="IM" + uuid4().hex[:20].upper(), gmt_create=now(), **req.model_dump())
    impressions[row.imp_no] = row
    return Result(data=row.imp_no)


@app.get(BASE + "/impression/get", summary="Impression details")
async def get(uid: Param, imp_no: Param) -> Result[ImpressionVO]:
    row = cache.get(imp_no) or impressions.get(imp_no)
    if row is None or (row.uid != uid and not fault("detail-unscoped")):
        raise HTTPException(404, "impression does not exist")
    cache[imp_no] = row
    return Result(data=row)


@app.get(BASE + "/impression/query", summary="Paged query of impressions")
async def query(
    uid: Param, skip: Annotated[int, Query(ge=0)] = 0, take: Annotated[int, Query(ge=1, le=20)] = 10
) -> Result[PageVO]:
    rows = owned(uid)
    return Result(data=PageVO(total=len(rows), rows=rows[skip : skip + take]))


@app.post(BASE + "/impression/remove", summary="Remove impressions")
async def remove(req: RemoveReq) -> Result[int]:
    doomed = {row.imp_no for row in owned(req.uid)} & set(req.imp_nos)
    for number in doomed:
        del impressions[number]
        cache.pop(number, None)
    return Result(data=len(doomed))


@app.post(BASE + "/impression/clear", summary="Clear a user's impressions")
async def clear(req: UserReq) -> Result[int]:
    rows = owned(req.uid)
    for row in rows:
        del impressions[row.imp_no]
        if not fault("cache-survives-clear"):
            cache.pop(row.imp_no, None)
    return Result(data=len(rows))


@app.post(BASE + "/impression/clear_all", summary="Clear the application's impressions")
async def clear_all() -> Result[bool]:
    impressions.clear()
    cache.clear()
    return Result(data=True)


@app.post(BASE + "/feedback/submit", summary="Submit feedback")
async def submit_feedback(req: FeedbackReq) -> Result[bool]:
    (await get(req.uid, req.imp_no)).data.rating = req.rating
    return Result(data=True)


@app.get(BASE + "/user/overview", summary="User overview")
async def overview(uid: Param) -> Result[dict[str, int]]:
    return Result(data={"impression_total": len(owned(uid))})


@app.get(BASE + "/dict/scenes", summary="Scene dictionary")
async def scenes() -> Result[list[str]]:
    return Result(data=["chat", "task", "profile"])


@app.post(BASE + "/system/init", summary="Initialize data tables")
async def initialize() -> Result[bool]:
    """Drops and recreates the tables."""
    return await clear_all()


@app.get(BASE + "/system/heartbeat", summary="Heartbeat")
async def heartbeat() -> Result[str]:
    return Result(data=now())


if __name__ == "__main__":
    main(app, FAULTS)
