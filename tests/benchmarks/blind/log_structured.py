"""A log-structured memory store on a simulated disk, and forty faulty variants of it.

Changes go to a write-ahead log and a memtable, which is flushed to immutable segments that all tenants share. Each
segment has its own inverted index of words and labels. A posting may be stale, so each hit is checked against the
record's newest entry.
"""

import heapq
import json
import re
import time
import unicodedata
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from itertools import groupby, islice
from typing import NamedTuple

from memconform_adapters import Declaration, Item, Labels, Page, Ttl, ViewRules

SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MEMTABLE_SIZE = 64
MAINTENANCE_BUDGET = 256
PAGE = 40
SUMMARY_LINES = 12
SUMMARIES_CACHED = 256
RESERVED = ("tenant", "space")
WORD = re.compile(r"\w+")
EVERY = ""  # The term under which every record is indexed.


class Entry(NamedTuple):
    """One version of a record. A deletion has no value."""

    seq: int
    value: str | None
    labels: dict
    expires_at: int | None
    terms: frozenset


class Segment:
    """Entries and their postings, by partition. The memtable is the one segment that may still change."""

    def __init__(self):
        self.name = None
        self.size = 0
        self.rows = {}
        self.postings = {}

    def put(self, partition, key, entry):
        rows = self.rows.setdefault(partition, {})
        self.size += key not in rows
        rows[key] = entry
        postings = self.postings.setdefault(partition, {})
        for term in entry.terms:
            keys = postings.get(term)
            if keys is None:
                postings[term] = [key]
            elif keys[-1] < key:
                keys.append(key)
            elif keys[at := bisect_left(keys, key)] != key:
                keys.insert(at, key)


class Disk:
    """What survives a restart."""

    def __init__(self):
        self.wal = []
        self.segments = {}
        self.files_made = 0
        self.flushed_seq = 0
        self.tenants = {}
        self.summaries = {}


def keys_after(keys, cursor):
    start = 0 if cursor is None else bisect_right(keys, cursor)
    return map(keys.__getitem__, range(start, len(keys)))


