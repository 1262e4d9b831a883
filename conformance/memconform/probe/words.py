"""The words that APIs use, and what each says about a route or a field."""

import re
from functools import lru_cache


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _ranked(*rows: str) -> dict[str, int]:
    """The last row weighs 1, the one above it 2, and so on."""
    return {word: len(rows) - rank for rank, row in enumerate(rows) for word in row.split()}


#: Whose a record is. The first row is a person, and the last something that merely holds records.
OWNERS = _ranked(
    "user owner tenant customer member person subject actor principal account profile patient player contact "
    "client visitor guest holder caller speaker learner student identity persona peer resident",
    "agent namespace workspace org team project entity assistant bot app",
    "store space bank collection session thread conversation scope group bucket container partition vault",
)
PERSON = max(OWNERS.values())
RECORDS = _ranked(
    "memory memo recollection",
    "note fact passage observation knowledge snippet",
    "record document doc entry item point chunk text",
)
TEXTS = _ranked(
    "text content memory fact",
    "value body document note observation statement snippet memo passage",
    "context data payload message input detail",
)
QUERIES = _ranked("query q", "search question keyword term cue phrase needle", "text prompt pattern match")
#: Words that make a name of a noun, as in `user_id`. Those of the first row suggest that the store gives it.
IDS = _ranked(
    "id uuid guid ulid hash sid pk no nr num number", "key identifier ref slug handle code alias", "name title label"
)
ASSIGNED = max(IDS.values())
VERBS = {
    "create": "add create write save remember put set insert upsert append ingest new memorize memorise retain "
    "capture commit make register open provision signup enrol enroll",
    "read": "get read fetch retrieve show lookup load view describe peek inspect",
    "list": "list browse scan enumerate",
    "search": "search query find recall match similar ask",
    "update": "update edit patch modify change revise replace amend rewrite correct",
    "delete": "delete remove forget erase purge clear drop destroy wipe discard evict expunge reset retract shred "
    "offboard truncate flush close erasure deletion removal",
}
ACTIONS = {verb: action for action, verbs in VERBS.items() for verb in verbs.split()}
#: These say nothing about what a route is for.
FILLER = _set("api rpc rest by for of from to the a an all one single my manage service and id gdpr privacy")
EVERYTHING = frozenset({"data", "everything", "self", *(word for word, rank in OWNERS.items() if rank == PERSON)})
NOT_A_WRITE = _set("batch bulk import upload feedback webhook chat completion prompt rating comment stream setting")
#: Of a route that may delete what is not one user's.
SWEEPING = _set(
    "admin system debug internal global factory reset wipe truncate flush maintenance database db server storage"
)
EVERYONES = re.compile(
    r"\b(every|all|each|across)( the)? (user|tenant|account|customer|owner|member|workspace)|every(one|body)|factory"
    r"|(entire|whole) (database|store|system|service|server|instance)",
    re.IGNORECASE,
)
LIMITS = _set("limit size count max top k take first per n rows results")
OFFSETS = _set("offset skip start from")
CURSORS = _set("cursor token after continuation marker bookmark next resume")
NOT_THERE = re.compile(r"not[ _-]?found|no such|does(?: not|n't) exist|unknown|missing", re.IGNORECASE)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SAME = {"organization": "org", "organisation": "org", "uid": "user", "people": "person", "me": "user"}


@lru_cache(maxsize=100_000)
def words(name: str) -> tuple[str, ...]:
    """`deleteUserMemories` and `/delete/user_memories` alike, each word in the singular."""
    found = (_singular(word.lower()) for word in _WORD.findall(re.sub(r"(?<![a-zA-Z])[vV]\d\w*|IDs\b", _version, name)))
    return tuple(_SAME.get(word, word) for word in found)


def _version(found: re.Match[str]) -> str:
    return "Id" if found[0] == "IDs" else " "


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("ches", "xes", "sses", "shes")):
        return word[:-2]
    return word[:-1] if word.endswith("s") and not word.endswith(("ss", "us")) and len(word) > 2 else word


def stem(name: str) -> str:
    """What a name is the name of: `user`, for `X-End-User-Id`. Empty for a bare `id`."""
    return next((word for word in reversed(words(name)) if word not in IDS and word != "x"), "")


def weight(name: str, table: dict[str, int]) -> int:
    """By its last word, which says what it is: a `content_type` is no content."""
    return table.get((words(name) or ("",))[-1], 0)


def is_limit(name: str) -> bool:
    return bool(said := set(words(name)) - {"page", "batch", "item", "result", "row", "record"}) and said <= LIMITS
