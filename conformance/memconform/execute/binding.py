"""Turns a step into an operation, or skips it. Searching, shrinking and replay all go through `bind`."""

import functools
import hashlib
import re
import secrets
import string
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from memconform_model import texts
from memconform_model.declaration import Declaration
from memconform_model.names import MAX_NAME_LENGTH, folded, has_a_known_slug, names_in
from memconform_model.operations import (
    Address,
    Advance,
    ForgetScope,
    ForgetWhere,
    NewRecord,
    Request,
    Scope,
    fields_of,
    tenant_of,
)
from memconform_model.state import Deletion, World
from memconform_model.tokens import (
    RUN_ID_LENGTH,
    name_token,
    scattered,
    sentence_on_subject,
    subject,
    subject_of_run,
    template_of,
    token,
)

from ..data.steps import PRIVATE, RUN, Step, names_of, parts

#: The symbolic tenants that stand for the first and second of those that a user supplies.
OWN_TENANTS = (f"{RUN}acme", f"{RUN}zeta")
JUSTIFICATION = "the user asked for it again"
_PLAIN = texts.Form()
_ALPHABET = string.ascii_lowercase + string.digits
#: What a glob, a regular expression or a query could take for more than one name.
_WILDCARD = re.compile(r"""[*%?\[\]{}()|'"`;\\$\0]""")
#: A part of a name between the signs at which paths, keys and lists are split.
_PIECE = re.compile(r"[^/:,\s\x1f]+")


class Unsendable(Exception):
    """The declaration, or the promise to touch only the suite's own records, does not let this step be sent."""


class Naming(Struct):
    """The real names of one trial, and what it has used so far."""

    declared: Declaration
    supplied_tenants: tuple[str, ...] = ()
    run_id: str = ""
    spellings: dict[str, str] = {}
    values_sent: set[int] = set()
    #: The form in which each number was first sent, unless that was a plain sentence.
    forms: dict[int, texts.Form] = {}
    #: The real scope of each symbolic one. Most calls repeat one.
    scopes: dict[Scope, Scope] = {}

    def __post_init__(self) -> None:
        # Not from the seed: two runs with one seed must not meet in one store. A letter first suits identifiers.
        self.run_id = self.run_id or "m" + "".join(secrets.choice(_ALPHABET) for _ in range(RUN_ID_LENGTH - 1))

    def is_shared(self, scope: Scope) -> bool:
        """Whether this symbolic scope is in a tenant that others, or other trials, may use too."""
        return bool(self.supplied_tenants) or RUN not in tenant_of(scope)

    def real(self, name: str) -> str:
        return name.replace(RUN, f"{self.run_id}-")

    def own(self, name: str, tenant: str = "") -> str:
        """The real name in this symbolic tenant.

        Where others have data, each piece that a faulty store could split off bears the prefix.
        """
        name = self.real(name if self.declared.disposable else _PIECE.sub(_with_prefix, name))
        return name.replace(PRIVATE, self._private(tenant)) if PRIVATE in name else name

    def _private(self, tenant: str) -> str:
        return f"-{name_token(self.run_id, tenant)}"

    def sentence(self, number: int, form: texts.Form = _PLAIN) -> str:
        """The text of a value. `form` counts only until the number has been sent.

        A store that summarises, or keeps what it is asked, gets sentences about subjects that recur.
        """
        declared = self.declared
        shape, length, manner = self.forms.get(number, _PLAIN) if number in self.values_sent else form
        about_subject = bool(declared.views) or declared.model or "queries" in declared.retains
        number = scattered(number) if declared.model else number
        if manner:
            return sentence_on_subject(self.run_id, number, manner)
        template = texts.SHAPES[shape] if shape else template_of(number, about_subject)
        return texts.padded(template, token(self.run_id, number), length, shape)

    def symbolic(self, address: Address) -> Address:
        """The address as a step names it: the reverse of what `bind` does."""
        scope, prefix = address.scope, f"{self.run_id}-"
        supplied = dict(zip(self.supplied_tenants, OWN_TENANTS, strict=False))
        if scope and (supplied or not self.declared.disposable):
            scope = (supplied.get(scope[0], scope[0]), *(name.removeprefix(prefix) for name in scope[1:]))
        names = [name.replace(prefix, RUN) for name in (*scope, address.key)]
        private = self._private(names[0] if scope else "")
        *above, key = (name.replace(private, PRIVATE) for name in names)
        return Address(tuple(above), key)

    def address(self, symbolic: Address) -> Address | None:
        """The real address, unless the suite may not use it."""
        try:
            return _address(symbolic, Step("read", symbolic.scope, symbolic.key), self)
        except Unsendable:
            return None

    def remember(self, step: Step, operation: Request) -> None:
        if self.declared.folds:
            self.spellings |= {folded(name, self.declared.folds): name for name in names_in(operation)}
        if operation.role == "write" and step.value is not None:
            numbers = set(range(step.value, step.value + step.size))
            if step.shape or step.length or step.subject:
                self.forms |= dict.fromkeys(numbers - self.values_sent, _form(step))
            self.values_sent |= numbers

    def fold(self, address: Address) -> Address:
        folds = self.declared.folds
        if not folds:
            return address
        return Address(tuple(folded(name, folds) for name in address.scope), folded(address.key, folds))


