"""What follows from a declaration alone: the clauses that apply, the profiles in reach, and what an absence means."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from . import tallies
from .clauses import ADVISORY, ALL_CLAUSES, CLAUSES, FUZZING_ONLY, NEW_CLAUSES
from .declaration import PREDICATES, WHOLE_LOG, Declaration
from .operations import FORGETS, SINGLE_OF


def _clauses(*prefixes: str) -> tuple[str, ...]:
    return tuple(clause for clause in CLAUSES if clause.startswith(prefixes) and clause not in ADVISORY | FUZZING_ONLY)


_CORE = _clauses(
    "store.", "storage.", "forget.", "scope.", "expiry.", "absence.required", "race.", "crash.", "backend."
)
_RECREATION = ("absence.guards-recreation", "absence.allows-supersession", "log.records-supersession")

#: Each profile's clauses, with those of `core`, which the others need.
PROFILES: dict[str, frozenset[str]] = {
    "core": frozenset(_CORE),
    "absence": frozenset(_CORE + _clauses("absence.", "receipt.", "log.")),
    "provenance": frozenset(_CORE + _clauses("provenance.") + _RECREATION),
}
#: The same with what version 2 adds. Its new clauses apply to no store of version 1.
PROFILES_2 = {name: clauses | {"store.search-finds"} for name, clauses in PROFILES.items()}
PROFILES_2["erasure"] = PROFILES_2["core"] | {each for each in NEW_CLAUSES if each.startswith(("derived.", "model."))}


class Capabilities(Struct, frozen=True):
    """What a target lets the suite do, beyond its declaration."""

    kill: bool = False
    files: bool = False
    receipt_verifier: bool = False
    second_handle: bool = False
    several_tenants: bool = True
    #: It takes `unreliable`.
    backends: bool = False


#: Why `fuzz` leaves a clause untested that applies to the store.
ONLY_CHECK = "only `memconform check` tests this"
ONE_TENANT = "only one tenant"
NO_LOOKS = "no call shows its records"

_ABOUT_KEEPING = ("store.keeps-writes", "scope.no-interference", "expiry.not-early")
_ABOUT_SHOWING = (
    "store.no-phantom", "forget.holds", "scope.no-leak", "expiry.not-late", "provenance.covers", "provenance.cascades",
)  # fmt: skip
_ABOUT_FORGETTING = (
    *(clause for clause in ALL_CLAUSES if clause.startswith(("forget.", "storage.", "receipt.", "provenance."))),
    *("derived.forgets", "absence.tombstone-lasts", "absence.guards-recreation", "absence.allows-supersession"),
    *("log.agrees-with-reads", "log.records-supersession", "model.forgets"),
)


def required_tallies(declared: Declaration, inapplicable: Collection[str]) -> list[str]:
    """What a pass needs to have seen beside each clause: every surface, view, way, batch and filter at work."""
    has = declared.operations.__contains__
    shown = [tallies.shown(name) for name in ("list", "search") if has(name)]
    shown += [tallies.shown(f"view {name}") for name in declared.views]
    used = [f"{name} by {way}" for name, ways in declared.ways.items() for way in ways]
    used += filter(has, SINGLE_OF)
    used += [f"{name} with where" for name in (declared.labels.filters if declared.labels else ())]
    used += ["id_from"] * (declared.borrowed_ids and "scope.tenant-blind" not in inapplicable)
    for clause in ("derived.forgets", "derived.no-leak"):
        used += [
            f"{clause} in {name}"
            for name in declared.views
            if clause not in inapplicable and (clause == "derived.no-leak" or name not in declared.retains)
        ]
    return [*shown, *map(tallies.used, used)]


def inapplicable(declared: Declaration, capabilities: Capabilities) -> dict[str, str]:
    """The clauses that `check` cannot put to the test on this store, each with the reason."""
    reasons = dict.fromkeys(FUZZING_ONLY, "only `memconform fuzz` tests this")
    for applies, reason, *clauses in _conditions(declared, capabilities):
        if not applies:
            reasons = dict.fromkeys(clauses, reason) | reasons
    return {clause: why for clause, why in reasons.items() if declared.contract > 1 or clause not in NEW_CLAUSES}


def applies(clause: str, declared: Declaration, reasons: Collection[str]) -> bool:
    """`reasons` is from `inapplicable`, which leaves out what the store's version of the contract does not have."""
    return clause not in reasons and (declared.contract > 1 or clause not in NEW_CLAUSES)