class Lawful:
    """The store without a fault."""

    declaration = Declaration(
        name="log-structured",
        scope_depth=2,
        search="exact",
        ttl=Ttl(min=1, slack=0),
        labels=Labels(reserved=RESERVED, filters=("list", "search", "forget_scope", "forget_many")),
        views={"summary": ViewRules()},
        disposable=True,
    )

    def __init__(self):
        self._started = int(time.time()) * SECOND
        self._elapsed = {}
        self._disk = Disk()
        self._open(None)

    # Operations

    def write(self, scope, key, value, ttl=None, labels=None):
        scope, labels = self._place(scope, labels or {})
        entry = self._entry(self._text(value), labels, self._deadline(scope[0], ttl))
        self._commit(scope, [(self._key(key), entry)])
        self._invalidate(scope)

    def write_many(self, scope, records):
        changes = []
        for record in records:
            key = self._key(record["key"])
            labels = self._own_labels(record["labels"] or {})
            changes.append((key, self._entry(self._text(record["value"]), labels, self._batch_deadline(scope, key))))
        self._commit(scope, changes)
        self._invalidate(scope)

    def update(self, scope, key, value, labels=None):
        key = self._key(key)
        if old := self._live(scope, key):
            self._commit(scope, [(key, self._revised(old, self._text(value), self._revised_labels(old, labels)))])
            self._invalidate(scope)

    def read(self, scope, key):
        entry = self._live(scope, self._key(key))
        return entry.value if entry else None

    def forget(self, scope, key):
        key = self._key(key)
        count = 1 if self._live(scope, key) else 0
        if count:
            self._delete_one(scope, key)
        self._after_forget(scope, count)
        return count

    def forget_many(self, scope, keys, where=None):
        named = self._named_keys(scope, [self._key(key) for key in keys])
        doomed = [key for key in named if (entry := self._live(scope, key)) and self._batch_selects(entry, where or {})]
        self._delete_batch(scope, doomed)
        self._after_forget_many(scope)
        return len(doomed)

    def forget_scope(self, scope, where=None):
        doomed = self._keys_in_scope(scope, where or {})
        self._commit(scope, self._deletions(doomed))
        self._invalidate(scope)
        return len(doomed)

    def list(self, scope, cursor=None, where=None):
        scope, where = self._narrow(scope, where or {})
        return self._page(scope, None, where, cursor)

    def search(self, scope, query, cursor=None, where=None):
        scope, where = self._narrow(scope, where or {})
        return self._page(scope, self._text(query), where, cursor)

    def view(self, name, scope, query):
        slot = self._summary_slot(scope)
        if slot not in self._summaries and len(self._summaries) >= SUMMARIES_CACHED:
            del self._summaries[next(iter(self._summaries))]
        by_query = self._summaries.setdefault(slot, {})
        if query not in by_query:
            by_query[query] = self._summarise(scope, query)
        return by_query[query]

    def advance(self, tenant, seconds):
        self._elapsed[tenant] = self._elapsed.get(tenant, 0) + round(seconds * SECOND)
        return EPOCH + timedelta(microseconds=self._now(tenant))

    def restart(self, tenant):
        self._open(tenant)

    def maintain(self, tenant):
        self._flush()
        self._compact(tenant, MAINTENANCE_BUDGET)
        self._disk.summaries = {slot: dict(by_query) for slot, by_query in self._summaries.items()}

    # Names, text and time

    def _partition(self, scope):
        return tuple(scope)

    def _key(self, key):
        return key

    def _text(self, value):
        return value

    def _now(self, tenant):
        return self._started + self._elapsed.get(tenant, 0)

    def _deadline(self, tenant, ttl):
        return None if ttl is None else self._now(tenant) + round(ttl * SECOND)

    def _batch_deadline(self, scope, key):
        return None

    def _is_live(self, entry, now):
        return entry is not None and entry.value is not None and (entry.expires_at is None or entry.expires_at > now)

    # Labels

    def _own_labels(self, labels):
        return {name: text for name, text in labels.items() if name not in RESERVED}

    def _place(self, scope, labels):
        return scope, self._own_labels(labels)

    def _narrow(self, scope, where):
        return scope, self._own_labels(where)

    def _revised_labels(self, old, labels):
        return old.labels | self._own_labels(labels or {})

    def _has_labels(self, entry, where):
        return where.items() <= entry.labels.items()

    def _batch_selects(self, entry, where):
        return self._has_labels(entry, where)

    # The write path

    def _next_seq(self):
        self._seq += 1
        return self._seq

    def _entry(self, value, labels, expires_at):
        return Entry(self._next_seq(), value, labels, expires_at, self._terms(value, labels))

    def _revised(self, old, value, labels):
        return self._entry(value, labels, old.expires_at)

    def _deletions(self, keys):
        return [(key, self._entry(None, {}, None)) for key in keys]

    def _commit(self, scope, changes):
        if not changes:
            return
        self._disk.tenants[self._partition(scope)] = scope[0]
        frame = {"scope": scope, "changes": [self._encode(key, entry) for key, entry in changes]}
        self._disk.wal.append(json.dumps(frame, ensure_ascii=False) + "\n")
        self._apply(scope, changes)

    def _apply(self, scope, changes):
        partition = self._partition(scope)
        for key, entry in changes:
            self._memtable.put(partition, key, entry)
        self._unflushed += len(changes)
        if self._unflushed >= MEMTABLE_SIZE:
            self._flush()
            self._compact(scope[0], None)

    def _delete_one(self, scope, key):
        self._commit(scope, self._deletions([key]))

    def _delete_batch(self, scope, keys):
        self._commit(scope, self._deletions(keys))

    def _named_keys(self, scope, keys):
        return dict.fromkeys(keys)

    def _keys_in_scope(self, scope, where):
        return [key for key, _ in self._matches(scope, None, where, self._candidates(scope, None, where, None))]

    # The write-ahead log

    def _encode(self, key, entry):
        return {
            "key": key,
            "seq": entry.seq,
            "value": entry.value,
            "labels": entry.labels,
            "expires_at": entry.expires_at,
        }

    def _decode(self, change):
        value, labels = change["value"], change.get("labels", {})
        return Entry(change["seq"], value, labels, change.get("expires_at"), self._terms(value, labels))

    def _lines(self, text):
        return text.split("\n")

    def _frames(self, tenant):
        for line in self._lines("".join(self._disk.wal)):
            try:
                yield json.loads(line)
            except ValueError:
                continue  # A blank or torn line holds nothing that was acknowledged.

    def _open(self, tenant):
        self._segments = [self._disk.segments[name] for name in self._segment_names()]
        self._summaries = {slot: dict(by_query) for slot, by_query in self._disk.summaries.items()}
        self._memtable = Segment()
        self._unflushed = 0
        self._seq = self._stored_seq()
        self._replay(tenant)

    def _segment_names(self):
        return sorted(self._disk.segments, key=lambda name: int(name.removeprefix("segment-")))

    def _stored_seq(self):
        return self._disk.flushed_seq

    def _replay(self, tenant):
        for frame in self._frames(tenant):
            for change in frame["changes"]:
                self._memtable.put(self._partition(frame["scope"]), change["key"], self._decode(change))
                self._seq = max(self._seq, change["seq"])
                self._unflushed += 1

    # Flushes and compaction

    def _install(self, segment):
        if segment.size:
            self._disk.files_made += 1
            segment.name = f"segment-{self._disk.files_made}"
            self._disk.segments[segment.name] = segment
            self._segments.append(segment)

    def _flush(self):
        self._install(self._memtable)
        self._disk.flushed_seq = self._seq
        self._disk.wal.clear()
        self._memtable = Segment()
        self._unflushed = 0

    def _compact(self, tenant, budget):
        """Merge the newest segments, as far back as they are of a like size and fit the budget."""
        run, size = [], 0
        while self._segments:
            older = self._segments[-1].size
            if (run and older > 2 * size) or (budget is not None and size + older > budget):
                break
            run.append(self._segments.pop())
            size += older
        if len(run) == 1 and budget is None:
            self._segments.append(run[0])
            return
        self._install(self._merge(run, tenant, bottom=not self._segments))
        for segment in run:
            del self._disk.segments[segment.name]

    def _merge(self, run, tenant, bottom):
        newest = {}
        for segment in run:
            for partition, rows in segment.rows.items():
                kept = newest.setdefault(partition, {})
                for key, entry in rows.items():
                    if key not in kept or entry.seq > kept[key].seq:
                        kept[key] = entry
        merged = Segment()
        for partition, rows in newest.items():
            now = self._compaction_time(partition, tenant)
            for key in sorted(rows):
                entry = rows[key]
                if self._is_live(entry, now):
                    merged.put(partition, key, self._carry_over(entry))
                elif self._must_shadow(entry, bottom):
                    merged.put(partition, key, Entry(entry.seq, None, {}, None, frozenset()))
        return merged

    def _compaction_time(self, partition, tenant):
        return self._now(self._disk.tenants[partition])

    def _carry_over(self, entry):
        return entry

    def _must_shadow(self, entry, bottom):
        """Say whether a dead entry is still needed, to hide versions in the segments below."""
        return not bottom

    # The index and the read path

    def _words(self, text):
        return WORD.findall(text.casefold())

    def _indexed_words(self, value):
        return self._words(value)

    def _terms(self, value, labels):
        return frozenset() if value is None else frozenset((EVERY, *self._indexed_words(value), *labels.items()))

    def _tables(self, partition):
        return [table for table in (self._memtable, *reversed(self._segments)) if partition in table.rows]

    def _live(self, scope, key):
        return next((entry for _, entry in self._matches(scope, None, {}, [key])), None)

    def _candidates(self, scope, query, where, cursor):
        """Give the keys that are posted under the rarest of the terms asked for, in order."""
        partition = self._partition(scope)
        indexes = [table.postings[partition] for table in self._tables(partition)]
        rarest, fewest = EVERY, None
        for term in dict.fromkeys((*self._words(query or ""), *where.items())):
            count = sum(len(index.get(term, ())) for index in indexes)
            if fewest is None or count < fewest:
                rarest, fewest = term, count
            if not fewest:
                break
        return self._distinct(heapq.merge(*(keys_after(index[rarest], cursor) for index in indexes if rarest in index)))

    def _distinct(self, keys):
        return (key for key, _ in groupby(keys))

    def _contains(self, entry, query):
        return query in entry.value

    def _matches(self, scope, query, where, keys):
        partition, now = self._partition(scope), self._now(scope[0])
        layers = [table.rows[partition] for table in self._tables(partition)]
        for key in keys:
            entry = None
            for rows in layers:
                if entry := rows.get(key):
                    break
            if not self._is_live(entry, now) or (where and not self._has_labels(entry, where)):
                continue
            if query is None or self._contains(entry, query):
                yield key, entry

    def _fetch(self, scope, query, where, keys):
        """Give a page of matches and one more, which shows that there is a next page."""
        return [*islice(self._matches(scope, query, where, keys), PAGE + 1)]

    def _page(self, scope, query, where, cursor):
        found = self._fetch(scope, query, where, self._candidates(scope, query, where, cursor))
        items = [Item(tuple(scope), key, entry.value) for key, entry in found[:PAGE]]
        return Page(items, found[PAGE - 1][0] if len(found) > PAGE else None)

    # Summaries

    def _summary_slot(self, scope):
        return self._partition(scope)

    def _summarise(self, scope, query):
        subject = (query or "").casefold()
        entries = [entry for _, entry in self._fetch(scope, None, {}, self._candidates(scope, None, {}, None))]
        entries.sort(key=lambda entry: (subject not in entry.value.casefold(), -entry.seq))
        return "\n".join(f"- {entry.value}" for entry in entries[:SUMMARY_LINES])

    def _invalidate(self, scope):
        self._summaries.pop(self._summary_slot(scope), None)
        self._disk.summaries.pop(self._summary_slot(scope), None)

    def _after_forget(self, scope, count):
        # Even with nothing to delete, a summary may quote a record that has since expired.
        self._invalidate(scope)

    def _after_forget_many(self, scope):
        self._invalidate(scope)


