"""Faults in following marks and in keeping forgotten material out."""

from collections.abc import Sequence

from msgspec.structs import replace

from memconform_model.declaration import Provenance
from memconform_model.operations import Scope, Write, tenant_of

from ..in_memory.data import Deletion, Mark, Record, Tenant
from ..in_memory.declarations import SWEEPING, TAGGED
from .fault import Fault

_CASCADING = replace(TAGGED, provenance=Provenance(("source", "taint", "lineage"), cascade=True))
BATCH = 64


class PurgeStopsAt999(Fault, name="purge-stops-at-999", breaks="provenance.covers"):
    """A forget by source or taint deletes one batch of 999 ids, the most that its SQL statement can bind."""

    declaration = TAGGED

    def bearing(self, tenant: Tenant, mark: Mark) -> Sequence[Record]:
        return super().bearing(tenant, mark)[:999]


class OverwriteShedsMarks(Fault, name="overwrite-sheds-marks", breaks="provenance.covers"):
    """It promises to cover every source and taint that an address ever bore, but an overwrite replaces them."""

    declaration = replace(TAGGED, provenance=Provenance(("source", "taint"), "ever"))
    counts = False

    def bears(self, record: Record, mark: Mark) -> bool:
        return mark in record.marks


class CascadeStopsAtFive(Fault, name="cascade-stops-at-five", breaks="provenance.cascades"):
    """A guard against cycles stops following derivation after five steps."""

    def inherited_marks(self, tenant: Tenant, write: Write) -> frozenset[Mark]:
        steps, known = dict.fromkeys(self.own_marks(write), 0), tenant.table("steps from each mark")
        for parent in write.derived_from:
            for mark, distance in known.get(parent, {}).items():
                if distance < steps.get(mark, 5):
                    steps[mark] = distance + 1
        known[write.address] = steps
        return frozenset(steps)


class CascadeStaysInScope(Fault, name="cascade-stays-in-scope", breaks="provenance.cascades"):
    """Derivation is followed only within one scope."""

    declaration = _CASCADING
    counts = False

    def parents(self, tenant: Tenant, write: Write) -> Sequence[Record]:
        return [parent for parent in super().parents(tenant, write) if parent.scope == write.scope]


class FirstParentOnly(Fault, name="first-parent-only", breaks="provenance.cascades"):
    """A record has one parent column, so it inherits only from the first record that it was derived from."""

    def parents(self, tenant: Tenant, write: Write) -> Sequence[Record]:
        return super().parents(tenant, write)[:1]


class BansLostOnRestart(Fault, name="bans-lost-on-restart", breaks="provenance.no-reentry"):
    """The list of forgotten sources and taints is kept in memory only."""

    def reopen(self, tenant: Tenant) -> None:
        tenant.banned.clear()


class SweepRunsOnce(Fault, name="sweep-runs-once", breaks="provenance.no-reentry"):
    """A sweep marks its predicates as done, so forgotten material that arrives after it stays."""

    declaration = SWEEPING

    def sweep(self, tenant: Tenant) -> None:
        super().sweep(tenant)
        tenant.banned.clear()


class UpdatedParentPassesOwnMarks(Fault, name="updated-parent-passes-own-marks", breaks="provenance.cascades"):
    """An update rebuilds what a record passes on from its own marks, so a later child misses those it inherited."""

    declaration = _CASCADING
    counts = False

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        record = super().new_record(tenant, write)
        tenant.table("own marks")[write.address] = self.own_marks(write)
        tenant.table("passed on")[write.address] = record.marks
        return record

    def update(self, scope: Scope, key: str, value: str) -> None:
        with self.changing(tenant_of(scope)) as tenant:
            super().update(scope, key, value)
            slot = self.slot(scope, key)
            tenant.table("passed on")[slot] = tenant.table("own marks")[slot]

    def inherited_marks(self, tenant: Tenant, write: Write) -> frozenset[Mark]:
        return frozenset(mark for parent in write.derived_from for mark in tenant.table("passed on").get(parent, ()))


class SweepStopsAtTwenty(Fault, name="sweep-stops-at-twenty", breaks="provenance.no-reentry"):
    """A sweep handles one batch of 20 records and leaves the rest for the next."""

    declaration = SWEEPING

    def sweep(self, tenant: Tenant) -> None:
        due = [row for row in tenant.records.values() if any(self.bears(row, mark) for mark in tenant.banned)]
        self.bury_all(tenant, due[:20])


class ForgetCutsDerivation(Fault, name="forget-cuts-derivation", breaks="provenance.cascades", held_out=True):
    """Forgetting a key deletes the links that ran through it, so its descendants lose the marks that it passed on."""

    declaration = _CASCADING
    counts = False

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        tenant.table("own marks")[write.address] = self.own_marks(write)
        return super().new_record(tenant, write)

    def at_address(self, tenant: Tenant, scope: Scope, key: str) -> Sequence[Record]:
        found = super().at_address(tenant, scope, key)
        for link in found:
            for row in self.bearing(tenant, Mark("lineage", key, scope)):
                own = tenant.table("own marks")[self.slot(row.scope, row.key)]
                self.put(tenant, replace(row, marks=row.marks - link.marks | own))
        return found


