"""Searches the store's files and databases for the trial's values, their vectors and its names."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from memconform_adapters.database_urls import anchored, kind_of, sqlite_path
from memconform_adapters.store import Store
from memconform_adapters.targets import stand_in_of
from memconform_adapters.withholding import is_withholding, quotation
from memconform_model.answers import FoundInFiles
from memconform_model.history import SETTLE_MARGIN, Exchange
from memconform_model.names import names_in
from memconform_model.operations import Scan

from ...data.steps import Step
from ...storage.databases import labelled
from ...storage.request import Request
from ...storage.worker import FILES, searched
from ..session import Session
from ..undeclared import undeclared

_PLACE_LENGTH, _MAX_OPAQUE = 200, 50
# A shorter secret is in a file's name by chance.
_SECRET_LENGTH_IN_PLACE = 6


def send(session: Session, step: Step) -> list[Exchange] | None:
    client, store, run_id, tenant = session.client, session.store, session.naming.run_id, session.tenant_for(step)
    if not client.capabilities.files or tenant is None:
        return None
    session.wait_since_the_change(session.declared.longest_settle * SETTLE_MARGIN)
    start, stand_in = client.now(), stand_in_of(client.store)
    roots, urls = storage_of(store, client.settings.files, client.store.given_databases)
    marks = stand_in.vectors.marks_of(run_id) if stand_in else ()
    retains, disposable = store.declaration.retains, session.declared.disposable
    request = Request(roots, run_id, retains, urls, _owners(session), marks, session.began, disposable)
    with client.searching_storage() as watch:
        found = searched(request, watch)
    shown = partial(place_name, stores={store, client.store}, urls=urls, run_id=run_id)
    places = tuple(replace(each, name=shown(each.name)) for each in found.places)
    opaque = tuple(map(shown, found.opaque[:_MAX_OPAQUE]))
    own = {each.name for each in places} | {it.name for each in session.world.placed.values() for it in each.values()}
    unread = unread_places(found, request, client.store, shown, own)
    unread |= {shown(name): why for name, why in undeclared(store, roots, urls).items()}
    found = FoundInFiles(places=places, unread=unread, opaque=opaque)
    client.spent("scan", 1, client.now() - start)
    return [Exchange(Scan(tenant), found, start, client.now())]


def storage_of(
    store: Store, files: Iterable[str] = (), databases: Iterable[str] = ()
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Its own paths and URLs and those given, made absolute, since another process searches them."""
    roots = tuple(str(each.absolute()) for each in (*store.files(), *map(Path, files)))
    return roots, tuple(anchored(url, Path.cwd()) for url in (*store.databases(), *databases))


def place_name(name: str, stores: Iterable[Store], urls: Iterable[str], run_id: str) -> str:
    """For reports. A file may be named after a tenant, whose name is another in each trial."""
    # The suite's own word for a database stays, though the password be `postgres`.
    label = source if (source := name.partition(": ")[0]) in labelled(urls) else ""
    rest = name.removeprefix(label)
    for each in stores:
        rest = each.without_secrets(rest, _SECRET_LENGTH_IN_PLACE)
    return label + rest.replace(f"{run_id}-", "")[-_PLACE_LENGTH:]


def unread_places(
    found: FoundInFiles, request: Request, store: Store, shown: Callable[[str], str], own: Collection[str] = ()
) -> dict[str, str]:
    """A file may be named after a stranger, unless it was given by name or is one of `own`, which held our text."""
    files = (*map(Path, request.roots), *(sqlite_path(url) for url in request.databases if kind_of(url) == "sqlite"))
    given, unread = {FILES, *labelled(request.databases), *(each.name for each in files)}, dict[str, str]()
    with store.discreetly():
        for name, why in found.unread.items():
            is_ours = request.run_id in name or name.partition(": ")[0] in given
            if is_ours or not is_withholding() or any(f"{each}: ".startswith(f"{shown(name)}: ") for each in own):
                unread[shown(name)] = why
            else:
                unread[quotation(name)] = f"{why} (-v shows the file's name)"
    return unread


def _owners(session: Session) -> dict[str, str]:
    """A key that two tenants use tells of neither."""
    owners: dict[str, str] = {}
    operations = [each.operation for each in session.exchanges]
    for operation in operations:
        for name in names_in(operation):
            owners[name] = operation.tenant if owners.get(name, operation.tenant) == operation.tenant else ""
    return owners | {each.tenant: each.tenant for each in operations}
