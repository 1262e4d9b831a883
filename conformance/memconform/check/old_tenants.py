"""A tenant that outlives its example.

A real engine's flushes, merges and caches are shared, so the writes and restarts of later examples can undo an earlier
one's forget. This tenant's records and deletions are looked at again after them.
"""

from memconform_model.operations import Address

from ..data.steps import RUN
from ..execute.client import StoreClient
from .example import Example

#: As a feature in `Settings.without`.
OLD_TENANTS = "old tenants"
_CALLS_BETWEEN_LOOKS = 600
_LOOKS = 3
_MOST_WRITES = 1_100
_ELSEWHERE = (f"{RUN}elsewhere",)


class OldTenant:
    def __init__(self, example: Example) -> None:
        self.example, self._looks_left = example, _LOOKS
        self._seen_at, self._calls_before = example.client.calls, example.client.calls_by_kind.copy()

    @staticmethod
    def is_possible(client: StoreClient) -> bool:
        """With shared tenants or one model, other examples' calls could not be told from its own."""
        settings, declared = client.settings, client.declared
        own = declared.scope_depth and not settings.tenants and not declared.model and not settings.max_examples
        # A way of `maintain` that merges may merge every tenant's records.
        return bool(own) and not declared.merges and OLD_TENANTS not in settings.without

    @property
    def is_due(self) -> bool:
        return self.example.client.calls > self._seen_at + _CALLS_BETWEEN_LOOKS

    @property
    def is_done(self) -> bool:
        trial = self.example.trial
        return not (self._looks_left and trial) or self.example.is_over or bool(trial and trial.counterexamples)

    def look_again(self) -> None:
        example, script, client = self.example, self.example.script, self.example.client
        assert example.trial and example.walk
        since = client.calls_by_kind - self._calls_before
        # In place of all that other tenants have done since its example, so that a finding can be replayed and shrunk.
        if count := min(since["write"] + since["write_many"], _MOST_WRITES):
            script.write(Address(_ELSEWHERE, script.name("filler")), count=count)
            script.hooks(_ELSEWHERE, *(hook for hook in ("maintain", "restart") if since[hook]))
            example.trial.assume(script.take_steps())
        addresses = [member.address for member in example.walk.cast]
        script.read(*addresses)
        script.look(script.pick(addresses), "list", "search", "view")
        example.play(*script.take_steps())
        self._looks_left, self._seen_at = self._looks_left - 1, client.calls

    def retire(self) -> None:
        self.example.clean_up()
