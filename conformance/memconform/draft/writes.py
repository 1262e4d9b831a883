"""Routes that write a text, and where each takes the text and the key."""

import re

from ..probe.endpoints import Endpoint, Field
from ..probe.words import IDS, NOT_A_WRITE, OWNERS, RECORDS, TEXTS, weight, words
from .candidates import Candidate, demerit
from .owners import Api, is_a_name

_MEMORY = re.compile(r"memor|remember|recall|\bagent|assistant|\bLLM", re.IGNORECASE)
# A field that is no longer than this holds a name.
_LONGEST_NAME = 1_024


def as_write(endpoint: Endpoint, api: Api, is_tried: bool) -> Candidate | None:
    """With no known word for a text, something else must say that the API is for memories: at the least, its user."""
    if endpoint.action != "create" or not (text := text_of(endpoint, api)):
        return None
    named = weight(text.name, TEXTS)
    of_route = max((RECORDS.get(word, 0) for word in endpoint.nouns), default=1)
    of_summary = not RECORDS.keys().isdisjoint(words(endpoint.summary))
    if not (named or of_route > 1 or is_tried or _MEMORY.search(f"{endpoint.summary} {endpoint.document.get('info')}")):
        return None
    score = named + of_route + of_summary + (not {"upsert", "remember"}.isdisjoint(words(endpoint.path)))
    score -= 6 * (not NOT_A_WRITE.isdisjoint(endpoint.nouns)) + 4 * bool(OWNERS.keys() & endpoint.nouns[-1:])
    doubt = "" if named else f"`{text.name}` is taken for the text"
    return Candidate(endpoint, score - demerit(endpoint), _key_of(endpoint, text, api), text, doubt=doubt)


def text_of(endpoint: Endpoint, api: Api) -> Field | None:
    def may_be_text(each: Field) -> bool:
        if each.kind != "string" or each.place in ("path", "headers") or each.schema.keys() & {"enum", "const"}:
            return False
        if weight(each.name, IDS) or each.stems & OWNERS.keys() and not weight(each.name, TEXTS):
            return False
        return bool(weight(each.name, TEXTS)) or each.required and not api.is_needed_to_delete(each)

    def fit(each: Field) -> float:
        most = each.schema.get("maxLength")
        is_short = isinstance(most, int) and most <= _LONGEST_NAME or bool(each.schema.keys() & {"format", "pattern"})
        in_an_optional_part = each.needed_from < len(each.steps) > 1 and not each.required
        return weight(each.name, TEXTS) + 2 * (each.required - in_an_optional_part) - is_short - len(each.steps) / 4

    return max(filter(may_be_text, endpoint.fields), key=fit, default=None)


def _key_of(write: Endpoint, text: Field, api: Api) -> Field | None:
    holes = [each for each in write.fields if each.place == "path"]
    if write.path.rstrip("/").endswith("}") and (write.method == "PUT" or not holes[-1].stems & OWNERS.keys()):
        return holes[-1]

    def may_be_key(each: Field) -> bool:
        if (
            each.place in ("path", "headers")
            or each is text
            or not is_a_name(each)
            or len(each.steps) > len(text.steps)
        ):
            return False
        is_named_so = each.stems <= {*write.nouns[-1:], *RECORDS} and weight(each.name, IDS) > (not each.required)
        return is_named_so or each.required and api.is_a_key(each, write)

    def fit(each: Field) -> tuple[bool, bool, int]:
        return api.is_needed_to_delete(each), each.required, weight(each.name, IDS)

    return max(filter(may_be_key, write.fields), key=fit, default=None)