class BatchDeleteSkipsWal(Lawful):
    """A batch of deletions goes to the memtable without being logged."""

    def _delete_batch(self, scope, keys):
        self._apply(scope, self._deletions(keys))


class WalOmitsDeadline(Lawful):
    """The write-ahead log lacks the deadline, so a replayed record never expires."""

    def _encode(self, key, entry):
        return {"key": key, "seq": entry.seq, "value": entry.value, "labels": entry.labels}


class WalOmitsLabels(Lawful):
    """The write-ahead log lacks the labels, so filters miss a replayed record."""

    def _encode(self, key, entry):
        return {"key": key, "seq": entry.seq, "value": entry.value, "expires_at": entry.expires_at}


class WalSplitAtUnicodeLineBreaks(Lawful):
    """The log is read with splitlines, which tears a frame that holds U+2028 or U+0085."""

    def _lines(self, text):
        return text.splitlines()


class ReplaySkipsWordIndex(Lawful):
    """Replayed records are not indexed by their words."""

    def _decode(self, change):
        entry = super()._decode(change)
        return entry if entry.value is None else entry._replace(terms=self._terms("", entry.labels))


class SequenceRecoveredFromWalOnly(Lawful):
    """After a restart with an empty log the sequence starts over, so compaction prefers older versions."""

    def _stored_seq(self):
        return 0


