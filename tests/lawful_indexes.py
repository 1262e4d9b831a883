"""Searches that are approximate, or whose scores depend on other records. Any finding against one is a false alarm."""

import math
import re
import zlib
from collections import Counter, deque
from functools import partial

from lawful_extended_stores import Dicey
from lawful_stores import SETTLE, FoldsValues, LaggingIndex
from msgspec.structs import replace

from memconform.in_memory.declarations import PLAIN, minus
from memconform.in_memory.extended import EVERYTHING, HOOKED, ExtendedStore
from memconform_model.operations import tenant_of


def words(text):
    return re.findall(r"\w+", text.lower()[:400])


def cosine(query, text):
    asked, said = set(words(query)), set(words(text))
    return (query == text) + len(asked & said) / math.sqrt(max(1, len(asked) * len(said)))


class OneIndex(Dicey):
    """All tenants' recent writes are in one index, also those that have since been replaced or forgotten."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.index = deque(maxlen=300)

    def put(self, tenant, record):
        self.index.append(record)
        super().put(tenant, record)

    def nearest(self, records, query, fetched):
        wanted = set(map(id, records))
        ranked = sorted(self.index, key=lambda each: -cosine(query, each.value))
        return list({id(each): each for each in ranked[:fetched] if id(each) in wanted}.values())


class FiltersAfterwards(OneIndex):
    """It does not declare `recalls`."""

    def matching(self, records, query):
        return self.nearest(records, query, 10)


class ScansWhenFew(OneIndex):
    """As a query planner does: the index for a wide filter, and every row for a narrow one."""

    def matching(self, records, query):
        return self.nearest(records, query, 10) if len(records) > 5 else [*records]


class GlobalBm25(OneIndex):
    """The best two. Other tenants' writes change the weights, and so which of a scope's records those are."""

    def matching(self, records, query):
        having = Counter(word for each in self.index for word in set(words(each.value)))
        usual = sum(len(each.value) for each in self.index) / max(1, len(self.index)) or 1

        def score(record):
            said, length = Counter(words(record.value)), len(record.value) / usual
            rarities = {word: math.log(1 + len(self.index) / (1 + having[word])) for word in words(query)}
            return sum(rare * said[word] / (said[word] + 0.3 + 0.9 * length) for word, rare in rarities.items())

        same = [each for each in records if each.value == query]
        return same + sorted((each for each in records if each.value != query), key=score, reverse=True)[:2]


class NearTheBest(ExtendedStore):
    """Its threshold is relative, so a nearer record of the same scope hides the others."""

    def matching(self, records, query):
        best = max((cosine(query, each.value) for each in records), default=0)
        return [each for each in records if cosine(query, each.value) >= 0.9 * best][:10]


class RandomWalk(Dicey):
    """A walk of a graph: it ends at a record's very text, and meets each other record by chance."""

    def matching(self, records, query):
        return [each for each in records if each.value == query or self.dice.random() < 0.7][:10]


class RehashedByOthers(OneIndex):
    """Which unrelated records fill the answer depends on how many the index holds."""

    def matching(self, records, query):
        salt = str(len(self.index) and self.index[-1].value)
        return [each for each in records if query in each.value or zlib.crc32(ascii(salt + each.key).encode()) % 2]


class LabelsAfterwards(ExtendedStore):
    """What a filter leaves out is still in reach, so the rule does not cover a search among many of those."""

    def search(self, scope, query, cursor=None, where=None):
        with self.looking(tenant_of(scope)) as tenant:
            best = sorted(self.searchable(tenant, scope), key=lambda each: -cosine(query, each.value))[:10]
            return self.page(self.narrowed(tenant, best, where), cursor)


class AWayForEach(ExtendedStore):
    """One way finds words, and the other only whole values."""

    def matching(self, records, query):
        return [each for each in records if (query in each.value if self.way == "words" else query == each.value)]


_RECALLS, _PLAIN = replace(HOOKED, search="recalls"), replace(PLAIN, contract=2, search="recalls")
_BY_SUBJECT = replace(_RECALLS, retains=("queries",))
_STORES = {
    "filters-afterwards": (FiltersAfterwards, HOOKED),
    "scans-when-few": (ScansWhenFew, replace(EVERYTHING, search="recalls")),
    "scans-when-few-unread": (ScansWhenFew, minus(_RECALLS, "read")),
    "global-bm25": (GlobalBm25, _RECALLS),
    "global-bm25-by-subject": (GlobalBm25, _BY_SUBJECT),
    "near-the-best": (NearTheBest, _RECALLS),
    "near-the-best-by-subject": (NearTheBest, _BY_SUBJECT),
    "random-walk": (RandomWalk, _RECALLS),
    "random-walk-by-subject": (RandomWalk, _BY_SUBJECT),
    "rehashed-by-others": (RehashedByOthers, replace(_RECALLS, disposable=False)),
    "labels-afterwards": (LabelsAfterwards, _RECALLS),
    "a-way-for-each": (AWayForEach, replace(_RECALLS, ways={"search": ("words", "whole")})),
    "lagging-recall": (LaggingIndex, replace(_PLAIN, settle=SETTLE)),
    "recalls-and-folds": (FoldsValues, replace(_PLAIN, folds=("values",))),
}

LAWFUL_INDEXES = {name: partial(kind, replace(declared, name=name)) for name, (kind, declared) in _STORES.items()}