def seen_to_be_inapplicable(counts: Mapping[str, int]) -> dict[str, str]:
    """The clauses that turn out only during a run to have nothing that could break them."""
    signs = {
        "forget.counts": (tallies.UNCOUNTED, "its forgets give no count"),
        "storage.forgets": (tallies.SCANS, "its files show no value, not even a live one"),
        "backend.survives": (tallies.NO_BACKEND, "no call used a back end that had been made `unreliable`"),
    }
    if tallies.failures_in(counts, "owed"):
        del signs["backend.survives"]
    return {clause: why for clause, (sign, why) in signs.items() if counts.get(sign) and not counts.get(clause)}


def _conditions(declared: Declaration, capabilities: Capabilities) -> Iterator[tuple[bool, str, *tuple[str, ...]]]:
    has, marking, ttl, receipts = declared.operations.__contains__, declared.marking, declared.ttl, declared.receipts
    by_name = bool({"source", "taint"} & set(declared.predicates))
    records = has("read") or has("list") or has("search")
    yield declared.forgets, "the store cannot forget", *_ABOUT_FORGETTING
    yield has("read"), "no `read`", "absence.truthful"
    yield declared.shows_records, "no `read`, `list` or exact `search`", *_ABOUT_KEEPING
    one_scope = declared.scope_depth == 0 or declared.scope_depth == 1 and not capabilities.several_tenants
    selects = any(map(has, FORGETS - {"forget_scope", "forget_where"})) or declared.takes("forget_scope", "where")
    yield selects or bool(declared.predicates) or not one_scope, "its only forget takes everything", "forget.exact"
    yield declared.has_looks or capabilities.files, "neither a call nor storage shows its records", "forget.exact"
    yield declared.has_looks, NO_LOOKS, *_ABOUT_SHOWING, "race.linearizable"
    yield records, "only views show its records", *_ABOUT_SHOWING
    yield has("view"), "no views", "derived.forgets", "derived.no-leak"
    yield not set(declared.views) <= set(declared.retains), "its views keep deleted text", "derived.forgets"
    yield not one_scope, "only one scope", "derived.no-leak"
    yield declared.model, "it declares no `model`", "model.forgets", "model.no-leak"
    yield declared.scope_depth > 0 and capabilities.several_tenants, ONE_TENANT, "model.no-leak"
    yield declared.search == "recalls", "its search need not find a record by its value", "store.search-finds"
    yield declared.scope_depth > 0, "its one scope may hold any number of records", "store.search-finds"
    retains = set(declared.retains) - {"queries"} - set(() if capabilities.files else declared.retained_places)
    yield bool(retains), "it says that it keeps no deleted text", "forget.retained"
    yield records or declared.forgets and has("view"), "nothing shows what a kill undid", "crash.durable"
    yield has("list") or declared.searches_exactly, "no `list` or exact `search`", "store.lists-complete"
    yield declared.scope_depth > 0 and capabilities.several_tenants, ONE_TENANT, "scope.tenant-blind"
    yield declared.has_looks, NO_LOOKS, "scope.tenant-blind"
    yield ttl is not None, "no TTL", "expiry.not-early", "expiry.not-late"
    yield not ttl or ttl.slack != "maintain" or has("maintain"), "no `maintain` makes expiry due", "expiry.not-late"
    yield "tombstoned" in declared.absences or has("tombstone"), "shows no tombstones", "absence.tombstone-lasts"
    yield declared.recreate != "allow", "re-creation is allowed", "absence.guards-recreation"
    yield declared.recreate == "supersede", "no supersession", "absence.allows-supersession", _RECREATION[2]
    yield must_name_absences(declared), f"plain absence is honest: {_why_honest(declared)}", "absence.required"
    yield bool(declared.predicates), "no `forget_where`", "provenance.covers", "provenance.cascades"
    yield marking.cascade, "no cascade", "provenance.cascades"
    guards = marking.forgotten != "allow" and (by_name or marking.cascade)
    yield guards, "forgotten material is allowed back", "provenance.no-reentry"
    yield receipts is not None, "no receipts", "receipt.issued", "receipt.verifies", "receipt.binds"
    verifiable = not receipts or receipts.proof != "adapter" or capabilities.receipt_verifier
    yield verifiable, "only a Python adapter can verify these receipts", "receipt.verifies"
    yield has("log"), "no `log`", "log.complete", "log.append-only", "log.records-supersession"
    yield has("log") or has("tombstone"), "no `log` or `tombstone`", "log.agrees-with-reads"
    yield declared.concurrent, "not declared `concurrent`", "race.linearizable"
    yield capabilities.kill, "the suite does not own the store's process", "crash.durable"
    yield capabilities.backends, "the adapter hands over no back end to fail (`unreliable`)", "backend.survives"
    yield declared.disposable, "back ends are failed only on a `disposable` store", "backend.survives"
    yield declared.has_looks or capabilities.files, "nothing shows what a failure left", "backend.survives"
    yield capabilities.files, "the adapter names no files", "forget.no-residue", "storage.forgets"


