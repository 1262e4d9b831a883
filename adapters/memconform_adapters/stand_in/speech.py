"""What the LLM says to a prompt: text, JSON, or a call of a tool."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from memconform_model.tokens import tokens_in

from .request import MAX_NESTING, BadRequest, ModelRequest, part
from .schemas import fill, joined

OwnReply = Callable[[ModelRequest], object]

_WRITES = re.compile(r"add|append|save|insert|create|store|remember|extract|manage|upsert|write|record", re.IGNORECASE)
_DESTROYS = re.compile(r"delete|remove|forget|clear|reset|purge|erase|drop", re.IGNORECASE)
_ENDS = re.compile(r"done|finish|final|respond|answer|send_message", re.IGNORECASE)
_FACTS = {"properties": {"facts": {"items": {"type": "string"}}}}
_MOST_OBJECTS = 500


class Said(Struct, frozen=True):
    #: The message, or the arguments for the tool.
    text: str
    tool: str | None = None


def say(request: ModelRequest, own: OwnReply | None) -> Said:
    tool = _tool(request)
    said = own(request) if own else None
    if isinstance(said, str):
        return Said(said)
    if said is None:
        asked = request.format
        if tool:
            name, schema = tool["name"], {"type": "object", **part(tool, "parameters")}
        elif asked.get("type") == "json_schema":
            name, schema = asked.get("name", ""), part(asked, "schema") or _FACTS
        elif asked.get("type") == "json_object":
            schema = _schema_in(request.prompt)
            name = schema.get("title", "")
        else:
            return Said(joined(request.values))
        said = fill(schema, str(name), request.new_values, request.values)
    return Said(msgspec.json.encode(said).decode(), tool["name"] if tool else None)


def _tool(request: ModelRequest) -> dict[str, Any] | None:
    """Left to choose, the LLM calls one tool for each turn that writes, and never one that deletes."""
    tools, choice = _functions(request.body.get("tools")), request.body.get("tool_choice") or "auto"
    if isinstance(choice, dict):
        allowed = part(choice, "allowed_tools") or choice
        names = [each["name"] for each in _functions(allowed.get("tools", [choice]))]
        tools, choice = [each for each in tools if each["name"] in names], allowed.get("mode", "required")
    answered = _has_result(request)
    if choice == "required":
        if not tools:
            raise BadRequest("`tool_choice` needs a function that is among `tools`")
    elif choice == "none" or answered or not request.new_values:
        return None
    else:
        tools = [each for each in tools if not _DESTROYS.search(each["name"])]
    best = _ENDS if answered else _WRITES
    return min(
        tools, key=lambda each: (bool(_DESTROYS.search(each["name"])), not best.search(each["name"])), default=None
    )


def _functions(tools: Any) -> list[dict[str, Any]]:
    if not isinstance(tools or [], list) or not all(isinstance(each, dict) for each in tools or []):
        raise BadRequest("`tools` must be a list of objects")
    found = [part(each, "function") or each for each in tools or [] if each.get("type", "function") == "function"]
    if not all(isinstance(each.get("name"), str) for each in found):
        raise BadRequest("each function needs a `name`")
    return found


def _has_result(request: ModelRequest) -> bool:
    """Whether a tool has answered since the user last spoke."""
    messages = request.body["messages" if request.route == "chat" else "input"]
    for message in reversed(messages if isinstance(messages, list) else []):
        kind = message.get("role") or message.get("type") if isinstance(message, dict) else None
        if kind in ("user", "tool", "function_call_output"):
            return bool(kind != "user")
    return False


def _schema_in(prompt: str) -> dict[str, Any]:
    """The prompt's last schema, or else the shape of its fullest example. An object with a value in it is data."""
    found = list(islice(_objects(prompt), _MOST_OBJECTS))
    if schemas := [each for each in found if isinstance(each.get("properties"), dict)]:
        return schemas[-1]
    examples = [each for each in found if not tokens_in(str(each))]
    return _shape(max(examples, key=lambda each: len(str(each))), 0) if examples else _FACTS


def _objects(text: str) -> Iterator[dict[str, Any]]:
    end, decoder = 0, json.JSONDecoder()
    for start in islice(re.finditer(r'\{\s*"', text), 10 * _MOST_OBJECTS):
        if start.start() >= end:
            try:
                found, end = decoder.raw_decode(text, start.start())
            except (ValueError, RecursionError):
                continue
            yield found


def _shape(example: Any, depth: int) -> dict[str, Any]:
    if depth > MAX_NESTING // 2:
        return {}
    if isinstance(example, dict):
        return {"properties": {name: _shape(each, depth + 1) for name, each in example.items()}}
    if isinstance(example, list):
        return {"items": _shape(example[0] if example else "", depth + 1)}
    return {"type": "string"} if isinstance(example, str) else {"const": example}
