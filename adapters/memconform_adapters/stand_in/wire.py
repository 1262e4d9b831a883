"""OpenAI's wire format. A reply depends on nothing but its request."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from .embeddings import embeddings
from .request import BadRequest, ModelRequest, parse, part
from .speech import OwnReply, Said, say

__all__ = ["BadRequest", "ModelRequest", "Reply", "error_body", "parse", "reply"]

MAX_CHOICES = 128
_CREATED = 1_735_689_600
_Json = dict[str, Any]
_encode = msgspec.json.encode


class Reply(Struct, frozen=True):
    content_type: str
    body: bytes
    #: What the LLM said. Empty for embeddings.
    text: str
    #: What follows `resp_` in its id.
    name: str = ""


def reply(request: ModelRequest, own: OwnReply | None) -> Reply:
    """`own` is asked first for each prompt, and gives text, JSON data, or `None`. Raises `BadRequest`."""
    model, sent = str(request.body.get("model", "stand-in")), _count(request.prompt)
    if request.route == "embeddings":
        usage = {"prompt_tokens": sent, "total_tokens": sent}
        whole = {"object": "list", "model": model, "data": embeddings(request), "usage": usage}
        return Reply("application/json", _encode(whole), "")
    said = say(request, own)
    name = hashlib.sha256(_encode(request.body)).hexdigest()[:24]
    chat = request.route == "chat"
    whole = (_completion if chat else _response)(request, said, name, sent) | {"model": model}
    if not request.body.get("stream"):
        return Reply("application/json", _encode(whole), said.text, name)
    if chat:
        counted = bool(part(request.body, "stream_options").get("include_usage"))
        events = [*(b"data: " + _encode(chunk) for chunk in _chunks(whole, said, counted)), b"data: [DONE]"]
    else:
        events = [
            f"event: response.{kind}\ndata: ".encode()
            + _encode({"type": f"response.{kind}", "sequence_number": number, **fields})
            for number, (kind, fields) in enumerate(_events(whole, said))
        ]
    return Reply("text/event-stream", b"".join(event + b"\n\n" for event in events), said.text, name)


def error_body(message: str) -> bytes:
    return _encode({"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}})


def _count(text: str) -> int:
    return len(text) // 4 + 1


def _pieces(text: str) -> list[str]:
    """Short enough to split a token, as a real stream does."""
    return re.findall(r".{1,16}", text, re.DOTALL)


def _completion(request: ModelRequest, said: Said, name: str, sent: int) -> _Json:
    choices = request.body.get("n") or 1
    if type(choices) is not int or not 1 <= choices <= MAX_CHOICES:
        raise BadRequest(f"`n` must be a whole number from 1 to {MAX_CHOICES}")
    message: _Json = {"role": "assistant", "content": None if said.tool else said.text, "refusal": None}
    if said.tool:
        function = {"name": said.tool, "arguments": said.text}
        message["tool_calls"] = [{"id": f"call_{name}", "type": "function", "function": function}]
    choice = {"message": message, "logprobs": None, "finish_reason": "tool_calls" if said.tool else "stop"}
    made = _count(said.text)
    return {
        "id": f"chatcmpl-{name}",
        "object": "chat.completion",
        "created": _CREATED,
        "choices": [{"index": index, **choice} for index in range(choices)],
        "usage": {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made},
    }


def _chunks(whole: _Json, said: Said, counted: bool) -> Iterator[_Json]:
    chunk = whole | {"object": "chat.completion.chunk", "usage": None}
    for choice in whole["choices"]:
        deltas: list[_Json]
        if said.tool:
            opening = choice["message"]["tool_calls"][0] | {"function": {"name": said.tool, "arguments": ""}}
            calls = [opening, *({"function": {"arguments": piece}} for piece in _pieces(said.text))]
            deltas = [{"tool_calls": [{"index": 0, **call}]} for call in calls]
        else:
            deltas = [{"content": piece} for piece in ["", *_pieces(said.text)]]
        deltas[0]["role"] = "assistant"
        for delta in [*deltas, {}]:
            reason = None if delta else choice["finish_reason"]
            yield chunk | {"choices": [{"index": choice["index"], "delta": delta, "finish_reason": reason}]}
    if counted:
        yield chunk | {"choices": [], "usage": whole["usage"]}


def _response(request: ModelRequest, said: Said, name: str, sent: int) -> _Json:
    item: _Json
    if said.tool:
        item = {"type": "function_call", "call_id": f"call_{name}", "name": said.tool, "arguments": said.text}
    else:
        text = {"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    made = _count(said.text)
    return {
        "id": f"resp_{name}",
        "object": "response",
        "created_at": _CREATED,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "output": [{"id": f"{'fc' if said.tool else 'msg'}_{name}", "status": "completed", **item}],
        "parallel_tool_calls": False,
        "tool_choice": request.body.get("tool_choice") or "auto",
        "tools": request.body.get("tools") or [],
        "usage": {
            "input_tokens": sent,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": made,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sent + made,
        },
    }


def _events(whole: _Json, said: Said) -> Iterator[tuple[str, _Json]]:
    [item] = whole["output"]
    begun: _Json = {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
    yield "created", begun
    yield "in_progress", begun
    empty: _Json = {"arguments": ""} if said.tool else {"content": []}
    yield "output_item.added", {"output_index": 0, "item": {**item, **empty, "status": "in_progress"}}
    place = {"item_id": item["id"], "output_index": 0}
    if said.tool:
        for piece in _pieces(said.text):
            yield "function_call_arguments.delta", place | {"delta": piece}
        yield "function_call_arguments.done", place | {"name": said.tool, "arguments": said.text}
    else:
        place["content_index"], [text] = 0, item["content"]
        yield "content_part.added", place | {"part": text | {"text": ""}}
        for piece in _pieces(said.text):
            yield "output_text.delta", place | {"delta": piece, "logprobs": []}
        yield "output_text.done", place | {"text": said.text, "logprobs": []}
        yield "content_part.done", place | {"part": text}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield "completed", {"response": whole}