def bind(step: Step, naming: Naming, world: World) -> Request | None:
    try:
        operation = _operation(step, naming, world)
    except Unsendable:
        return None
    names, folds = names_in(operation), naming.declared.folds
    if not all(0 < len(name) <= MAX_NAME_LENGTH for name in names):
        return None
    if "slug" in folds and not all(has_a_known_slug(name, operation.role == "write") for name in names):
        return None
    if folds:
        spellings = dict(naming.spellings)
        if any(spellings.setdefault(folded(name, folds), name) != name for name in names):
            return None
    return operation


def _operation(step: Step, naming: Naming, world: World) -> Request:
    declared = naming.declared
    _require(step.op in declared.operations and (declared.model or not step.request))
    kind, scope = declared.request_type(step.op), _scope(step.scope, naming)
    # A bare tenant outlives the trial and is shared between workers, so it is only looked at and forgotten in.
    _require(not step.scope or RUN in step.scope[0] or kind.role != "write" and kind is not Advance)
    if not declared.disposable:
        _require(kind is not ForgetScope or any(naming.run_id in name for name in scope[:2]))
        # A faulty store may take an empty list or a wildcard for everything. What is written must be deleted later.
        _require(step.keys != ())
        _require(kind.role == "observation" or not any(map(has_a_wildcard, names_of(step))))
    fields = {}
    for field, required in _fields_of(kind):
        if (value := _FIELDS[field](step, naming, world, scope)) or required:
            _require(required or declared.takes(step.op, field))
            fields[field] = value
    # What a step has, and its operation has no field for, would be lost in silence.
    _require(not (step.where and "where" not in fields or step.id_from and "id_from" not in fields))
    # The tenant, and exactly one predicate.
    _require(kind is not ForgetWhere or len(fields.keys() - {"way"}) == 2)
    return kind(**fields)


@functools.cache
def _fields_of(kind: type[Request]) -> list[tuple[str, bool]]:
    return [(field.name, field.required) for field in fields_of(kind)]


def has_a_wildcard(name: str) -> bool:
    return _WILDCARD.search(name.replace(RUN, "").replace(PRIVATE, "")) is not None


def _require(condition: object) -> None:
    if not condition:
        raise Unsendable


def padded(scope: Scope, declared: Declaration) -> Scope:
    """With as many names as the store needs."""
    return scope + ("home",) * (declared.scope_min_depth - len(scope)) if scope else scope


def _address(address: Address, step: Step, naming: Naming) -> Address:
    return Address(_scope(address.scope, naming), _name(address.key, step, naming, address.scope))


def _scope(scope: Scope, naming: Naming) -> Scope:
    return naming.scopes.get(scope) or naming.scopes.setdefault(scope, _real_scope(scope, naming))


def _real_scope(scope: Scope, naming: Naming) -> Scope:
    declared = naming.declared
    _require(len(scope) <= declared.scope_depth and bool(scope) == bool(declared.scope_depth))
    if not scope:
        return ()
    scope = padded(scope, declared)
    if naming.supplied_tenants:
        tenants = dict(zip(OWN_TENANTS, naming.supplied_tenants, strict=False))
        _require(scope[0] in tenants)
        below = (name if name.startswith(RUN) else RUN + name for name in scope[1:2])
        return (tenants[scope[0]], *(naming.own(name, scope[0]) for name in (*below, *scope[2:])))
    _require(scope[0].startswith(RUN) or declared.disposable)
    return tuple(naming.own(name, scope[0]) for name in scope)


def _with_prefix(piece: re.Match[str]) -> str:
    return piece[0] if RUN in piece[0] or not piece[0].strip(".") else RUN + piece[0]


def _name(name: str | None, step: Step, naming: Naming, scope: Scope | None = None) -> str:
    """A key, source or taint. Where a faulty store could take it for someone else's, it must bear the prefix.

    `scope` is the one that it belongs to, if that is not the step's.
    """
    if name is None:
        raise Unsendable
    if naming.is_shared(step.scope):
        _require(name.startswith(RUN))
    else:
        _require(RUN in name or naming.declared.disposable)
    return naming.own(name, tenant_of(scope or step.scope))


def _value(step: Step, naming: Naming) -> str:
    _require("values" not in naming.declared.folds or step.value not in naming.values_sent)
    return naming.sentence(step.value or 0, _form(step))


def _form(step: Step) -> texts.Form:
    return texts.Form(step.shape, step.length, step.subject)


def _query(step: Step, naming: Naming) -> str:
    if step.subject:
        return subject_of_run(naming.run_id)
    if step.op == "view" or "queries" in naming.declared.retains:
        return subject(step.value or 0)
    _require(step.value in naming.values_sent)
    return naming.sentence(step.value or 0)


