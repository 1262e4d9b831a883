"""How a search is run."""

from msgspec import Struct

from memconform_adapters.store import Store, require_consent
from memconform_model.history import DEFAULT_SKEW


class Settings(Struct, frozen=True, kw_only=True):
    seed: int = 0
    #: With neither limit, the search ends as `budget.py` says.
    max_calls: int | None = None
    max_seconds: float | None = None
    fail_fast: bool = False
    #: The user agrees to changes in a store that is not `disposable`.
    destructive: bool = False
    #: Files and folders of the store's, beside those that its adapter names.
    files: tuple[str, ...] = ()
    #: The most calls a second.
    rate: float | None = None
    #: Tenants to use, where the suite cannot make its own.
    tenants: tuple[str, ...] = ()
    #: The longest wait for a TTL to run out, on a store whose time is real.
    max_wait: float = 30.0
    skew: float = DEFAULT_SKEW
    #: Features (see `steps.features`) never to use, such as `restart` on a store that other workers share.
    without: frozenset[str] = frozenset()
    #: For a machine that runs as a test, from Hypothesis's settings.
    max_examples: int | None = None
    steps_per_example: int | None = None


def consents(machine: object) -> bool:
    """Whether a user's state machine, if there is one, was made with `destructive=True`."""
    return getattr(machine, "destructive", False) is True


def require_consent_to_check(store: Store, settings: Settings) -> None:
    """Raises unless the store is disposable, or the user accepted the risk in the settings or on their machine."""
    require_consent(store.declaration, settings.destructive or consents(store.machine))
