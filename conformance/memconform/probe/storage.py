"""For a store with no look, such as a chat application: whether its storage and its model show what it is told."""

import math
from collections.abc import Callable

from memconform_adapters.drivers.patience import Patience
from memconform_adapters.targets import stand_in_of
from memconform_model.answers import FoundInFiles
from memconform_model.places import listed
from memconform_model.tokens import token_of

from ..execute.disturbances.scan import place_name, storage_of, unread_places
from ..execute.undeclared import undeclared
from ..storage.databases import require_driver
from ..storage.request import Request
from ..storage.worker import searched
from .edits import Problem
from .session import Session

_NO_STORAGE = (
    "nothing would show what a delete leaves: there is no read, list, search or view, no storage and no `model`. "
    "Name its files as `data` in [server] and its databases as `databases`, or give them to `check` with --files and "
    "--database"
)
_NO_REQUEST = (
    "`model` is declared, but a write sent nothing to the stand-in. Make {{ model_url }} the base URL of the store's "
    "OpenAI client, or take `model` out"
)


class StorageProbe:
    def __init__(self, session: Session, run_id: str, patience: float) -> None:
        self._session, self._store, self._run_id = session, session.store, run_id
        self._seconds = self._store.declaration.settle + patience
        self._roots, self._urls = storage_of(self._store)
        self._request = Request(self._roots, run_id, self._store.declaration.retains, self._urls)
        self._stand_in = stand_in_of(self._store)
        for url in self._urls:
            require_driver(url)

    def after_write(self, value: str) -> None:
        has_model = self._store.declaration.model
        if has_model and not self._eventually(lambda: self._stand_in.answered > 0):
            self._error(_NO_REQUEST)
        if self._roots or self._urls:
            self._look_for(value)
        elif not has_model:
            self._error(_NO_STORAGE)

    def _look_for(self, value: str) -> None:
        self._eventually(lambda: bool(self._holding(value, self._search())))
        if places := self._holding(value, found := self._search()):
            self._session.remarks.append(f"After a write, its text is in: {', '.join(places)}.")
        else:
            self._error("the text of a write is in none of the files and databases that are named, or is encrypted")
        for name, why in unread_places(found, self._request, self._store, self._name, places).items():
            self._error(f"{name} could not be read: {why}")

    def after_forget(self, value: str) -> None:
        """It does not wait: `check` gives the store its time, a restart and its jobs before it judges."""
        if (self._roots or self._urls) and (places := self._holding(value, self._search(), copies_only=True)):
            cause = f"right after the delete, the text is still in {listed(places)}"
            self._session.note(Problem((), cause, is_the_stores=True))

    def at_the_end(self) -> None:
        if names := undeclared(self._store, self._roots, self._urls):
            cause = f"these changed while the store ran, and would not be searched: {listed(map(self._name, names))}"
            self._error(f"{cause}. Add them to `data` in [server], or have them written in {{{{ folder }}}}")

    def _error(self, cause: str) -> None:
        self._session.problems.append(Problem((), cause))

    def _eventually(self, holds: Callable[[], bool]) -> bool:
        patience = Patience(self._seconds, first=0.05, longest=0.4, pauses=math.inf)
        while not (held := holds()) and patience.wait():
            pass
        return held

    def _search(self) -> FoundInFiles:
        return searched(self._request)

    def _holding(self, value: str, found: FoundInFiles, copies_only: bool = False) -> list[str]:
        places = [each for each in found.places if token_of(value) in each.tokens]
        return [self._name(each.name) for each in places if each.kind == "copy" or not copies_only]

    def _name(self, place: str) -> str:
        return place_name(place, [self._store], self._urls, self._run_id)
