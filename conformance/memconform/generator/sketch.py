"""Roughly what a correct store would hold after the steps so far, to choose steps that hit something.

It may be wrong: `bind` and the judge decide what is sent and what is right.
"""

import itertools
from dataclasses import dataclass, field

from memconform_model.declaration import Declaration
from memconform_model.operations import Address, Scope

from ..data.steps import BATCHES, Step, parts

#: A predicate of `forget_where`, and the source, taint or address that it is given.
Mark = tuple[str, str | Address]
Labels = tuple[tuple[str, str], ...]
# Of a large batch, later steps name only the first.
_MAX_PARTS = 8


@dataclass
class Entry:
    values: list[int] = field(default_factory=list)
    deadline: int | None = None
    #: The marks that it has borne since it was last created, oldest first, and those from before that.
    marks: list[Mark] = field(default_factory=list)
    old_marks: list[Mark] = field(default_factory=list)
    labels: Labels = ()
    old_labels: Labels = ()
    forgotten: bool = False
    recreated: bool = False
    #: Whether it has been written again since it got a source or taint, or updated since it was derived.
    remarked: bool = False

    @property
    def lost_labels(self) -> Labels:
        return tuple(label for label in self.old_labels if label not in self.labels)


class Sketch:
    def __init__(self, declared: Declaration) -> None:
        self._declared = declared
        self.entries: dict[Address, Entry] = {}
        self.clocks: dict[Scope, int] = {}
        #: The sources and taints that `forget_where` has named, each with its tenant.
        self.purged: list[tuple[Scope, Mark]] = []

    def state(self, address: Address) -> str:
        if not (entry := self.entries.get(address)):
            return "vacant"
        if entry.forgotten:
            return "forgotten"
        if entry.deadline is not None:
            return "expiring" if self.time_left(address) > 0 else "expired"
        return "recreated" if entry.recreated else "present"

    def is_present(self, address: Address) -> bool:
        return self.state(address) in ("present", "recreated", "expiring")

    def holds(self, address: Address) -> bool:
        """A present record, or an expired one."""
        return self.state(address) not in ("vacant", "forgotten")

    def entry(self, address: Address) -> Entry:
        return self.entries.get(address) or Entry()

    def ancestors(self, address: Address) -> list[Mark]:
        """Itself too, while it is present."""
        return [mark for mark in self.entry(address).marks if mark[0] == "lineage" and self.is_present(address)]

    def last_value(self, address: Address) -> int:
        """0, which is never sent, if it has had none."""
        return next(reversed(self.entry(address).values), 0)

    def time_left(self, address: Address) -> int:
        return (self.entry(address).deadline or 0) - self.clocks.get(address.scope[:1], 0)

    def reaches(self, scope: Scope, address: Address) -> bool:
        return scope == (address.scope[: len(scope)] if self._declared.scope_reach == "subtree" else address.scope)

    def apply(self, step: Step) -> None:
        if step.op in BATCHES:
            for part in itertools.islice(parts(step), _MAX_PARTS):
                if set(step.where) <= set(self.entry(part.address).labels):
                    self.apply(part)
        elif step.id_from:
            return
        elif step.op == "write":
            self._write(step)
        elif step.op == "update" and self.is_present(step.address):
            entry = self.entries[step.address]
            entry.values.append(step.value or 0)
            entry.remarked |= len(self.ancestors(step.address)) > 1
            _relabel(entry, step.labels or entry.labels)
        elif step.op == "advance":
            self.clocks[step.scope] = self.clocks.get(step.scope, 0) + step.seconds
        elif step.op == "forget":
            if step.address in self.entries or self._declared.forget_unwritten == "tombstone":
                self.entries.setdefault(step.address, Entry()).forgotten = True
        elif step.op == "forget_scope":
            for address, entry in self.entries.items():
                entry.forgotten |= self.reaches(step.scope, address) and set(step.where) <= set(entry.labels)
        elif step.op == "forget_where":
            mark: Mark = next(iter(_own_marks(step)), ("lineage", step.address))
            self.purged += [(step.scope[:1], mark)] * (mark[0] != "lineage")
            for address, entry in self.entries.items():
                entry.forgotten |= address.scope[:1] == step.scope[:1] and mark in entry.marks

    def _write(self, step: Step) -> None:
        declared, entry, tenant = self._declared, self.entry(step.address), step.scope[:1]
        parents, own = [self.entry(parent) for parent in step.derived_from], _own_marks(step)
        authorised = declared.recreate == "allow" or step.supersedes == "current" and step.justified
        purged = declared.marking.forgotten == "refuse" and any((tenant, mark) in self.purged for mark in own)
        if entry.forgotten and not authorised or purged or any(parent.forgotten for parent in parents):
            return
        if not declared.overwrite and self.is_present(step.address):
            return
        entry.remarked = any(mark[0] != "lineage" and (tenant, mark) not in self.purged for mark in entry.marks)
        if entry.forgotten:
            entry.forgotten, entry.recreated, entry.old_marks, entry.marks = False, True, entry.marks, []
        entry.values.append(step.value or 0)
        entry.deadline = step.ttl and step.ttl + self.clocks.get(tenant, 0)
        inherited = [mark for parent in parents for mark in parent.marks]
        entry.marks = list(dict.fromkeys([*entry.marks, *inherited, *own, ("lineage", step.address)]))
        _relabel(entry, step.labels)
        self.entries[step.address] = entry


def _relabel(entry: Entry, labels: Labels) -> None:
    if labels != entry.labels:
        entry.old_labels, entry.labels = entry.labels or entry.old_labels, labels


def _own_marks(step: Step) -> list[Mark]:
    return [*([("source", step.source)] if step.source else []), *(("taint", each) for each in step.taints)]
