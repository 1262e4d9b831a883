"""A store for each choice that version 2 of the contract leaves open. Any finding against one is a false alarm."""

import re
import time
import unicodedata
from functools import partial
from hashlib import sha256

from lawful_stores import OddPages, Rewrites, Whimsical
from msgspec.structs import asdict, replace

from memconform.faulty.logs import HistoryHasValues, logging
from memconform.faulty.views import CachedSummaries
from memconform.in_memory.declarations import minus, plus
from memconform.in_memory.extended import EVERYTHING, HOOKED, HOSTED, ExtendedStore
from memconform.in_memory.queued_batches import QueuedBatches
from memconform_adapters import OutcomeUnknown, Reading, Refused
from memconform_model.declaration import Declaration, Labels, LogRules, ViewRules
from memconform_model.operations import tenant_of

VIEW_SETTLE = 0.01


class Dicey(ExtendedStore, Whimsical):
    pass


class Paged(ExtendedStore, OddPages):
    pass


class Rewriting(ExtendedStore, Rewrites):
    pass


class MergesLabels(ExtendedStore):
    def update(self, scope, key, value, labels=None, id_from=None):
        held = self.tenant(tenant_of(scope)).table("labels").get(self.slot(scope, key), {})
        super().update(scope, key, value, held | (labels or {}), id_from)


class KeepsReservedLabels(ExtendedStore):
    """To it they are labels like any other, so a filter on one matches what bears it."""

    def own_labels(self, labels):
        return dict(labels)


class Strict(ExtendedStore):
    """Refuses reserved labels and empty lists."""

    def refuse(self, *labels, empty=False):
        if empty or any("user_id" in (each or ()) for each in labels):
            raise Refused("invalid", "an empty list, or a reserved label")

    def write(self, scope, key, value, labels=None, **fields):
        self.refuse(labels)
        super().write(scope, key, value, labels, **fields)

    def update(self, scope, key, value, labels=None, id_from=None):
        self.refuse(labels)
        super().update(scope, key, value, labels, id_from)

    def write_many(self, scope, records):
        self.refuse(empty=not records)
        super().write_many(scope, records)

    def forget_many(self, scope, keys, where=None):
        self.refuse(empty=not keys)
        return super().forget_many(scope, keys, where)

    def narrowed(self, tenant, records, where):
        self.refuse(where)
        return super().narrowed(tenant, records, where)


class PartialBatches(Dicey):
    """Takes a batch in any order. It stops at an odd key, and now and then for no reason, with part of it done."""

    def one_by_one(self, members, key_of, apply):
        fails_at = self.dice.randint(0, len(members)) if self.dice.random() < 0.04 else None
        for place, member in enumerate(self.dice.sample(members, len(members))):
            if place == fails_at and all(self.is_plain(key_of(each)) for each in members):
                raise OutcomeUnknown("the connection was reset")
            if not self.is_plain(key_of(member)):
                raise Refused("invalid", "a batch takes plain keys")
            apply(member)

    def is_plain(self, key):
        return re.fullmatch("[a-z0-9-]{1,64}", key)

    def write(self, scope, key, value, **fields):
        """A name that a forget refuses must not have been written."""
        if not self.is_plain(key):
            raise Refused("invalid", "it takes plain keys")
        super().write(scope, key, value, **fields)

    def write_many(self, scope, records):
        self.one_by_one(records, lambda each: each.key, lambda each: ExtendedStore.write_many(self, scope, [each]))

    def forget_many(self, scope, keys, where=None):
        self.one_by_one(keys, str, lambda key: ExtendedStore.forget_many(self, scope, [key], where))


class BorrowedIdIsUnwritten(ExtendedStore):
    def resolved(self, scope, key, id_from):
        return scope, key

    def update_absent(self, tenant, scope, key, value):
        pass


class SketchyViews(Dicey):
    """Its summary has some of what is about the subject, in capitals. Its export has replaced and expired values."""

    def summary(self, tenant, scope, query):
        about = [each.value.upper() for each in self.in_reach(tenant, scope) if query in each.value]
        return [value for value in about if self.dice.random() < 0.8]


