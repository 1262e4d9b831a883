"""Searches the store's files for the trial's values."""

from pathlib import Path

from msgspec.structs import replace

from memconform_adapters.database_urls import anchored
from memconform_model.answers import FoundInFiles
from memconform_model.history import SETTLE_MARGIN, Exchange
from memconform_model.operations import Scan

from ...data.steps import Step
from ...storage.files import Request as FileSearch
from ...storage.worker import searched
from ..session import Session

_PLACE_LENGTH = 200
# A shorter secret is in a file's name by chance.
_SECRET_LENGTH_IN_PLACE = 6


def send(session: Session, step: Step) -> list[Exchange] | None:
    client, store, run_id, tenant = session.client, session.store, session.naming.run_id, session.tenant_for(step)
    if not client.capabilities.files or tenant is None:
        return None
    session.wait_since_the_change(session.declared.longest_settle * SETTLE_MARGIN)
    start = client.now()
    roots = tuple(str(each.absolute()) for each in (*store.files(), *map(Path, client.settings.files)))
    urls = tuple(anchored(url, Path.cwd()) for url in (*store.databases(), *client.store.given_databases))
    found = searched(FileSearch(roots, run_id, store.declaration.retains, urls))

    def shown(name: str) -> str:
        """A file may be named after a tenant, whose name is another in each trial."""
        return store.without_secrets(name, _SECRET_LENGTH_IN_PLACE).replace(f"{run_id}-", "")[-_PLACE_LENGTH:]

    places = tuple(replace(each, name=shown(each.name)) for each in found.places)
    found = FoundInFiles(places=places, unread={shown(name): why for name, why in found.unread.items()})
    client.spent("scan", 1, client.now() - start)
    return [Exchange(Scan(tenant), found, start, client.now())]
