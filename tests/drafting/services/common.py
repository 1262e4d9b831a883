"""What the services share: the command line, the fault switch, the call log and a few small helpers."""

import argparse
import os
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TypeVar

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import Field

T = TypeVar("T")
Name = Annotated[str, Field(min_length=1, max_length=1024)]
Text = Annotated[str, Field(min_length=1)]

active_fault: str | None = None


def fault(name: str) -> bool:
    """Whether this process runs with the named fault."""
    return active_fault == name


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def rank(query: str, records: Iterable[T], text: Callable[[T], str]) -> list[tuple[float, T]]:
    """Score records by the share of the query's words that they hold, best first. A whole match scores 1."""
    wanted = set(re.findall(r"\w+", query.casefold()))
    scored = []
    for record in records:
        held = text(record).casefold()
        share = len(wanted & set(re.findall(r"\w+", held))) / max(len(wanted), 1)
        if score := 1.0 if query.casefold() in held else round(0.9 * share, 4):
            scored.append((score, record))
    return sorted(scored, key=lambda pair: -pair[0])


class CallLog:
    """Append "METHOD PATH?QUERY" to the file that CALL_LOG names. Both stay percent-encoded, so a call is one line."""

    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http" and (file := os.environ.get("CALL_LOG")):
            query = b"?" + scope["query_string"] if scope["query_string"] else b""
            with Path(file).open("ab") as log:
                log.write(scope["method"].encode() + b" " + scope["raw_path"] + query + b"\n")
        await self.app(scope, receive, send)


class RefuseEncodedSlash:
    """Starlette decodes %2F before routing, so a name with a slash could otherwise reach another user's route."""

    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        refuse = scope["type"] == "http" and b"%2f" in scope["raw_path"].lower()
        app = JSONResponse({"detail": "Identifiers in the URL may not contain '/'"}, 400) if refuse else self.app
        await app(scope, receive, send)


async def invalid_request(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own handler echoes the input, which is a 500 when the input cannot be encoded."""
    return JSONResponse({"detail": [{k: e[k] for k in ("loc", "msg", "type")} for e in error.errors()]}, 422)


def make_app(title: str, version: str, description: str) -> FastAPI:
    # With slash redirects, a delete with an empty id would be sent on to the delete of its parent.
    app = FastAPI(title=title, version=version, description=description, redirect_slashes=False)
    app.add_exception_handler(RequestValidationError, invalid_request)
    app.add_middleware(RefuseEncodedSlash)
    app.add_middleware(CallLog)
    return app


def main(app: FastAPI, faults: dict[str, str]) -> None:
    global active_fault
    parser = argparse.ArgumentParser(description=app.title)
    parser.add_argument("port", type=int)
    parser.add_argument("--fault", choices=sorted(faults), help="run with one planted fault")
    args = parser.parse_args()
    active_fault = args.fault
    uvicorn.run(app, host="127.0.0.1", port=args.port, log_level="warning")