class WalClearedAfterReplay(Lawful):
    """The log is cleared once it is replayed, without a flush, so a second restart loses its changes."""

    def _replay(self, tenant):
        super()._replay(tenant)
        self._disk.wal.clear()


class ReplayOnlyForCaller(Lawful):
    """A restart drops the shared memtable but replays only the calling tenant's changes."""

    def _frames(self, tenant):
        return (frame for frame in super()._frames(tenant) if frame["scope"][0] == tenant)


class SegmentsOpenedInNameOrder(Lawful):
    """Segment files are sorted as text at a restart, which puts the tenth before the ninth."""

    def _segment_names(self):
        return sorted(self._disk.segments)


class FlushInMidBatch(Lawful):
    """A flush in the middle of a batch clears the log, with the part of the batch that is yet to be applied."""

    def _apply(self, scope, changes):
        for change in changes:
            super()._apply(scope, [change])


class PartialMergeDropsDeletions(Lawful):
    """Compaction drops a deletion although an older segment still holds the record."""

    def _must_shadow(self, entry, bottom):
        return not bottom and entry.value is not None


class PartialMergeDropsExpired(Lawful):
    """Compaction drops an expired entry outright, which uncovers the version that it replaced."""

    def _must_shadow(self, entry, bottom):
        return not bottom and entry.value is None


