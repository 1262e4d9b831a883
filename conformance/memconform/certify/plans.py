"""What a certificate requires. A plan never changes once certificates name it: add another."""

import hashlib
from collections.abc import Iterator

from msgspec import Struct

from memconform_model import profiles
from memconform_model.clauses import clauses_of
from memconform_model.declaration import Declaration
from memconform_model.profiles import Capabilities

_FIRST_WITH_ERASURE, _FIRST_WITH_CROWDS = 3, 4
_STORAGE = frozenset({"storage.forgets"})
_SINCE_4 = _STORAGE | {"backend.survives"}


class CertificationPlan(Struct, frozen=True, kw_only=True):
    version: int
    #: The clauses of the profiles that this plan does not require.
    without: frozenset[str] = frozenset()
    #: Whether `erasure` asks only for what is `essential` among the needs of its questions.
    essentials_only: bool = False
    #: The store calls of the first search, and of each further one.
    calls: int = 20_000
    further_calls: int = 5_000
    max_searches: int = 9
    #: The least that the evidence must hold. Retries, further pages and cleaning up are calls, but do not count here.
    min_operations: int = 15_000
    # In seconds. With enough of any of these, a store could never be shown to be late.
    max_settle: float = 5.0
    max_slack: float = 300.0
    max_skew: float = 5.0
    #: The longest wait for a TTL to run out, on a store whose time is real.
    max_wait: float = 90.0

    def required(self, profile: str, contract: int = 1) -> list[str]:
        """The clauses that must have been exercised, unless they do not apply."""
        return [clause for clause in clauses_of(contract) if clause in profiles.PROFILES_2[profile] - self.without]

    def owed(self, profile: str, declared: Declaration) -> list[str]:
        """The same for this store. The earlier plans held no search by subject to anything."""
        excused = self.version < _FIRST_WITH_CROWDS and "queries" in declared.retains
        required = self.required(profile, declared.contract)
        return [clause for clause in required if not (excused and clause == "store.search-finds")]

    def calls_of(self, search: int) -> int:
        return self.further_calls if search else self.calls

    def seed(self, challenge: str, search: int, part: int = 0) -> int:
        """A search's first part has the search's own seed."""
        name = f"{search}.{part}" if part else search
        digest = hashlib.sha256(f"memconform/{self.version}/{name}/{challenge}".encode()).digest()
        return int.from_bytes(digest[:6])

    def obstacles(self, profile: str, declared: Declaration, offers: Capabilities) -> Iterator[str]:
        """Why no run could earn this store the profile."""
        if profile == "erasure" and self.version < _FIRST_WITH_ERASURE:
            yield f"plan {self.version} has no such profile"
        if needs := profiles.unmet_needs(declared, profile, offers.files and self.without.isdisjoint(_STORAGE)):
            yield f"its declaration lacks {', '.join(needs)}"
        if declared.settle > self.max_settle:
            yield f"its `settle` is {declared.settle:g} s, and the plan allows {self.max_settle:g}"
        for name in declared.views:
            if (settle := declared.settle_of(name)) != "maintain" and settle > self.max_settle >= declared.settle:
                yield f"the `settle` of its view {name} is {settle:g} s, and the plan allows {self.max_settle:g}"
        slack = declared.ttl.slack if declared.ttl else 0
        if slack == "maintain":
            if "maintain" not in declared.operations:
                yield "its `ttl.slack` lasts until a `maintain` that it does not have"
        elif slack > self.max_slack:
            yield f"its `ttl.slack` is {slack:g} s, and the plan allows {self.max_slack:g}"
        if declared.scope_depth and not offers.several_tenants:
            yield "isolation cannot be tested with one tenant"
        if profile == "absence" and declared.receipts and "receipt.verifies" in profiles.inapplicable(declared, offers):
            yield "only a Python adapter can verify its receipts"


PLANS = {
    1: CertificationPlan(version=1, without=_SINCE_4 | {"race.linearizable", "crash.durable"}, essentials_only=True),
    2: CertificationPlan(version=2, without=_SINCE_4, essentials_only=True),
    3: CertificationPlan(version=3, without=_SINCE_4, essentials_only=True),
    4: CertificationPlan(version=4),
}
#: The one that `certify` runs unless it is told otherwise.
CURRENT_PLAN = PLANS[max(PLANS)]
