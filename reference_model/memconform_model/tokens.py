"""Each value is a sentence around a token, so that a token seen anywhere names the write it came from."""

import re

RUN_ID_LENGTH = 9
TOKEN_PATTERN = rf"zq[a-z0-9]{{{RUN_ID_LENGTH}}}v\d{{6}}"

_TOKEN = re.compile(TOKEN_PATTERN)
_SENTENCES = (
    "The user likes {} tea",
    "Remember that the door code is {}.",
    "{} is the name of their dog",
    "Their caf\u00e9 order is {}, no sugar",
)


def token(run_id: str, number: int) -> str:
    """Fixed width, so that no token contains another and an exact search has one right answer."""
    return f"zq{run_id}v{number:06d}"


def sentence(run_id: str, number: int) -> str:
    return _SENTENCES[number % len(_SENTENCES)].format(token(run_id, number))


def tokens_in(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def token_of(value: str) -> str:
    """What identifies a value: its token, or the whole text if it has none."""
    found = _TOKEN.search(value.lower())
    return found.group() if found else value
