"""Roughly what a correct store would hold after the steps so far, to choose steps that hit something.

It may be wrong: `bind` and the judge decide what is sent and what is right.
"""

import itertools
from dataclasses import dataclass

from memconform_model.declaration import Declaration
from memconform_model.operations import Address, Scope
from memconform_model.state import Mark

from ..data.steps import BATCHES, Labels, Step, parts

# Of a large batch, later steps name only the first.
_MAX_PARTS = 8


@dataclass(eq=False)
class Entry:
    address: Address
    state: str = "vacant"
    #: The numbers of the values that it has had. The first, 0, is never sent.
    values: tuple[int, ...] = (0,)
    time_left: int = 0
    #: The marks that it has borne since it was last created, oldest first, and those from before that.
    marks: tuple[Mark, ...] = ()
    old_marks: tuple[Mark, ...] = ()
    labels: Labels = ()
    lost_labels: Labels = ()
    #: Whether it has been written again since it got a source or taint, or updated since it was derived.
    remarked: bool = False

    @property
    def is_present(self) -> bool:
        return self.state in ("present", "recreated", "expiring")

    @property
    def is_absent(self) -> bool:
        """An expired record is neither, since the store may still hold it."""
        return self.state in ("vacant", "forgotten")

    @property
    def is_derived(self) -> bool:
        return self.is_present and sum(kind == "lineage" for kind, _ in self.marks) > 1

    def replace(self, value: int, labels: Labels) -> None:
        self.lost_labels = tuple(each for each in (*self.labels, *self.lost_labels) if each not in labels)
        self.values, self.labels = (*self.values, value), labels


class Sketch(dict[Address, Entry]):
    def __init__(self, declared: Declaration) -> None:
        self._declared = declared
        #: The sources and taints that `forget_where` has named, each with its tenant.
        self.purged: list[tuple[Scope, Mark]] = []

    def __missing__(self, address: Address) -> Entry:
        return self.setdefault(address, Entry(address))

    def in_tenant(self, scope: Scope) -> list[Entry]:
        return [each for each in self.values() if each.address.scope[:1] == scope[:1] and each.state != "vacant"]

    def reaches(self, scope: Scope, address: Address) -> bool:
        return scope == (address.scope[: len(scope)] if self._declared.scope_reach == "subtree" else address.scope)

    def apply(self, step: Step) -> None:
        if step.op in BATCHES:
            for part in itertools.islice(parts(step), _MAX_PARTS):
                if set(step.where) <= set(self[part.address].labels):
                    self.apply(part)
        elif step.op == "write":
            self._write(step)
        elif step.op == "update" and (entry := self[step.address]).is_present:
            entry.remarked |= entry.is_derived
            entry.replace(step.value or 0, step.labels or entry.labels)
        elif step.op == "advance":
            for entry in (each for each in self.in_tenant(step.scope) if each.state == "expiring"):
                entry.time_left -= step.seconds
                entry.state = "expiring" if entry.time_left > 0 else "expired"
        elif step.op.startswith("forget") and not step.id_from:
            for entry in self._forgotten_by(step):
                entry.state = "forgotten"

    def _forgotten_by(self, step: Step) -> list[Entry]:
        if step.op == "forget":
            entry = self[step.address]
            return [entry] * (entry.state != "vacant" or self._declared.forget_unwritten == "tombstone")
        entries = self.in_tenant(step.scope)
        if step.op == "forget_scope":
            reached = (each for each in entries if self.reaches(step.scope, each.address))
            return [each for each in reached if {*step.where} <= {*each.labels}]
        self.purged += [(step.scope[:1], mark) for mark in step.marks]
        return [each for each in entries if [*step.marks, ("lineage", step.address)][0] in each.marks]

    def _write(self, step: Step) -> None:
        declared, entry, tenant = self._declared, self[step.address], step.scope[:1]
        parents, own = [self[parent] for parent in step.derived_from], step.marks
        authorised = declared.recreate == "allow" or step.supersedes == "current" and step.justified
        purged = declared.marking.forgotten == "refuse" and any((tenant, mark) in self.purged for mark in own)
        tombstoned = any(each.state == "forgotten" for each in (*parents, *[entry] * (not authorised)))
        if purged or tombstoned or entry.is_present and not declared.overwrite:
            return
        entry.remarked = any(mark[0] != "lineage" and (tenant, mark) not in self.purged for mark in entry.marks)
        if entry.state == "forgotten":
            entry.old_marks, entry.marks = entry.marks, ()
        inherited = [mark for parent in parents for mark in parent.marks]
        entry.marks = tuple(dict.fromkeys([*entry.marks, *inherited, *own, ("lineage", step.address)]))
        entry.state = "expiring" if step.ttl else "recreated" if entry.old_marks else "present"
        entry.time_left = step.ttl or 0
        entry.replace(step.value or 0, step.labels)
