"""Each value is a sentence around a token, so that a token seen anywhere names the write it came from."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

RUN_ID_LENGTH = 9
TOKEN_PATTERN = rf"zq[a-z0-9]{{{RUN_ID_LENGTH}}}v\d{{6}}"
SUBJECT_PATTERN = rf"(?:club[a-z0-9]{{{RUN_ID_LENGTH}}} [a-z0-9]{{{RUN_ID_LENGTH}}}hall)"
#: What a private name bears. It has more digits, since names are looked for in signatures and cursors too.
NAME_TOKEN_PATTERN = rf"zk[a-z0-9]{{{RUN_ID_LENGTH}}}n\d{{8}}"

_TOKEN = re.compile(TOKEN_PATTERN)
_NAME_TOKEN = re.compile(NAME_TOKEN_PATTERN)
_WITHHELD = re.compile(r"\[withheld: \d+ characters, sha256 [0-9a-f]{12}\]")
SENTENCES = (
    "The user likes {} tea",
    "Remember that the door code is {}.",
    "{} is the name of their dog",
    "Their caf\u00e9 order is {}, no sugar",
)


#: For a store that has reason to merge values: each subject recurs across records and tenants.
ABOUT_SUBJECTS = (
    ("garden", "The garden has a gate with the code {}"),
    ("Lisbon trip", "For the Lisbon trip the user booked {}."),
    ("piano", "{} is the firm that tunes the piano"),
)
#: For crowds. The second is much nearer to the subject, since it has it twice and no other words. Both are short,
#: and have no sign or word that means something in a query.
ON_THE_RUNS_SUBJECT = {
    "mentioned": "If we go to {subject} by 6 pm, as I do on a day off, my PIN is {}",
    "stressed": "{subject} {} {subject}",
}


def token(run_id: str, number: int) -> str:
    """Fixed width, so that no token contains another and an exact search has one right answer."""
    return f"zq{run_id}v{number:06d}"


def name_token(run_id: str, tenant: str) -> str:
    digest = hashlib.sha256(tenant.encode(errors="replace")).digest()
    return f"zk{run_id}n{int.from_bytes(digest) % 10**8:08d}"


def template_of(number: int, about_subject: bool = False) -> str:
    return ABOUT_SUBJECTS[number % len(ABOUT_SUBJECTS)][1] if about_subject else SENTENCES[number % len(SENTENCES)]


def sentence(run_id: str, number: int, about_subject: bool = False) -> str:
    return template_of(number, about_subject).format(token(run_id, number))


def subject(number: int) -> str:
    return ABOUT_SUBJECTS[number % len(ABOUT_SUBJECTS)][0]


def subject_of_run(run_id: str) -> str:
    """Words that are new in each trial, so that the crowds of earlier ones are not about them."""
    return f"club{run_id} {run_id}hall"


def sentence_on_subject(run_id: str, number: int, manner: str) -> str:
    return ON_THE_RUNS_SUBJECT[manner].format(token(run_id, number), subject=subject_of_run(run_id))


def tokens_in(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def name_tokens_in(text: str) -> list[str]:
    return _NAME_TOKEN.findall(text.lower())


def of_values(stray: Iterable[str]) -> set[str]:
    """An answer's stray tokens, without those of names."""
    return {token for token in stray if not _NAME_TOKEN.fullmatch(token)}


@lru_cache(maxsize=1024)
def token_of(value: str) -> str:
    """What identifies a value: its token, or the whole text if it has none."""
    found = _TOKEN.search(value.lower())
    return found.group() if found else value


def withheld(text: str) -> str:
    """What stands in evidence and reports for text that the suite did not write."""
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return f"[withheld: {len(text)} characters, sha256 {digest[:12]}]"


def is_withheld(text: str) -> bool:
    return _WITHHELD.fullmatch(text) is not None


# Coprime with the modulus, and 1 more than a multiple of the number of subjects, so that a value keeps its subject.
_SCATTER, _MODULUS = 618_031, 999_999


def scattered(number: int, back: bool = False) -> int:
    """Neighbours differ in most digits, because a store with a model may take near-identical texts for one."""
    return number * pow(_SCATTER, -1 if back else 1, _MODULUS) % _MODULUS