class ProfileAtMaintain(ExtendedStore):
    """The summary is of the records as they were at the last housekeeping that rebuilds it."""

    def compact(self, tenant):
        if self.way in (None, "reimport"):
            tenant.tables["profile"] = dict(tenant.records)

    def summary(self, tenant, scope, query):
        return [each.value for each in tenant.table("profile").values() if self.reaches(scope, each.scope)]


class LaggingViews(ExtendedStore):
    def bury(self, tenant, record):
        tenant.table("fading")[time.monotonic(), record.scope, record.key] = record
        return super().bury(tenant, record)

    def summary(self, tenant, scope, query):
        horizon = time.monotonic() - 0.75 * VIEW_SETTLE
        fading = [each for (at, *_), each in tenant.table("fading").items() if at > horizon]
        return [
            super().summary(tenant, scope, query),
            [each.value for each in fading if self.reaches(scope, each.scope)],
        ]


class Retaining(HistoryHasValues):
    """Its log, history and export keep what was forgotten, and its export what it was asked."""

    def bury(self, tenant, record):
        tenant.table("bin").setdefault(self.slot(record.scope, record.key), []).extend(record.values)
        return super().bury(tenant, record)

    def history(self, scope, key):
        return [
            *self.tenant(tenant_of(scope)).table("bin").get(self.slot(scope, key), ()),
            *super().history(scope, key),
        ]

    def export(self, tenant, scope):
        binned = [values for slot, values in tenant.table("bin").items() if self.reaches(scope, slot.scope)]
        return [super().export(tenant, scope), binned]


class KeepsQueries(ExtendedStore):
    def search(self, scope, query, cursor=None, where=None):
        self.tenant(tenant_of(scope)).table("queries")[query] = None
        return super().search(scope, query, cursor, where)

    def export(self, tenant, scope):
        return [super().export(tenant, scope), [*tenant.table("queries")]]


class RecallsFew(Dicey):
    def matching(self, records, query):
        return records if len(records) <= 5 else self.dice.sample(records, 2)


class Reworded(ExtendedStore):
    """Shows each entry as `reword` makes it."""

    def __init__(self, declaration, reword):
        super().__init__(declaration)
        self.reword = reword

    def kept(self, entries):
        return [self.reword(entry) for entry in super().kept(entries)]


def with_text_seq(entry):
    return replace(entry, seq=sha256(repr((entry.seq, time.monotonic())).encode()).hexdigest()[:8])


def with_event_alone(entry):
    return replace(entry, seq=None, at=None, receipt_hash=None, scope=None, key=None)


def with_write_for_update(entry):
    return replace(entry, event={"write": "update", "update": "write"}.get(entry.event, entry.event))


class SeqForEachCall(ExtendedStore):
    def next_seq(self, tenant):
        return self.calls

    calls = 0

    def changing(self, name):
        self.calls += not self.lock._is_owned()
        return super().changing(name)


class BlanksValues(HistoryHasValues):
    def log_forget(self, tenant, record, grave):
        own = record.scope, record.key
        tenant.log[:] = [replace(each, value=None) if (each.scope, each.key) == own else each for each in tenant.log]
        super().log_forget(tenant, record, grave)


class LogsExpiry(ExtendedStore):
    """Drops each record whose TTL has run when the clock moves, and logs that as a forget."""

    def advance(self, tenant, seconds):
        now, held = super().advance(tenant, seconds), self.tenant(tenant)
        self.bury_all(held, [record for record in held.records.values() if self.is_expired(held, record)])
        return now

    def absence(self, tenant, scope, key):
        return Reading("unknown")


class LogForEachId(LogsExpiry):
    def entries_of(self, tenant, scope, key):
        entries = super().entries_of(tenant, scope, key)
        births = [at for at in range(1, len(entries)) if entries[at - 1].event == "forget"]
        return entries[max(births, default=0) :]


class TrimsAtWhim(Dicey):
    """Keeps more than it owes: `maintain` drops only some of the oldest entries."""

    def maintain(self, tenant):
        del self.tenant(tenant).log[: self.dice.randint(0, 4)]

    def kept(self, entries):
        return entries


