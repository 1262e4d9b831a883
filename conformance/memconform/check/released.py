"""Functions of release 0.1 whose successors take other arguments, on top of those."""

from collections.abc import Iterable, Mapping

from memconform_adapters.redaction import Redactor

from ..data.findings import Finding, Trace
from ..data.settings import Settings
from ..execute.budget import Budget
from ..execute.client import StoreClient
from ..execute.trial import Counterexample, Trial
from ..reduce import investigation, replaying
from ..reduce.step_player import StepPlayer


class Investigation(investigation.Investigation[Counterexample]):
    def __init__(self, line: StoreClient, witness: Counterexample, known: Mapping[str, Finding]) -> None:
        super().__init__(StepPlayer(line), witness, known.values(), Budget(Settings()))


def replay(line: StoreClient, trace: Trace, any_fault: bool = False) -> tuple[Finding | None, Trial]:
    player = StepPlayer(line)
    finding = replaying.replay(player, trace, any_fault).finding
    assert player.last_trial
    return finding, player.last_trial


def masked(text: str, secrets: Iterable[str]) -> str:
    return Redactor(secrets).masked(text)
