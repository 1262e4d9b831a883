"""Tries guesses on a throwaway server until the probe goes through, and keeps what the probe mended."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..probe.edits import Problem, Tables
from ..probe.run import Findings
from .drafting import ISSUES, UNDESCRIBED, Draft, Drafter
from .families import OPERATIONS, Family
from .guesses import Guess, guesses
from .owners import Api

#: Probes these tables on the server.
Try = Callable[[Tables], Findings]

_MAX_FAMILIES = 3
_MAX_GUESSES = 12
_BEFORE_A_RECORD = ("write", "tenant_setup", "scope_setup", "")


def tried_draft(api: Api, families: Sequence[Family], headers: set[str], attempt: Try) -> Draft | None:
    """If none was seen to work, the likeliest, with what went wrong."""
    first: tuple[Draft, Findings] | None = None
    for family in families[:_MAX_FAMILIES]:
        refused: list[object] = []
        for guess in itertools.islice(guesses(api, family, headers), _MAX_GUESSES):
            guess = replace(guess, is_tried=True)
            draft = Drafter(api, family, guess).draft
            if not draft.can_be_checked or _up_to_the_write(draft.tables) in refused:
                continue
            found = attempt(copy.deepcopy(draft.tables))
            first = first or (draft, found)
            if _has_written(found) and (done := _completed(api, family, guess, found, attempt)):
                return replace(done, works=True)
            if not _has_written(found):
                refused.append(_up_to_the_write(draft.tables))
    if not first:
        return None
    for problem in (each for each in first[1].problems if not each.edits):
        first[0].say(_name(problem) or "declaration", f"Tried, and it failed: {problem.cause}")
    return replace(first[0], works=False)


def _up_to_the_write(tables: Tables) -> object:
    return [tables.get(name) for name in ("http", *_BEFORE_A_RECORD)]


def _has_written(found: Findings) -> bool:
    return all(_name_of(each) not in _BEFORE_A_RECORD for each in found.broken)


def _name(problem: Problem) -> str:
    return _name_of(problem.table)


def _name_of(table: Sequence[object]) -> str:
    return str(table[0]) if table else ""


def _completed(api: Api, family: Family, guess: Guess, found: Findings, attempt: Try) -> Draft | None:
    """Goes on to the next candidate of each operation that failed."""
    draft, failures = Drafter(api, family, guess).draft, list[tuple[str, str]]()
    while failed := _failed(draft, found):
        failures += ((name, f"Tried {draft.chosen[name].endpoint}: {cause}") for name, cause in failed.items())
        guess = replace(
            guess, passed_over={name: guess.passed_over.get(name, 0) + (name in failed) for name in OPERATIONS}
        )
        draft = Drafter(api, family, guess).draft
        if not _is_whole(draft, family):
            return None
        found = attempt(copy.deepcopy(draft.tables))
        if not _has_written(found):
            return None
    draft.tables = found.tables
    for name, comments in draft.comments.items():
        settled = UNDESCRIBED, ISSUES, f"Unsure: {draft.chosen[name].doubt}." if name in draft.chosen else ""
        draft.comments[name] = [each for each in comments if each not in settled]
    for name, comment in failures:
        draft.say(name, comment)
        draft.passed_over += [f"`{name}` is left out. {comment}"] * (name not in draft.chosen)
    for problem in (each for each in found.problems if each.may_hide_a_fault and each.edits):
        draft.passed_over.append(said := f"`{problem.edits[0]}` is declared, since {problem.cause}")
        draft.say("declaration", f"Unsure: {said}. If that is a fault, take the line out.")
    for problem in (each for each in found.problems if each.is_the_stores):
        draft.say(
            _name(problem), f"Unsure: when this was tried, {problem.cause}. If the route is right, that is a fault."
        )
    return draft


def _failed(draft: Draft, found: Findings) -> dict[str, str]:
    """A change that had no effect stays if its route is beyond doubt, since the store may be at fault."""
    failed = {}
    for problem in found.problems:
        if (name := _name(problem)) in OPERATIONS and name in draft.chosen:
            is_excused = problem.worked_in_part or name != "search" and not draft.chosen[name].doubt
            if (name,) in found.broken or problem.is_the_stores and not is_excused:
                failed[name] = problem.cause
    # Without a look that works, nothing is known of the changes.
    return {name: cause for name, cause in failed.items() if name in ("read", "list", "search")} or failed


def _is_whole(draft: Draft, family: Family) -> bool:
    """Without its plain delete, a draft more likely has the wrong ids than no such route."""
    return draft.can_be_checked and (
        "forget" in draft.chosen or all(it.needs_trial for it in family.candidates["forget"])
    )