class Choosy(ExtendedStore):
    """Takes only short values in ASCII, and none of the names that mean something to it."""

    def refuse(self, names, values):
        if any(len(value) > 500 for value in values):
            raise Refused("limit", "a value has at most 500 characters")
        if any(not value.isascii() and "caf\u00e9" not in value or "\n" in value for value in values):
            raise Refused("invalid", "a value is one line of ASCII")
        if {"inbox", "user", "all"}.intersection(names):
            raise Refused("invalid", "a reserved name")

    def write(self, scope, key, value, **fields):
        self.refuse((*scope, key), [value])
        super().write(scope, key, value, **fields)

    def update(self, scope, key, value, **fields):
        self.refuse((*scope, key), [value])
        super().update(scope, key, value, **fields)

    def write_many(self, scope, records):
        self.refuse((*scope, *(each.key for each in records)), [each.value for each in records])
        super().write_many(scope, records)


class SimpleQueries(ExtendedStore):
    """Its search compares whole values, fails on a long query, and refuses one with signs in it."""

    def matching(self, records, query):
        if len(query) > 200:
            raise ValueError("the query is too long")
        if re.search(r"[\"*{\n]", query):
            raise Refused("invalid", "a syntax error in the query")
        return [record for record in records if record.value == query]


class Chunking(ExtendedStore):
    """Lists a long value as overlapping chunks, cut anywhere, and reads give one from the middle."""

    def chunks(self, value):
        return [value[start : start + 400] for start in range(0, max(len(value) - 50, 1), 350)]

    def page(self, records, cursor):
        page = super().page(records, cursor)
        items = (replace(item, value=chunk) for item in page.items for chunk in self.chunks(item.value))
        return replace(page, items=tuple(items))

    def read(self, scope, key, id_from=None):
        reading = super().read(scope, key, id_from)
        chunks = self.chunks(reading.value or "")
        return replace(reading, value=chunks[len(chunks) // 2]) if len(chunks) > 2 else reading


class SuggestsOwnNames(ExtendedStore):
    """A miss suggests keys that the tenant has used, forgotten ones too, and an error repeats a borrowed id."""

    def write(self, scope, key, value, **fields):
        super().write(scope, key, value, **fields)
        self.tenant(tenant_of(scope)).table("keys")[key] = None

    def read(self, scope, key, id_from=None):
        if id_from:
            raise Refused("not_found", f"there is no {id_from.key}")
        reading = super().read(scope, key)
        keys = list(self.tenant(tenant_of(scope)).table("keys"))[-5:]
        return reading if reading.state == "present" else {**asdict(reading), "did_you_mean": keys}


def only(*operations, **fields):
    return Declaration(contract=2, operations=operations, disposable=True, **fields)


_LAGGING = replace(HOSTED, views={"summary": ViewRules(VIEW_SETTLE)})


class DropsSigns(ExtendedStore):
    """Makes slugs as web frameworks do: accents and signs go, underscores stay, and a slug may be empty."""

    def fold(self, name):
        kept = re.sub(r"[^\w\s-]", "", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower())
        return re.sub(r"[-\s]+", "-", kept).strip("-_")


class ListsSlugs(ExtendedStore):
    """Keeps only the slug of a key."""

    def put(self, tenant, record):
        super().put(tenant, replace(record, key=self.fold(record.key)))

    def fold(self, name):
        return "-".join(re.findall("[a-z0-9]+", name.lower())) or "-"


_AT_MAINTAIN = {"summary": ViewRules("maintain"), "export": ViewRules()}
_RETAINS = ("log", "history", "export")

_STORES = {
    "hosted": (ExtendedStore, HOSTED),
    "everything": (ExtendedStore, replace(EVERYTHING, concurrent=True)),
    "everything-paged": (Paged, replace(EVERYTHING, forget_unwritten="tombstone", scope_reach="exact")),
    "hosted-not-disposable": (ExtendedStore, replace(HOOKED, disposable=False, overwrite=False)),
    "hosted-folding": (ExtendedStore, replace(HOOKED, folds=("case", "unicode", "values"), search="exact")),
    "hosted-slugs": (ExtendedStore, replace(HOOKED, folds=("slug",))),
    "slugs-without-signs": (DropsSigns, replace(EVERYTHING, folds=("slug",), disposable=False)),
    "lists-its-slugs": (ListsSlugs, replace(HOSTED, folds=("slug",))),
    "hosted-rewriting": (Rewriting, replace(HOOKED, values="token")),
    "hosted-no-scopes": (ExtendedStore, replace(HOSTED, scope_depth=0, borrowed_ids=False)),
    "hosted-queued": (QueuedBatches, QueuedBatches.declaration),
    "merges-labels": (MergesLabels, HOSTED),
    "keeps-reserved-labels": (KeepsReservedLabels, replace(HOSTED, search="exact")),
    "refuses-reserved-and-empty": (Strict, HOSTED),
    "refuses-unusual-text": (Choosy, replace(HOSTED, reserved_names=("inbox",))),
    "simple-queries": (SimpleQueries, replace(HOSTED, search="exact")),
    "chunks-long-values": (Chunking, replace(HOSTED, values="token")),
    "suggests-own-names": (SuggestsOwnNames, HOSTED),
    "partial-batches": (PartialBatches, logging()),
    "borrowed-id-is-unwritten": (BorrowedIdIsUnwritten, EVERYTHING),
    "sketchy-views": (SketchyViews, HOOKED),
    "cached-views": (CachedSummaries, HOOKED),
    "views-at-maintain": (ProfileAtMaintain, replace(EVERYTHING, views=_AT_MAINTAIN)),
    "lagging-views": (LaggingViews, _LAGGING),
    "recalls-few": (RecallsFew, replace(HOOKED, search="recalls")),
    "two-names-at-least": (ExtendedStore, replace(EVERYTHING, scope_min_depth=2)),
    "three-names-always": (ExtendedStore, replace(HOOKED, scope_min_depth=3, scope_reach="exact")),
    "no-read": (ExtendedStore, minus(logging(), "read")),
    "exact-search-only": (ExtendedStore, only("write", "forget", "search", search="exact")),
    "ranked-search-only": (ExtendedStore, only("write", "forget_scope", "search", scope_depth=2)),
    "views-only": (ExtendedStore, only("write", "forget", "forget_scope", "view", views=HOSTED.views)),
    "batches-only": (ExtendedStore, only("write_many", "forget_many", "list", labels=Labels(filters=("list",)))),
    "no-forget": (ExtendedStore, only("write", "search", "view", views=HOSTED.views, search="recalls")),
    "retains": (Retaining, replace(plus(logging(), "history"), retains=_RETAINS)),
    "keeps-queries": (KeepsQueries, replace(HOSTED, retains=("queries",))),
    "log-text-seq": (partial(Reworded, reword=with_text_seq), logging(keeps=1)),
    "log-events-alone": (partial(Reworded, reword=with_event_alone), logging(per="record", keeps=2)),
    "log-write-for-update": (partial(Reworded, reword=with_write_for_update), logging(drops=("forget",))),
    "log-seq-for-each-call": (SeqForEachCall, logging()),
    "log-blanks-values": (BlanksValues, logging(per="record")),
    "log-has-expiry": (LogsExpiry, logging()),
    "feed-has-expiry": (LogsExpiry, logging(keeps=1)),
    "log-for-each-id": (LogForEachId, logging(per="record")),
    "log-trimmed-at-whim": (TrimsAtWhim, logging(keeps=2, drops=("maintain",))),
    "log-trimmed-every-way": (Paged, replace(EVERYTHING, log=LogRules("record", 3, ("forget", "maintain")))),
    "feed-of-races": (ExtendedStore, replace(logging(keeps=1, drops=("maintain",)), concurrent=True)),
}

LAWFUL_EXTENDED = {name: partial(kind, replace(declared, name=name)) for name, (kind, declared) in _STORES.items()}
