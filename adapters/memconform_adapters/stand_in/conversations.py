"""What a provider stores for a client: responses and conversations, whose turns a later request is given too."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from memconform_model.tokens import tokens_in

from .request import BadRequest, ModelRequest, UnreadRequest, json_object, text_of

MAX_STORED = 200_000
_ROUTE = re.compile(
    r"/v1/(?P<kind>conversations|responses(?=/))(?:/(?P<id>[^/]+)(?P<items>/items)?(?:/(?P<item>[^/]+))?)?"
)
_Json = dict[str, Any]


class Conversations:
    def __init__(self) -> None:
        #: By the id of a response or of its output: the response that it continued, and its lines that hold a value.
        self._responses: dict[str, tuple[str, str]] = {}
        self._conversations: dict[str, dict[str, _Json]] = {}
        self._numbers = itertools.count(1)

    def continued(self, request: ModelRequest) -> ModelRequest:
        """The request as the LLM gets it: after all the turns that it refers to."""
        if request.route != "responses":
            return request
        earlier = [line for name in _references(request.body) for line in self._chain(name)]
        if name := _conversation_of(request.body):
            earlier += (_with_values(text_of(item)) for item in self._items(name).values())
        return replace(request, texts=("\n".join([*filter(None, earlier), request.prompt]),))

    def note(self, request: ModelRequest, name: str, said: str) -> None:
        """`request` is as it came. Its instructions are not carried over to a later turn."""
        if request.route != "responses":
            return
        given, answer = request.body["input"], {"role": "assistant", "content": said}
        turn = [*(given if isinstance(given, list) else [{"role": "user", "content": given}]), answer]
        previous = str(request.body.get("previous_response_id") or "")
        self._responses[f"resp_{name}"] = previous, _with_values(text_of(turn))
        self._responses |= dict.fromkeys((f"msg_{name}", f"fc_{name}"), ("", _with_values(text_of(answer))))
        for oldest in list(itertools.islice(self._responses, max(0, len(self._responses) - MAX_STORED))):
            del self._responses[oldest]
        if conversation := _conversation_of(request.body):
            self._add(conversation, turn)

    def managed(self, method: str, path: str, raw: bytes) -> _Json | None:
        """The answer to a call that makes, lists or deletes what is stored. None for any other call."""
        if not (route := _ROUTE.fullmatch(path)):
            return None
        name, items = route["id"], route["items"]
        if route["kind"] == "responses":
            return self._deleted(self._responses, name, "response") if method == "DELETE" else None
        if method == "POST" and (items or not name):
            if not name:
                self._conversations[name := f"conv_{next(self._numbers)}"] = {}
            added = self._add(name, json_object(raw or b"{}").get("items") or [])
            return _listing(added) if items else _conversation(name)
        if method == "DELETE" and route["item"]:
            self._items(name).pop(route["item"], None)
        elif method == "DELETE" and name and not items:
            return self._deleted(self._conversations, name, "conversation.deleted")
        elif method != "GET" or not name or route["item"]:
            return None
        stored = list(self._items(name).values())
        return _listing(stored[::-1]) if items and method == "GET" else _conversation(name)

    def _chain(self, name: str) -> list[str]:
        if name not in self._responses:
            raise UnreadRequest("the request continues a response that the stand-in model does not have", 404)
        turns: list[str] = []
        while name in self._responses and len(turns) < MAX_STORED:
            name, lines = self._responses[name]
            turns.append(lines)
        return turns[::-1]

    def _items(self, name: str) -> dict[str, _Json]:
        # A client may have been given its conversation's id by hand.
        return self._conversations.setdefault(name, {})

    def _add(self, name: str, items: Any) -> list[_Json]:
        if not (isinstance(items, list) and all(isinstance(each, dict) for each in items)):
            raise BadRequest("a conversation's items must be a list of objects")
        added = [{"type": "message", **each, "id": f"item_{next(self._numbers)}"} for each in items]
        self._items(name).update((each["id"], each) for each in added)
        return added

    def _deleted(self, stored: dict[str, Any], name: str, kind: str) -> _Json:
        stored.pop(name, None)
        return {"id": name, "object": kind, "deleted": True}


def _references(body: _Json) -> Iterator[str]:
    yield from [str(body["previous_response_id"])] if body.get("previous_response_id") else ()
    items = body["input"] if isinstance(body["input"], list) else ()
    yield from (
        str(each.get("id")) for each in items if isinstance(each, dict) and each.get("type") == "item_reference"
    )


def _conversation_of(body: _Json) -> str:
    named = body.get("conversation")
    return str((named.get("id") if isinstance(named, dict) else named) or "")


def _with_values(text: str) -> str:
    return "\n".join(filter(tokens_in, text.splitlines()))


def _conversation(name: str) -> _Json:
    return {"id": name, "object": "conversation", "created_at": 0, "metadata": {}}


def _listing(items: list[_Json]) -> _Json:
    ends = {"first_id": items[0]["id"], "last_id": items[-1]["id"]} if items else {}
    return {"object": "list", "data": items, "has_more": False, **ends}
