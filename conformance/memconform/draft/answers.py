"""A call's `answer` and its paging, as far as the description of its reply tells them."""

from collections.abc import Sequence

from ..probe import replies
from ..probe.edits import Edit, Tables
from ..probe.endpoints import Endpoint, Field, Steps
from ..probe.paging import paging_fields
from ..probe.words import TEXTS, is_limit, weight, words
from .calls import described_reply

_LARGEST_PAGE = 100
_ALL_AT_ONCE = 10_000


class Answers:
    def __init__(self, endpoint: Endpoint, text: str, names: Sequence[str]) -> None:
        """`text` and `names` are what requests call a record's text and its key or id."""
        self._endpoint, self._text, self._names, self._found = endpoint, text, names, described_reply(endpoint)
        #: Whether some path is only the usual one.
        self.is_guessed = False

    def _selector(self, described: Steps | None, usual: Steps, in_rows: bool = False) -> str:
        self.is_guessed |= described is None
        steps = usual if described is None else described
        return replies.selector(tuple(replies.EACH if step == 0 and in_rows else step for step in steps))

    def _place_of_text(self, in_rows: bool) -> Steps | None:
        def fit(steps: Steps) -> tuple[bool, int]:
            return words(replies.name_of(steps)) == words(self._text), weight(replies.name_of(steps), TEXTS)

        texts = (steps for steps, value in self._found if value == "text" and (0 in steps or not in_rows))
        return max((each for each in sorted(texts, key=len) if any(fit(each))), key=fit, default=None)

    def id(self) -> Tables:
        return {"id": self._selector(replies.place_of_id(self._found, self._names), ("id",))}

    def value(self) -> Tables:
        return {"value": self._selector(self._place_of_text(False), (self._text,))}

    def columns(self, named_by: str) -> Tables:
        text = self._place_of_text(True)
        beside = [(steps, value) for steps, value in self._found if text and 0 in steps and len(steps) == len(text)]
        return {
            named_by: self._selector(replies.place_of_id(beside, self._names), ("items", 0, "id"), in_rows=True),
            "values": self._selector(text, ("items", 0, self._text), in_rows=True),
        }

    def add_paging(self, call: Tables) -> bool:
        """False if the route takes a limit, and nothing that leads on from there."""
        described, answer = dict(reversed(list(replies.next_pages(self._found)))), call["answer"]
        senders = {variable: key for key, variable in reversed(list(paging_fields(self._endpoint)))}
        by_url = "next_url" in described and bool(self._endpoint.method)
        variable = None if by_url else next((each for each in ("offset", "page", "cursor") if each in senders), None)
        if variable:
            Edit((), senders[variable], f"{{{{ {variable} }}}}").apply(call)
        if by_url:
            answer["next_url"] = described["next_url"]
        elif variable == "page":
            schema = next(each.schema for each in self._endpoint.fields if (each.place, *each.steps) == senders["page"])
            call |= {"first_page": 0} if 0 in (schema.get("default"), schema.get("minimum")) else {}
        elif variable == "cursor":
            after_the_last = "after" in words(senders["cursor"][-1]) and self._found
            last = next(iter(answer.values())).replace("[*]", "[-1]")
            answer["next"] = described.get("next") or (
                last if after_the_last else self._selector(None, ("next_cursor",))
            )
        is_paged = by_url or bool(variable)
        if is_paged and "more" in described:
            answer["more"] = described["more"]
        limits = [
            it for it in self._endpoint.fields if is_limit(it.name) and it.kind == "integer" and len(it.steps) == 1
        ]
        for limit in limits[:1]:
            Edit((), (limit.place, limit.name), _size(limit, is_paged)).apply(call)
        return is_paged or not limits


def _size(limit: Field, is_paged: bool) -> int:
    """The largest that the server is known to take."""
    most, usual = limit.schema.get("maximum"), limit.schema.get("default") if is_paged else None
    known = next((each for each in (most, usual) if isinstance(each, int | float) and each >= 1), _ALL_AT_ONCE)
    return int(min(known, _LARGEST_PAGE if is_paged else _ALL_AT_ONCE))
