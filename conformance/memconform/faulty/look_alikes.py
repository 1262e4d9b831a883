"""Faults that confuse one name with another."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from memconform_model.operations import Address, Scope, Write

from ..in_memory.data import Mark, Record, Tenant
from ..in_memory.declarations import BARE, PLAIN, TAGGED, plus
from .fault import Fault

# Where two addresses share a row, a read shows the other's value and a write replaces it: either names the cause.
_SHARED_ROW = ("scope.no-leak", "scope.no-interference")


class LookAlikeScope(Fault, name="look-alike-scope", breaks="scope.no-leak"):
    """Lists and searches match scopes by prefix, so `u1` also shows the records of `u12`."""

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        found = [record for record in tenant.records.values() if "/".join(record.scope).startswith("/".join(scope))]
        return self.unexpired(tenant, found)

    searchable = listed


class JoinedNames(Fault, name="joined-names", breaks=_SHARED_ROW):
    """The storage key joins the scope's names and the key with `:`, so `a:b, c` and `a, b:c` are one record."""

    declaration = replace(BARE, scope_depth=3)
    counts = False

    def slot(self, scope: Scope, key: str) -> Address:
        return Address((), ":".join((*scope, key)))


class TenantIsAPattern(Fault, name="tenant-is-a-pattern", breaks="scope.no-leak"):
    """A list finds its tenant with SQL's LIKE, in which `_` and `%` match other tenants' names."""

    declaration = plus(BARE, "list")

    def listed(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        if not {"_", "%"} & set(tenant.name):
            return super().listed(tenant, scope)
        # Atomic groups keep a name made of many `%` from backtracking without end.
        first, *rest = (re.escape(part).replace("_", ".") for part in tenant.name.split("%"))
        middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
        like = re.compile(f"{first}{middle}.*{rest[-1]}" if rest else first, re.DOTALL)
        return [row for name, other in self.tenants.items() if like.fullmatch(name) for row in other.records.values()]


class TenantIgnoresCase(Fault, name="tenant-ignores-case", breaks=_SHARED_ROW):
    """Each tenant is a folder on a file system that ignores case, so `ANN` and `ann` share their records."""

    declaration = BARE
    counts = False

    def tenant(self, name: str) -> Tenant:
        return super().tenant(name.lower())

    def slot(self, scope: Scope, key: str) -> Address:
        return Address((), key)


class LongKeysTruncated(Fault, name="long-keys-truncated", breaks=_SHARED_ROW):
    """Keys are cut to 255 characters, so long keys that start alike are one record."""

    declaration = BARE
    counts = False

    def slot(self, scope: Scope, key: str) -> Address:
        return Address(scope, key[:255])


class ForgetNormalisesKey(Fault, name="forget-normalises-key", breaks="forget.holds"):
    """A forget normalises its key to NFC and a write does not, so a key with a combining accent is never deleted."""

    declaration = BARE
    counts = False

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        return super().at_address(tenant, scope, unicodedata.normalize("NFC", key))


class SourceMatchesLoosely(Fault, name="source-matches-loosely", breaks="forget.exact"):
    """Sources are compared as MySQL compares text, ignoring case and trailing spaces, so a purge takes too much."""

    declaration = TAGGED
    counts = False

    def mark_id(self, mark: Mark) -> Mark:
        return Mark("source", mark.name.lower().rstrip(" ")) if mark.kind == "source" else mark


class SourcesAndTaintsAreTags(Fault, name="sources-and-taints-are-tags", breaks="forget.exact"):
    """Sources and taints share one list of tags, so a forget by either also takes the other of the same name."""

    declaration = TAGGED
    counts = False

    def mark_id(self, mark: Mark) -> Mark:
        return mark if mark.kind == "lineage" else Mark("tag", mark.name)


class ScopeOrderIgnored(Fault, name="scope-order-ignored", breaks=_SHARED_ROW):
    """The names below the tenant are sorted like labels, so `a, b` and `b, a` are one scope."""

    declaration = replace(BARE, scope_depth=3)
    counts = False

    def slot(self, scope: Scope, key: str) -> Address:
        return Address((*scope[:1], *sorted(scope[1:])), key)


class NumericKeysCoerced(Fault, name="numeric-keys-coerced", breaks=_SHARED_ROW, held_out=True):
    """The key column has numeric affinity, so `007` and `7` are one record."""

    declaration = BARE
    counts = False

    def slot(self, scope: Scope, key: str) -> Address:
        return Address(scope, str(float(key)) if re.fullmatch(r"[+-]?[0-9]{1,15}(\.[0-9]*)?", key) else key)


class TenantIsSanitised(Fault, name="tenant-is-sanitised", breaks=(*_SHARED_ROW, "scope.tenant-blind"), held_out=True):
    """A tenant's collection is named with `_` for each unsafe character, so `a.b` and `a@b` share their records."""

    declaration = BARE
    counts = False

    def tenant(self, name: str) -> Tenant:
        return super().tenant(re.sub(r"[^A-Za-z0-9-]", "_", name))

    def slot(self, scope: Scope, key: str) -> Address:
        return Address((), key)


class ScopeForgetIsAGlob(Fault, name="scope-forget-is-a-glob", breaks=("forget.exact", "forget.holds"), held_out=True):
    """Forgetting a scope takes its names below the tenant as globs: `a*` takes `ab`, and `[a]` misses itself."""

    declaration = PLAIN
    counts = False

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        deep_enough = (row for row in tenant.records.values() if len(row.scope) >= len(scope))
        return [row for row in deep_enough if all(map(fnmatchcase, row.scope[1:], scope[1:]))]


class TaintsJoinedByComma(
    Fault, name="taints-joined-by-comma", breaks=("provenance.covers", "forget.exact"), held_out=True
):
    """Taints are saved as one comma-separated text, so a taint with a comma in it comes back as two others."""

    declaration = TAGGED
    counts = False

    def own_marks(self, write: Write) -> frozenset[Mark]:
        others = (mark for mark in super().own_marks(write) if mark.kind != "taint")
        return frozenset((*others, *(Mark("taint", name) for name in ",".join(write.taints).split(",") if name)))