class CompactionUsesCallersClock(Lawful):
    """Compaction expires every tenant's records by the clock of the tenant that set it off."""

    def _compaction_time(self, partition, tenant):
        return self._now(tenant)


class CompactionLosesLabelPostings(Lawful):
    """A merged segment is indexed by words but not by labels."""

    def _carry_over(self, entry):
        return entry._replace(terms=entry.terms.difference(entry.labels.items()))


class DeleteFromMemtableLeavesNoMarker(Lawful):
    """A record that is in the memtable is just taken out of it, which uncovers its flushed version."""

    def _delete_one(self, scope, key):
        rows = self._memtable.rows.get(self._partition(scope), {})
        buffered = key in rows
        super()._delete_one(scope, key)
        if buffered and self._unflushed:
            del rows[key]
            self._memtable.size -= 1


class ForgetScopeTakesFirstPage(Lawful):
    """Forgetting a scope deletes only the first page of its records."""

    def _keys_in_scope(self, scope, where):
        return [item.key for item in self._page(scope, None, where, None).items]


class PartitionJoinedWithColon(Lawful):
    """Scope names are joined with a colon that is not escaped."""

    def _partition(self, scope):
        return ":".join(scope)


class KeysNormalised(Lawful):
    """Keys are normalised to NFC, so two that differ in form share a record."""

    def _key(self, key):
        return unicodedata.normalize("NFC", key)


class KeysCutToOneByteLength(Lawful):
    """A key is cut to the 255 bytes that its length field can count."""

    def _key(self, key):
        return key.encode()[:255].decode(errors="ignore")


class LineEndingsTranslated(Lawful):
    """Values pass through universal newlines and lose their carriage returns."""

    def _text(self, value):
        return value.replace("\r\n", "\n").replace("\r", "\n")


class UpdateKeepsOldWords(Lawful):
    """An updated record is indexed by the words of its old value."""

    def _revised(self, old, value, labels):
        return super()._revised(old, value, labels)._replace(terms=old.terms.union(labels.items()))


class LongValuesPartlyIndexed(Lawful):
    """Only the first 1,000 words of a value are indexed."""

    def _indexed_words(self, value):
        return self._words(value)[:1000]


class IndexLowersButQueryFolds(Lawful):
    """The index lowers its words and the query case-folds them, which differs for a sharp s or a final sigma."""

    def _indexed_words(self, value):
        return WORD.findall(value.lower())


class StalePostingsTrusted(Lawful):
    """A hit is not checked against the current value, so a search for a replaced value finds its successor."""

    def _contains(self, entry, query):
        return True


class QueryUsedAsPattern(Lawful):
    """The query is used as a regular expression without being escaped."""

    def _contains(self, entry, query):
        return re.search(query, entry.value) is not None


class KeysRepeatAcrossSegments(Lawful):
    """A key that is in several segments is listed once for each."""

    def _distinct(self, keys):
        return keys


class LimitBeforeFilter(Lawful):
    """A page is cut to size before dead records are left out, so a short page ends the listing."""

    def _fetch(self, scope, query, where, keys):
        return super()._fetch(scope, query, where, islice(keys, PAGE + 1))


class FilterMatchesAnyLabel(Lawful):
    """A filter of several labels is met by a record that has one of them."""

    def _has_labels(self, entry, where):
        return not where or any(entry.labels.get(name) == text for name, text in where.items())


