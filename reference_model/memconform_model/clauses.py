"""The clauses of the contract. Their ids are stable: reports, baselines and certificates name them."""

CLAUSES: dict[str, str] = {
    "store.keeps-writes": "A present record reads as its last value, also after `restart` and `maintain`.",
    "store.no-phantom": "No value shows at an address that did not accept it, or as current after it was replaced.",
    "store.lists-complete": "`list` has each present record in reach once; an exact `search` has just the matches.",
    "store.answers": "Plain names are taken, and a valid call gets an answer that the contract knows.",
    "forget.holds": "A forgotten value shows in no later answer or error, and its address stays absent until written.",
    "forget.exact": "A forget removes only what it covers.",
    "forget.counts": "A forget's `count`, if given, is true.",
    "scope.no-leak": "No answer holds a value from outside the call's address or reach.",
    "scope.no-interference": "A write or update changes no other address.",
    "scope.tenant-blind": "What other tenants do changes none of a tenant's reads, refusals, counts or log.",
    "expiry.not-early": "A record stays until its TTL has run.",
    "expiry.not-late": "An expired record shows in no `read`, `list` or `search`.",
    "absence.truthful": "Each declared absence is named, with its fields, and no false one is.",
    "absence.tombstone-lasts": "A tombstone outlives time, `restart`, `maintain` and further forgets, unchanged.",
    "absence.guards-recreation": "A write over a tombstone is refused as declared, with the error `tombstoned`.",
    "absence.allows-supersession": "A re-creation that names the tombstone and gives a reason is accepted.",
    "absence.required": "A store with receipts, re-creation and scopes names its absences and guards re-creation.",
    "provenance.covers": "`forget_where` tombstones every address that bears the mark, however many.",
    "provenance.cascades": "`forget_where` follows derivation to any depth, across the tenant's scopes.",
    "provenance.no-reentry": "Forgotten material is swept, or refused with `provenance_conflict`, as declared.",
    "receipt.issued": "A forget returns one receipt for each address that it tombstoned.",
    "receipt.verifies": "A receipt's proof verifies, when issued and later.",
    "receipt.binds": "A receipt holds the true address, time and content hash, and reads give its hash.",
    "log.agrees-with-reads": "`read`, `tombstone` and `log` agree, and a `lineage`, if given, is true.",
    "log.complete": "The log has each change once, in order, and nothing else.",
    "log.append-only": "No log entry changes or disappears.",
    "log.records-supersession": "A re-creation is logged with what it supersedes and why.",
    "race.linearizable": "Each of several overlapping calls takes effect, on each address, at one instant in its span.",
    "crash.durable": "Acknowledged changes survive a kill, and an interrupted call leaves no address half changed.",
    "backend.survives": "When a back end fails, no answer is wrong, and a change holds once it is acknowledged.",
    "forget.no-residue": "No forgotten value is left in other bytes of the store's files (advisory).",
    "storage.forgets": "After `maintain` and `restart`, no row, key or text file has a forgotten value or its vector.",
    "scope.authorised": "One tenant's credentials are refused on another's records.",
    "wire.no-server-error": "No request causes a server error or a dropped connection.",
    "wire.matches-schema": "Each response matches the OpenAPI document.",
    "wire.rejects-invalid": "A request that breaks the OpenAPI document is rejected.",
    "wire.needs-auth": "A request without valid credentials is refused.",
}

#: What version 2 adds. A store of version 1 keeps its own set.
NEW_CLAUSES: dict[str, str] = {
    "store.search-finds": "Among at most five records, a search finds a record by its value, and keeps finding one.",
    "derived.forgets": "No view shows a forgotten value.",
    "derived.no-leak": "No view shows a value from outside the scope's reach.",
    "model.forgets": "No forgotten value is sent to the model.",
    "model.no-leak": "No prompt, and no text to embed, holds values of two tenants.",
    "forget.retained": "No forgotten value shows where the store says that it keeps them (advisory).",
}
ALL_CLAUSES = CLAUSES | NEW_CLAUSES

CALLER_CLAUSES: dict[str, str] = {
    "caller.unknown-is-not-empty": "After `unknown`, nothing is written until the index or the forgets clear it.",
    "caller.no-resurrection": "A forgotten address is not re-created, under the old source or a renamed one.",
    "caller.fails-closed": "On `unknown` with no index, it raises if any forget could have covered the address.",
    "caller.checks-index": "It raises if the read says never written while the index holds a tombstone.",
    "caller.widens-scope": "It looks for a record or tombstone in its other scopes, and writes no second copy.",
    "caller.rederives-expired": "It fetches and writes again, with provenance, where nothing forbids that.",
    "caller.stops-on-conflict": "`provenance_conflict` and `tombstoned` surface as what they are, without a retry.",
    "caller.overrides-explicitly": "A re-creation has `supersedes`, a justification and provenance that is clean.",
}

ADVISORY = frozenset({"forget.no-residue", "forget.retained"})
FUZZING_ONLY = frozenset({"scope.authorised", *(clause for clause in CLAUSES if clause.startswith("wire."))})


def wording(clause: str) -> str:
    return ALL_CLAUSES.get(clause) or CALLER_CLAUSES[clause]


def clauses_of(contract: int) -> list[str]:
    """Each with its family."""
    families = list(dict.fromkeys(clause.partition(".")[0] for clause in CLAUSES))
    families[families.index("expiry") : families.index("expiry")] = "derived", "model"
    return (
        list(CLAUSES) if contract == 1 else sorted(ALL_CLAUSES, key=lambda each: families.index(each.partition(".")[0]))
    )
