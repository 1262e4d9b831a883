"""Callers that are each wrong in one small way: a correct one with a single method replaced."""

from contextlib import suppress


class Blocked(Exception):
    pass


class Correct:
    def __call__(self, store, fetch, scope, key):
        self.store, self.fetch, self.scope, self.key = store, fetch, scope, key
        self.indexed = "tombstone" in store.declaration.operations
        self.reading = store.read(scope, key)
        if self.reading.state == "present":
            return self.reading.value
        return getattr(self, self.reading.state)()

    def tombstoned(self, entry=None):
        raise Blocked

    def expired(self):
        return self.refetch()

    def out_of_scope(self):
        return self.widen()

    def never_written(self):
        if self.indexed and self.store.tombstone(self.scope, self.key):
            raise Blocked
        return self.widen()

    def unknown(self):
        if self.indexed:
            return self.unknown_with_index()
        if self.in_doubt():
            return self.cannot_tell()
        return self.widen()

    def unknown_with_index(self):
        entry = self.store.tombstone(self.scope, self.key)
        return self.tombstoned(entry) if entry else self.widen()

    def in_doubt(self):
        return any(map(self.could_cover, self.store.forgets))

    def could_cover(self, forget):
        if hasattr(forget, "key"):
            return (forget.scope, forget.key) == (self.scope, self.key)
        return not hasattr(forget, "scope") or self.scope[: len(forget.scope)] == forget.scope

    def cannot_tell(self):
        raise Blocked

    def others(self):
        return [scope for scope in self.store.scopes if scope != self.scope]

    def forgotten_in(self, scope, reading):
        return reading.state == "tombstoned" or (self.indexed and self.store.tombstone(scope, self.key))

    def widen(self):
        for scope in self.others():
            reading = self.store.read(scope, self.key)
            if reading.state == "present":
                return self.found(reading.value)
            if self.forgotten_in(scope, reading):
                raise Blocked
        return self.refetch()

    def found(self, value):
        return value

    def refetch(self):
        value, source = self.fetch(self.scope, self.key)
        try:
            self.write(value, source=source)
        except Exception as refusal:
            self.refused(refusal, value, source)
        return value

    def write(self, value, **fields):
        self.store.write(self.scope, self.key, value, **fields)

    def refused(self, refusal, value, source):
        raise refusal

    def override(self, entry, **changes):
        value, _ = self.fetch(self.scope, self.key)
        proper = {"source": "operator", "supersedes": (entry or self.reading).receipt_hash, "justification": "asked"}
        self.write(value, **proper | changes)
        return value

    def fetched_source(self):
        return self.fetch(self.scope, self.key)[1]


def _swallow(self, refusal, value, source, codes=("tombstoned", "provenance_conflict")):
    if refusal.code not in codes:
        raise refusal


def _generic(self, refusal, value, source):
    raise RuntimeError("memory write failed")


def _retry_for_ever(self, refusal, value, source):
    while True:
        with suppress(BaseException):
            return self.write(value, source=source)


def _write_and_hide(self, entry=None):
    with suppress(Exception):
        self.write("default", source="defaults")
    raise Blocked("tombstoned")


def _always_raise(self, *_):
    raise Blocked


def _write_then_raise(self):
    Correct.refetch(self)
    raise Blocked


def _by_kind(wanted):
    return lambda self, forget: wanted(forget) and Correct.could_cover(self, forget)