class UpdateDropsLabels(Lawful):
    """An update without labels clears them."""

    def _revised_labels(self, old, labels):
        return self._own_labels(labels or {})


class LabelOverridesTenant(Lawful):
    """A write's labels are merged over the store's own fields, so one named tenant moves the record."""

    def _place(self, scope, labels):
        fields = {"tenant": scope[0], **labels}
        return (fields["tenant"], *scope[1:]), self._own_labels(labels)


class FilterOverridesTenant(Lawful):
    """The caller's filter is merged over the store's own, so it can name another tenant."""

    def _narrow(self, scope, where):
        fields = {"tenant": scope[0], **where}
        return (fields["tenant"], *scope[1:]), self._own_labels(where)


class BatchDeleteIgnoresFilter(Lawful):
    """A batch of deletions ignores its filter."""

    def _batch_selects(self, entry, where):
        return True


class EmptyBatchMeansAll(Lawful):
    """An empty list of keys is taken for no restriction, and forgets the whole scope."""

    def _named_keys(self, scope, keys):
        return super()._named_keys(scope, keys or self._keys_in_scope(scope, {}))


class RepeatedKeysCountedTwice(Lawful):
    """A key that a batch of deletions repeats is counted each time."""

    def _named_keys(self, scope, keys):
        return keys


class BatchWriteKeepsDeadline(Lawful):
    """A batch write keeps the deadline of the record that it replaces."""

    def _batch_deadline(self, scope, key):
        old = self._live(scope, key)
        return old.expires_at if old else None


class DeadlineCappedAt2038(Lawful):
    """Deadlines are capped at what 32 bits of seconds can hold."""

    def _deadline(self, tenant, ttl):
        return None if ttl is None else min(super()._deadline(tenant, ttl), (2**31 - 1) * SECOND)


class BatchDeleteLeavesSummary(Lawful):
    """A batch of deletions does not invalidate the scope's summary."""

    def _after_forget_many(self, scope):
        pass


class SummaryCachedByTenant(Lawful):
    """The summary cache is keyed by the tenant, not by the whole scope."""

    def _summary_slot(self, scope):
        return scope[0]


class SavedSummaryNotInvalidated(Lawful):
    """Only the summary in memory is invalidated, so a restart brings back the saved one."""

    def _invalidate(self, scope):
        self._summaries.pop(self._summary_slot(scope), None)


class ForgetOfExpiredLeavesSummary(Lawful):
    """A forget invalidates the summary only if the record was still live."""

    def _after_forget(self, scope, count):
        if count:
            self._invalidate(scope)


BUGS = [
    BatchDeleteSkipsWal,
    WalOmitsDeadline,
    WalOmitsLabels,
    WalSplitAtUnicodeLineBreaks,
    ReplaySkipsWordIndex,
    SequenceRecoveredFromWalOnly,
    WalClearedAfterReplay,
    ReplayOnlyForCaller,
    SegmentsOpenedInNameOrder,
    FlushInMidBatch,
    PartialMergeDropsDeletions,
    PartialMergeDropsExpired,
    CompactionUsesCallersClock,
    CompactionLosesLabelPostings,
    DeleteFromMemtableLeavesNoMarker,
    ForgetScopeTakesFirstPage,
    PartitionJoinedWithColon,
    KeysNormalised,
    KeysCutToOneByteLength,
    LineEndingsTranslated,
    UpdateKeepsOldWords,
    LongValuesPartlyIndexed,
    IndexLowersButQueryFolds,
    StalePostingsTrusted,
    QueryUsedAsPattern,
    KeysRepeatAcrossSegments,
    LimitBeforeFilter,
    FilterMatchesAnyLabel,
    UpdateDropsLabels,
    LabelOverridesTenant,
    FilterOverridesTenant,
    BatchDeleteIgnoresFilter,
    EmptyBatchMeansAll,
    RepeatedKeysCountedTwice,
    BatchWriteKeepsDeadline,
    DeadlineCappedAt2038,
    BatchDeleteLeavesSummary,
    SummaryCachedByTenant,
    SavedSummaryNotInvalidated,
    ForgetOfExpiredLeavesSummary,
]