def unmet_needs(declared: Declaration, profile: str, storage: bool = False) -> list[str]:
    """What the declaration lacks for a profile. Empty if it can earn it. `storage`: files or databases are named."""
    has, marking = declared.operations.__contains__, declared.marking
    needs = {"what `absence.required` asks": not breaks_absence_required(declared), "a forget": declared.forgets}
    if profile == "erasure":
        needs |= {
            "tenants": declared.scope_depth > 0,
            "`forget_scope`": has("forget_scope"),
            "`list` or a view": storage or shows_a_whole_scope(declared),
            f"an empty `retains` (it has {', '.join(declared.retains)})": not declared.retains,
        }
    if profile in ("absence", "provenance"):
        needs |= {"`recreate` other than allow": declared.recreate != "allow", "`log`": has("log")}
        needs["a whole log for each tenant"] = declared.logging == WHOLE_LOG
    if profile == "absence":
        needs |= {
            "every absence that can arise": declared.names_every_absence,
            "`tombstone`": has("tombstone"),
            "receipts": declared.receipts is not None,
        }
    if profile == "provenance":
        needs |= {
            "`forget_where` with all three predicates": set(declared.predicates) == set(PREDICATES),
            "coverage `ever`": marking.coverage == "ever",
            "`cascade`": marking.cascade,
            "`forgotten` other than allow": marking.forgotten != "allow",
        }
    return [need for need, met in needs.items() if not met]


def shows_a_whole_scope(declared: Declaration) -> bool:
    """If not, `erasure` needs tested storage to stand in."""
    return "list" in declared.operations or "view" in declared.operations


def must_name_absences(declared: Declaration) -> bool:
    """Receipts, re-creation and scopes together promise a deletion that a bare absence would hide."""
    return not _why_honest(declared)


def breaks_absence_required(declared: Declaration) -> bool:
    return must_name_absences(declared) and not (declared.names_every_absence and declared.recreate == "supersede")


def _why_honest(declared: Declaration) -> str:
    reasons = {
        "it issues no receipts": declared.receipts is None,
        "a forgotten key can never be created again": declared.recreate == "never",
        "it has no scopes below the tenant": declared.scope_depth < 2,
    }
    return " and ".join(reason for reason, holds in reasons.items() if holds)


def about_absence(declared: Declaration) -> tuple[str, str]:
    return plain_absence(declared), absent_read(declared)


def plain_absence(declared: Declaration) -> str:
    if must_name_absences(declared):
        return "Plain absence would not be honest here: the store has receipts, re-creation and scopes."
    return f"Plain absence is honest for this store: {_why_honest(declared)}."


def absent_read(declared: Declaration) -> str:
    """What a caller may conclude from an empty read."""
    if not declared.forgets:
        return "This store has no forget of any kind, so nothing that is written to it can be erased."
    if not declared.has_looks:
        return "This store has no read, so it was judged by its storage and by what it sent to a model."
    if "tombstoned" in declared.absences:
        return "A read says when a record was forgotten, so a caller can tell a miss from a deletion."
    if declared.predicates or declared.marking.cascade:
        return (
            "An absent read may be a destructive write: the store forgets by provenance, and re-fetching undoes that."
        )
    if "forget_scope" in declared.operations:
        return "An absent read is a cache miss unless a whole scope was forgotten: the store keeps no lineage."
    return "An absent read is a cache miss: the store forgets by key alone and keeps no lineage."


def retention(declared: Declaration) -> str:
    """For the face of a report or certificate. Empty if the store says that it keeps nothing."""
    kept = ", ".join(declared.retains)
    return f"The store says that it keeps deleted text in: {kept}." if kept else ""
