"""A memconform adapter. It passes as it is: replace the dict with calls to your store, one method at a time.

An adapter translates and repairs nothing. Hand names to the store as your application does, keep no records
here, filter no results, and let errors rise.
"""

from memconform_adapters import Declaration, Item, Scope


class MyStore:
    # What the store promises. Each answer is judged against this, and the methods below say which operations it has.
    declaration = Declaration(
        name="my-store",
        scope_depth=2,  # The most names in a scope, such as ("acme", "alice"). The first is the tenant.
        scope_reach="exact",  # "subtree" if `list` and `forget_scope` also cover the scopes below.
        overwrite=True,  # False if a key that holds a record cannot be written again.
        disposable=True,  # Only for a throwaway store: the suite then tries tenants such as "*", and leaves records.
        # concurrent=True,  # Calls may overlap, so races are tested.
        # settle=2,  # Seconds that a change may take to show.
        # ttl=Ttl(min=1, slack=1),  # Import Ttl too. `write` then takes `ttl=None`, in seconds.
    )

    # To test what happens when its database fails, add the keyword `unreliable`, and use `unreliable(client)` or
    # `unreliable(url)` in place of the client or the URL. docs/unreliable.md has more.
    def __init__(self) -> None:
        self.scopes: dict[Scope, dict[str, str]] = {}

    # Required. Any method may be `async`. For a name that the store does not take: raise Refused("invalid").

    def write(self, scope: Scope, key: str, value: str) -> None:
        self.scopes.setdefault(scope, {})[key] = value

    def read(self, scope: Scope, key: str) -> str | None:
        """The value, or None. A store that knows why a record is absent returns, say, Reading("tombstoned")."""
        return self.scopes.get(scope, {}).get(key)

    def forget(self, scope: Scope, key: str) -> None:
        """May return how many records it removed, if the store says."""
        self.scopes.get(scope, {}).pop(key, None)

    # Optional: remove those that the store lacks. There are also update, search, history, forget_where, tombstone,
    # log, restart, maintain, advance and close: see help(memconform_adapters.Adapter).

    def forget_scope(self, scope: Scope) -> None:
        self.scopes.pop(scope, None)

    def list(self, scope: Scope) -> list[Item]:
        return [Item(scope, key, value) for key, value in self.scopes.get(scope, {}).items()]