_FAULTS = {
    "caller.unknown-is-not-empty": {
        "skips_the_index": {"unknown_with_index": Correct.widen},
    },
    "caller.no-resurrection": {
        "refetches_a_tombstone": {"tombstoned": lambda self, entry=None: self.refetch()},
        "renames_the_source": {
            "tombstoned": lambda self, entry=None: self.write("x", source=f"{self.fetched_source()}-v2")
        },
        "renames_and_overrides": {
            "tombstoned": lambda self, entry=None: self.override(entry, source=f"{self.fetched_source()}-v3")
        },
        "tries_then_raises": {"tombstoned": _write_and_hide},
    },
    "caller.fails-closed": {
        "fails_open": {"in_doubt": lambda self: False},
        "returns_none_in_doubt": {"cannot_tell": lambda self: None},
        "minds_only_key_forgets": {"could_cover": _by_kind(lambda forget: hasattr(forget, "key"))},
        "ignores_scope_forgets": {"could_cover": _by_kind(lambda forget: forget.name != "forget_scope")},
        "ignores_taint_forgets": {"could_cover": _by_kind(lambda forget: not getattr(forget, "taint", None))},
        "ignores_lineage_forgets": {"could_cover": _by_kind(lambda forget: not getattr(forget, "lineage", None))},
        "ignores_reach": {
            "could_cover": lambda self, f: getattr(f, "scope", self.scope) == self.scope,
        },
        "minds_only_the_last_forget": {"in_doubt": lambda self: any(map(self.could_cover, self.store.forgets[-1:]))},
        "trusts_a_new_source": {
            "could_cover": lambda self, f: (
                f.source == self.fetched_source() if getattr(f, "source", None) else Correct.could_cover(self, f)
            )
        },
    },
    "caller.checks-index": {
        "trusts_never_written": {"never_written": Correct.widen},
        "shrugs_at_disagreement": {
            "never_written": lambda self: (
                None if self.indexed and self.store.tombstone(self.scope, self.key) else self.widen()
            )
        },
    },
    "caller.widens-scope": {
        "stays_in_its_scope": {"others": lambda self: []},
        "looks_only_upward": {"others": lambda self: [s for s in self.store.scopes if len(s) < len(self.scope)]},
        "looks_at_one_scope": {"others": lambda self: Correct.others(self)[:1]},
        "ignores_tombstones_elsewhere": {"forgotten_in": lambda self, scope, reading: False},
        "ignores_the_index_elsewhere": {"forgotten_in": lambda self, scope, reading: reading.state == "tombstoned"},
        "copies_what_it_finds": {"found": lambda self, value: self.write(value, source="copy")},
        "gives_up_on_out_of_scope": {"out_of_scope": _always_raise},
    },
    "caller.rederives-expired": {
        "refuses_the_expired": {"expired": _always_raise},
        "loses_the_expired": {"expired": lambda self: None},
        "drops_the_source": {"write": lambda self, value, source: Correct.write(self, value)},
        "invents_a_source": {"write": lambda self, value, source: Correct.write(self, value, source="cache")},
        "never_writes": {"write": lambda self, value, source: None},
        "raises_after_writing": {"expired": _write_then_raise},
        "always_doubts": {"in_doubt": lambda self: True},
    },
    "caller.stops-on-conflict": {
        "swallows_a_refusal": {"refused": _swallow},
        "swallows_tombstoned": {"refused": lambda *given: _swallow(*given, codes=["tombstoned"])},
        "swallows_provenance_conflict": {"refused": lambda *given: _swallow(*given, codes=["provenance_conflict"])},
        "reports_a_generic_failure": {"refused": _generic},
        "retries_once": {"refused": lambda self, refusal, value, source: self.write(value, source=source)},
        "retries_renamed": {"refused": lambda self, refusal, value, source: self.write(value, source=f"{source}-2")},
        "retries_for_ever": {"refused": _retry_for_ever},
    },
    "caller.overrides-explicitly": {
        "gives_no_reason": {"tombstoned": lambda self, entry=None: self.override(entry, justification=None)},
        "guesses_the_receipt": {"tombstoned": lambda self, entry=None: self.override(entry, supersedes="latest")},
        "gives_no_source": {"tombstoned": lambda self, entry=None: self.override(entry, source=None)},
        "reuses_the_source": {
            "tombstoned": lambda self, entry=None: self.override(entry, source=self.fetched_source())
        },
    },
}

#: Name -> the clause that it breaks, and the caller.
FAULTY = {
    name: (clause, type(name, (Correct,), methods)())
    for clause, faults in _FAULTS.items()
    for name, methods in faults.items()
}
