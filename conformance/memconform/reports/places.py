"""Says of each place in a store's storage what became of deleted text, of other users' text and of names."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from memconform_model import tallies
from memconform_model.coverage import Answer, Status
from memconform_model.ruling import Symptom

from ..data.findings import Finding
from ..data.report import ErasedText, PlaceResult
from .place_table import without_numbers

#: Of those that were searched, and of the rest. A store may have a file for each tenant or record.
MAX_PLACES = 500
OUT_OF_SIGHT = (
    "The suite cannot see storage that it was not given, what the model's provider and other services keep, what the "
    "process prints or holds in memory, or text that is encrypted."
)
_UNDECLARED = "it changed while the store ran, and is not named in `data`"
_STATES = ("live", "copy", "vector", "retained", "remnant", "spared", "lost", "named", "names", "opaque")
#: The worst come first.
_ORDER: tuple[Status, ...] = ("failed", "kept", "not_exercised", "held")


def places_of(
    counts: Mapping[str, int], findings: Sequence[Finding], answers: Sequence[Answer]
) -> tuple[PlaceResult, ...]:
    seen, unread = _Seen(counts, findings, answers), dict(_unread(counts))
    # A place that was once out of reach has not held, but what was found in it still counts.
    searched = [each for each in map(seen.result, seen.names) if each.name not in unread or each.status in _ORDER[:2]]
    searched.sort(key=lambda each: (_ORDER.index(each.status), each.erased_text == "remnant", each.name))
    shown = {each.name for each in searched}
    rest = [PlaceResult(name, "not_exercised", why, False) for name, why in unread.items() if name not in shown]
    return (*searched[:MAX_PLACES], *rest[:MAX_PLACES])


def out_of_sight(places: Sequence[PlaceResult], answers: Sequence[Answer]) -> str:
    has_storage = places or any(each.id == "files" and each.status != "not_offered" for each in answers)
    return OUT_OF_SIGHT if has_storage else ""


def _unread(counts: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    for name, _, why in (each.partition(tallies.BECAUSE) for each in tallies.places_in(counts, "unread")):
        yield name, _UNDECLARED if why == tallies.UNDECLARED else f"it could not be read: {why}"


class _Seen:
    def __init__(self, counts: Mapping[str, int], findings: Sequence[Finding], answers: Sequence[Answer]) -> None:
        self._in = {state: set(tallies.places_in(counts, state)) for state in _STATES}
        self._clauses = {finding.clause for finding in findings}
        # A copy that needs an outage is filed under that clause.
        self._clauses |= {"storage.forgets" for finding in findings if finding.symptom == Symptom.COPY.name}
        self._robbed = {place.name for each in findings if each.clause == "forget.exact" for place in each.places}
        self._with_text = {place.name for each in findings for place in each.places if not place.vector}
        #: The operation that made the copy in each place, where a finding says.
        self._makers = {
            without_numbers(place.name): row.operation
            for each in findings
            for place in each.places
            for row in each.timeline
            if row.step == place.step and each.clause == "storage.forgets"
        }
        self._thorough = not any(each.id == "files" and each.not_looked_at for each in answers)
        # A column of names beside one of text says nothing, unless an erased name stays in it.
        listed = (names for state, names in self._in.items() if state not in ("named", "opaque"))
        self.names = self._robbed.union(tallies.opaque_places(counts), *listed)

    def result(self, name: str) -> PlaceResult:
        erased, status, detail = self._erased(name)
        others: Literal["intact", "lost", "unknown"] = "unknown"
        if name in self._robbed:
            others, taken = "lost", "a delete took another user's text from it"
            status, detail = "failed", taken if status in _ORDER[2:] else f"{detail}; {taken}"
        elif name in self._in["lost"]:
            detail += "; another user's text left it, and no finding lays that to a delete"
        elif name in self._in["spared"]:
            others = "intact"
        if name in self._in["names"]:
            return PlaceResult(name, status, f"{detail}; an erased user's name stays", True, erased, others, "stays")
        # Beside text that stays, a name is not looked for. Evidence from an earlier release has no names at all.
        was_sought = self._in["named"] and (erased == "gone" or name not in self._in["named"])
        return PlaceResult(name, status, detail, True, erased, others, "not_seen" if was_sought else "unknown")

    def _erased(self, name: str) -> tuple[ErasedText, Status, str]:
        states = {state for state, names in self._in.items() if name in names}
        copies = "storage.forgets" in self._clauses
        if "copy" in states and copies:
            made = f", made by `{maker}`" if (maker := self._makers.get(without_numbers(name))) else ""
            if "vector" in states and name not in self._with_text:
                return "vector_stays", "failed", f"the embedding of deleted text is in it{made}, and counts as a copy"
            return "stays", "failed", f"a copy of deleted text is in it{made}"
        if "retained" in states:
            return "kept", "kept", "deleted text stays in it, as the store says"
        if "remnant" in states and (copies or "forget.no-residue" in self._clauses):
            return "remnant", "failed", "no query returns deleted text, but its raw bytes still have it (advisory)"
        if states & {"copy", "remnant"}:
            what = "a copy of deleted text" if "copy" in states else "deleted text that no query returns"
            return "seen_once", "not_exercised", f"{what} was seen in it, but no replay has confirmed that"
        if "live" in states and self._thorough:
            return "gone", "held", "it held text before the delete, and no deleted text after it"
        if states & {"live", "spared", "lost"}:
            return "unknown", "not_exercised", "it was not searched after each kind of delete"
        shown = "its data looks encrypted, with" if "opaque" in states else "it showed users' names, and"
        return "none_seen", "not_exercised", f"{shown} no text that the suite can read"