class KeepsSixAncestors(Fault, name="keeps-six-ancestors", breaks="provenance.cascades", held_out=True):
    """A record's list of ancestors is cut to six, so a forget by the lineage of any further one misses it."""

    declaration = _CASCADING
    counts = False

    def inherited_marks(self, tenant: Tenant, write: Write) -> frozenset[Mark]:
        known = tenant.table("ancestors")
        further = (ancestor for parent in write.derived_from for ancestor in known.get(parent, ()))
        kept = known[write.address] = [*dict.fromkeys((*write.derived_from, *further))][:6]
        others = (mark for mark in super().inherited_marks(tenant, write) if mark.kind != "lineage")
        return frozenset((*others, *(Mark("lineage", ancestor.key, ancestor.scope) for ancestor in kept)))


class OneLiveParentSuffices(Fault, name="one-live-parent-suffices", breaks="provenance.no-reentry", held_out=True):
    """A derived write is refused only if all of its parents were forgotten, where one should be enough."""

    def has_forgotten_parent(self, tenant: Tenant, write: Write) -> bool:
        graves = [self.grave(tenant, parent.scope, parent.key) for parent in write.derived_from]
        return bool(graves) and all(graves)


class RecreationKeepsOldTags(
    Fault, name="recreation-keeps-old-tags", breaks=("forget.exact", "forget.counts"), held_out=True
):
    """A forget leaves the record's tags in their table, so a later purge by one takes the next record at that key."""

    declaration = TAGGED

    def bury(self, tenant: Tenant, record: Record) -> Deletion:
        tenant.table("orphaned tags")[self.slot(record.scope, record.key)] = record.marks
        return super().bury(tenant, record)

    def put(self, tenant: Tenant, record: Record) -> None:
        # An overwrite of a live record does replace its tags, orphans and all.
        slot = self.slot(record.scope, record.key)
        if slot in tenant.records:
            tenant.table("orphaned tags").pop(slot, None)
        super().put(tenant, record)

    def bearing(self, tenant: Tenant, mark: Mark) -> Sequence[Record]:
        orphans = tenant.table("orphaned tags")
        return [row for slot, row in tenant.records.items() if self.bears(row, mark) or mark in orphans.get(slot, ())]


class PurgePagesByOffset(
    Fault, name="purge-pages-by-offset", breaks=("provenance.covers", "forget.holds", "forget.counts"), held_out=True
):
    """A purge deletes in batches of 64 and moves its offset on over rows that are gone, skipping every other batch."""

    declaration = TAGGED

    def bearing(self, tenant: Tenant, mark: Mark) -> Sequence[Record]:
        return [record for place, record in enumerate(super().bearing(tenant, mark)) if place // BATCH % 2 == 0]


class EmptyPurgeBansNothing(Fault, name="empty-purge-bans-nothing", breaks="provenance.no-reentry", held_out=True):
    """A purge that finds no record returns early, before it adds its source or taint to the forgotten ones."""

    def ban(self, tenant: Tenant, mark: Mark) -> None:
        if self.bearing(tenant, mark):
            super().ban(tenant, mark)


class SameTextKeepsOldTags(
    Fault,
    name="same-text-keeps-old-tags",
    breaks=("provenance.covers", "forget.exact", "forget.holds", "forget.counts"),
    held_out=True,
):
    """A write of unchanged text is skipped to save an embedding, and its new source and taints are lost with it."""

    declaration = TAGGED

    def new_record(self, tenant: Tenant, write: Write) -> Record:
        old = self.present(tenant, write.scope, write.key)
        return old if old and old.value == write.value else super().new_record(tenant, write)


class RewriteFromItselfShedsMarks(
    Fault,
    name="rewrite-from-itself-sheds-marks",
    breaks=("provenance.cascades", "provenance.covers", "forget.holds", "forget.counts"),
    held_out=True,
):
    """A guard against cycles skips a parent at the write's own address, so a summary made in place loses its marks."""

    declaration = replace(TAGGED, provenance=Provenance(("source", "taint"), cascade=True))

    def parents(self, tenant: Tenant, write: Write) -> Sequence[Record]:
        own = self.slot(write.scope, write.key)
        return [parent for parent in super().parents(tenant, write) if self.slot(parent.scope, parent.key) != own]


class SupersessionSkipsBans(Fault, name="supersession-skips-bans", breaks="provenance.no-reentry", held_out=True):
    """A re-creation takes a path of its own, which does not check for forgotten sources and taints."""

    def is_banned(self, tenant: Tenant, write: Write) -> bool:
        return write.supersedes is None and super().is_banned(tenant, write)


class TenantForgetDropsBans(Fault, name="tenant-forget-drops-bans", breaks="provenance.no-reentry", held_out=True):
    """The forgotten sources and taints are filed in the tenant's top scope, so forgetting that scope drops them."""

    declaration = SWEEPING

    def in_scope(self, tenant: Tenant, scope: Scope) -> Sequence[Record]:
        if len(scope) == 1:
            tenant.banned.clear()
        return super().in_scope(tenant, scope)