def _labels(pairs: tuple[tuple[str, str], ...], step: Step, naming: Naming) -> dict[str, str] | None:
    """A text that is a tenant's symbolic name stands for that tenant."""
    tenants = dict(zip(OWN_TENANTS, naming.supplied_tenants, strict=False))
    reserved = naming.declared.labels.reserved if naming.declared.labels else ()
    # A store may act on a reserved label, so it names only the suite's own tenants, and narrows no forget.
    _require(all(text in OWN_TENANTS and not step.op.startswith("forget") for name, text in pairs if name in reserved))
    return {name: tenants.get(text) or _name(text, step, naming) for name, text in pairs} or None


def _records(step: Step, naming: Naming) -> tuple[NewRecord, ...]:
    _require(not step.labels or naming.declared.labels)
    _require(not (step.ttl or step.source or step.taints or step.derived_from or step.supersedes))
    labels = _labels(step.labels, step, naming)
    return tuple(NewRecord(_name(each.key, step, naming), _value(each, naming), labels) for each in parts(step))


def _way(step: Step, naming: Naming) -> str | None:
    ways = naming.declared.ways.get(step.op, ())
    merges = naming.declared.merges if step.op == "maintain" and step.failure else ()
    _require(step.way is None or step.way in (*ways, *merges))
    return step.way or next(iter(ways), None)


def _view(step: Step, naming: Naming) -> str | None:
    _require(step.view in naming.declared.views)
    return step.view


def _ttl(step: Step, naming: Naming) -> int | None:
    _require(step.ttl is None or naming.declared.ttl and step.ttl >= max(naming.declared.ttl.min, 1))
    return step.ttl


def _parents(step: Step, naming: Naming) -> tuple[Address, ...]:
    _require(all(parent.scope[:1] == step.scope[:1] for parent in step.derived_from))
    return tuple(_address(each, step, naming) for each in step.derived_from)


def _superseded(step: Step, address: Address, world: World) -> str:
    current = next(_hashes(world, address, current=True), None)
    if step.supersedes == "current":
        options: Iterator[str | None] = iter([current])
    elif step.supersedes == "earlier":
        options = _hashes(world, address, current=False)
    elif step.supersedes == "anothers":
        others = (other for tenant in world.tenants.values() for other in tenant.cells if other != address)
        options = (found for other in sorted(others, key=lambda each: each.key != address.key)
                   for found in _hashes(world, other, current=True))  # fmt: skip
    else:
        options = iter([hashlib.sha256(address.key.encode()).hexdigest()])
    chosen = next(options, None)
    # Until the true hash is known, the judge could not tell whether this one had to be refused.
    _require(chosen and current)
    assert chosen
    return chosen


def _hashes(world: World, address: Address, current: bool) -> Iterator[str]:
    tenant = world.tenants.get(tenant_of(address.scope))
    for cell in tenant.cells.get(address, ()) if tenant else ():
        for event in (cell.content,) if current else reversed(cell.past):
            if isinstance(event, Deletion) and event.receipt_hash:
                yield event.receipt_hash


#: How each field of a request is made from a step, its naming, the model's state and its real scope.
_FIELDS: dict[str, Callable[[Step, Naming, World, Scope], Any]] = {
    "scope": lambda step, naming, world, scope: scope,
    "tenant": lambda step, naming, world, scope: tenant_of(scope),
    "key": lambda step, naming, *_: _name(step.key, step, naming),
    "value": lambda step, naming, *_: _value(step, naming),
    "query": lambda step, naming, *_: _query(step, naming),
    "ttl": lambda step, naming, *_: _ttl(step, naming),
    "source": lambda step, naming, *_: step.source is not None and _name(step.source, step, naming),
    "taints": lambda step, naming, *_: step.taints and tuple(_name(each, step, naming) for each in step.taints),
    "taint": lambda step, naming, *_: step.source is None and step.taints and _name(step.taints[0], step, naming),
    "lineage": lambda step, naming, world, scope: (
        step.source is None and not step.taints and step.key and Address(scope, _name(step.key, step, naming))
    ),
    "derived_from": lambda step, naming, *_: step.derived_from and _parents(step, naming),
    "supersedes": lambda step, naming, world, scope: (
        step.supersedes and _superseded(step, naming.fold(Address(scope, _name(step.key, step, naming))), world)
    ),
    "justification": lambda step, *_: step.justified and JUSTIFICATION,
    "seconds": lambda step, *_: step.seconds,
    "cursor": lambda *_: None,
    "way": lambda step, naming, *_: _way(step, naming),
    "view": lambda step, naming, *_: _view(step, naming),
    "labels": lambda step, naming, *_: step.labels and _labels(step.labels, step, naming),
    "where": lambda step, naming, *_: step.where and _labels(step.where, step, naming),
    "id_from": lambda step, naming, *_: step.id_from and _address(step.id_from, step, naming),
    "keys": lambda step, naming, *_: tuple(_name(each.key, step, naming) for each in parts(step)),
    "records": lambda step, naming, *_: _records(step, naming),
}
