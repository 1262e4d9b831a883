"""What a Python adapter looks like. docs/adapters.md lists the optional methods."""

from collections.abc import Awaitable
from typing import Protocol

from memconform_model.answers import Forgotten, Reading
from memconform_model.declaration import Declaration
from memconform_model.operations import Scope


class Adapter(Protocol):
    """Translates the contract's operations to one store, and repairs nothing.

    Any method may be `async`. Optional fields of a request arrive as keywords, and only when they are sent, so
    an adapter names just those that its declaration covers. The optional methods, with what they may return:

        update(scope, key, value)
        forget_scope(scope)                               Forgotten, a count or None
        forget_where(tenant, source=, taint=, lineage=)   the same; `lineage` is an Address
        list(scope, cursor=)                              Page, or any iterable of Item
        search(scope, query, cursor=)                     the same
        write_many(scope, records)                        each is a NewRecord
        forget_many(scope, keys)                          Forgotten, a count or None
        view(name, scope, query)                          any text or data
        history(scope, key)                               an iterable of values
        tombstone(scope, key)                             Tombstone or None
        log(tenant, cursor=)                              LogPage, or any iterable of LogEntry
        advance(tenant, seconds)                          the tenant's time: RFC 3339, or an aware datetime
        restart(tenant), maintain(tenant)
        verify_receipt(receipt)                           bool, under `proof: "adapter"`
        second_handle()                                   another adapter on the same storage; closed at a restart
        files()                                           the store's files and folders
        databases()                                       the URLs of its databases: SQLAlchemy's, or redis://
        model_reply(request)                              text, JSON data or None, under `model: true`
        close()

    Under version 2 of the contract `read` and `forget` are optional too, and `way`, `labels`, `where` and `id_from`
    arrive as keywords where they are declared.

    A class that sets `survives_kill = True` and takes a `folder` keyword is also run in a child process and killed.
    `private` says whether each instance has storage of its own, so that workers cannot disturb one another.
    A factory with the keyword `unreliable` gets a function. Pass it each client or URL of a back end, and use what it
    returns: the suite then fails that back end during calls, if the store is `disposable`.
    """

    @property
    def declaration(self) -> Declaration: ...

    def write(self, scope: Scope, key: str, value: str) -> object: ...

    def read(self, scope: Scope, key: str) -> Reading | str | None | Awaitable[Reading | str | None]:
        """A bare value means present, and `None` means `unknown`."""

    def forget(self, scope: Scope, key: str) -> Forgotten | int | None | Awaitable[Forgotten | int | None]: ...
