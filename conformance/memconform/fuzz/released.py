"""A function of release 0.1, on top of its successors."""

from memconform_adapters import Unreachable
from memconform_adapters.targets import Target

from ..check.loop import Loop
from ..data.events import Listener
from ..data.findings import Finding, Trace
from ..data.outcome import NoVerdict
from ..data.settings import Settings
from .campaign import Campaign
from .opening import open_api
from .permissions import Permissions

Unplayable = Unreachable


def replay_on(
    target: Target, permissions: Permissions, settings: Settings, listener: Listener, trace: Trace
) -> Finding | None:
    with open_api(target, permissions, settings, listener) as api:
        try:
            finding, gap = Loop(Campaign(api, settings)).replay(trace)
        except NoVerdict as error:
            raise Unplayable(f"{error}. {error.advice}") from None
    if gap and not finding:
        raise Unplayable(gap)
    return finding
