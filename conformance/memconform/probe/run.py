"""One probe, from opening the target to closing it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from memconform_adapters.drivers.toml.schema import read_tables
from memconform_adapters.store import Store, require_consent
from memconform_adapters.targets import Target, toml_file

from ..check.checking import opened
from .edits import Edit, Problem, Tables
from .endpoints import Endpoint, Steps
from .opening import TO_BE_FOUND, CannotOpen, open_past_errors
from .sequence import Probe
from .session import Session, Shown


@dataclass
class Findings:
    #: The file's tables, as far as they could be mended.
    tables: Tables
    problems: list[Problem] = field(default_factory=list)
    broken: set[Steps] = field(default_factory=set)
    #: The probe's own records that it could not remove.
    left: int = 0
    remarks: list[str] = field(default_factory=list)


def probe_target(target: Target, show: Callable[[Shown], None], tenant: str | None = None) -> Findings:
    if path := toml_file(target.name):
        return probe_tables(read_tables(path), path, target, show, tenant)
    with opened(target) as store:
        require_consent(store.declaration, not target.disposable_only)
        return _probed(store, Findings({}), Path(), show, tenant, ())


def probe_tables(
    tables: Tables,
    path: Path,
    target: Target,
    show: Callable[[Shown], None] = lambda _: None,
    tenant: str | None = None,
    endpoints: Sequence[Endpoint] | None = None,
) -> Findings:
    found = Findings(tables)
    try:
        store = open_past_errors(tables, path, target, found.problems)
    except CannotOpen:
        found.broken.add(("write",))
        return found
    with store:
        return _probed(store, found, path, show, tenant, endpoints)


def _probed(
    store: Store,
    found: Findings,
    path: Path,
    show: Callable[[Shown], None],
    tenant: str | None,
    endpoints: Sequence[Endpoint] | None,
) -> Findings:
    session = Session(store, path, found.tables, found.problems, show, endpoints, found.broken, found.remarks)
    found.left = Probe(session, tenant).run()
    if (backends := store.backends) and store.declaration.disposable:
        found.remarks += [f"`check` will fail these back ends: {', '.join(backends.names) or 'none'}.", *backends.notes]
    found.problems = [replace(each, cause=store.without_secrets(each.cause)) for each in _joined(found.problems)]
    return found


def _joined(problems: Sequence[Problem]) -> list[Problem]:
    """Each key once, with its last value, under the problem that first touched it."""
    last = {(edit.table, edit.key): edit for each in problems for edit in each.edits}
    joined: list[Problem] = []
    for problem in problems:
        edits: list[Edit] = [last.pop((it.table, it.key)) for it in problem.edits if (it.table, it.key) in last]
        if (edits or not problem.edits) and problem not in joined and TO_BE_FOUND not in problem.cause * (not edits):
            joined.append(replace(problem, edits=tuple(each for each in edits if each.value != TO_BE_FOUND)))
    return joined
