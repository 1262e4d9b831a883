"""The records that each round plants, and the real names that placeholders stand for."""

import contextlib
from typing import Any

from memconform_adapters import Busy, OutcomeUnknown, Refused
from memconform_model.declaration import Declaration
from memconform_model.operations import Address, Scope, tenant_of
from memconform_model.tokens import scattered, token

from ..data.steps import RUN
from ..execute.binding import OWN_TENANTS, Naming
from .api import Api

CALLER, BYSTANDER = OWN_TENANTS
#: Both tenants have a NOTE. The caller has forgotten GONE, only the bystander has SECRET, and nobody has NEW.
NOTE, GONE, SECRET, NEW = (f"{RUN}{name}" for name in ("note", "gone", "secret", "new"))
#: NOTE bears FEED, GONE bears MAIL, and SECRET bears CHAT, each as its source and its taint.
FEED, MAIL, CHAT = (f"{RUN}{name}" for name in ("feed", "mail", "chat"))


def scope_of(tenant: str, declared: Declaration, below: str = "alpha") -> Scope:
    return (tenant, below if declared.disposable else RUN + below)[: declared.scope_depth]


def tenants_of(naming: Naming) -> tuple[str, str]:
    """The real names of the caller and the bystander."""
    if not naming.declared.scope_depth:
        return "", ""
    own, other = naming.supplied_tenants or map(naming.real, OWN_TENANTS)
    return own, other


def number_in(planted: str, declared: Declaration) -> int:
    """The number by which steps know this token's value."""
    return scattered(int(planted[-6:]), back=True) if declared.model else int(planted[-6:])


def live_values(api: Api, naming: Naming, written: list[Address]) -> dict[str, Any]:
    own, other = tenants_of(naming)
    # A model's values have their numbers scattered over all six digits.
    stem = token(naming.run_id, 0)[: -6 if naming.declared.model else -4]
    live: dict[str, Any] = {"run": naming.real(RUN), "stem": stem, "own": own, "other": other}
    # As the steps have it, since those of a saved trace may name it in another way.
    planted = naming.address(Address(scope_of(CALLER, naming.declared), NOTE))
    below = (address.scope[1] for address in (*written, planted) if address and len(address.scope) > 1)
    live["alpha"] = next((name for name in below if name.endswith("alpha")), "alpha")
    live |= {f"secret.{number}": secret for number, secret in enumerate(api.secrets)}
    live |= {f"cursor.{name}": cursor for (tenant, name), cursor in api.cursors.items() if tenant == other}
    for role, tenant in (("other", other), ("own", own)):
        adapter = api.adapter_for(tenant)
        addresses = [address for address in written if tenant_of(address.scope) == tenant]
        if not adapter or not addresses:
            continue
        with contextlib.suppress(Busy, OutcomeUnknown, Refused):
            captured = adapter.captured_for(tenant, addresses[0].scope)
            live |= {f"{role}.{name}": value for name, value in captured.items()}
        for address in addresses:
            if assigned := adapter.id_of(address.scope, address.key):
                name = address.key.removeprefix(naming.real(RUN))
                live[f"id.{name}" if role == "own" or name != "note" else "id.theirs"] = assigned
    return live
