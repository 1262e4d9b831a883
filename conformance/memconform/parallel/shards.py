"""How a run is split, and the file that each finished shard leaves."""

import math
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from random import Random
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from memconform_adapters import SetupError

from ..data.arguments import without_options
from ..data.baseline import Baseline, checked, typed_findings
from ..data.files import converted, read_json, write_json
from ..data.outcome import Outcome, merged
from ..data.settings import Settings

SHARD_FORMAT = 2
_SINCE_FORMAT_2 = ("storage.forgets", "backend.survives")
MAX_SHARDS = 1_000
# A shard needs about this many calls to reach the large volumes. More would only be more to lose.
_SHARD_CALLS = 10_000
# While the first shard runs alone the other workers wait, so it gets a quarter of one worker's share.
_ALONE_PART = 4
_MIN_ALONE_CALLS = 400


class Split(Struct, frozen=True, kw_only=True):
    """What the shards of one run have in common. It holds no secret."""

    suite: str = field(default_factory=lambda: version("memconform"))
    #: The target and its options, as `replay` takes them.
    arguments: Annotated[tuple[str, ...], Meta(min_length=1)]
    #: With the budget of the whole run.
    settings: Settings
    baseline: Baseline
    shards: Annotated[int, Meta(ge=1, le=MAX_SHARDS + 1)]
    workers: Annotated[int, Meta(ge=1)] = 1
    #: If any, shard 1 runs alone, and only it uses these features.
    exclusive: frozenset[str] = frozenset()

    def settings_of(self, number: int) -> Settings:
        whole, alone = self.settings, bool(self.exclusive)
        calls, seconds, others = whole.max_calls, whole.max_seconds, self.shards - alone
        if calls is not None:
            least = min(_MIN_ALONE_CALLS, calls // _ALONE_PART)
            first = max(least, calls // (self.workers * _ALONE_PART)) if alone else 0
            # The shares differ by one call at most, and add up to the whole.
            calls = first if alone and number == 1 else (calls - first + self.shards - number) // others
        if seconds is not None:
            lead = seconds / (_ALONE_PART + 1) if alone else 0
            seconds = lead if alone and number == 1 else (seconds - lead) / math.ceil(others / self.workers)
        return replace(
            whole,
            seed=Random(f"{whole.seed}/{number}").getrandbits(32),
            max_calls=calls,
            max_seconds=seconds,
            without=whole.without | self.exclusive if number > 1 else whole.without,
        )


def shard_count(settings: Settings, workers: int) -> int:
    rounds = math.ceil((settings.max_calls or 1) / (_SHARD_CALLS * workers))
    return workers * min(rounds, MAX_SHARDS // workers)


class Shard(Struct, frozen=True, kw_only=True):
    format: int = SHARD_FORMAT
    number: Annotated[int, Meta(ge=1)]
    split: Split
    outcome: Outcome


def shard_files(out: Path) -> list[Path]:
    return sorted((out / "shards").glob("shard-*.json"))


def write_shard(shard: Shard, out: Path) -> None:
    arguments = without_options(shard.split.arguments, shard.outcome.secret_options)
    shard = replace(shard, split=replace(shard.split, arguments=arguments))
    write_json(out / "shards" / f"shard-{shard.number}-of-{shard.split.shards}.json", shard)


def read_shard(path: Path) -> Shard:
    shard = converted(read_json(path, "shard", SHARD_FORMAT), Shard, "shard", path)
    if shard.number > shard.split.shards:
        raise SetupError(f"the shard {path} is damaged: it is number {shard.number} of {shard.split.shards}")
    split = replace(shard.split, baseline=checked(shard.split.baseline, "shard", path))
    outcome = typed_outcome(shard.outcome, path)
    if shard.format == 1:
        untested = dict.fromkeys(_SINCE_FORMAT_2, "the release that ran this shard did not test it")
        outcome = replace(outcome, inapplicable=untested | outcome.inapplicable)
    return replace(shard, split=split, outcome=outcome)


def typed_outcome(outcome: Outcome, path: Path) -> Outcome:
    findings, unconfirmed = (typed_findings(each, "shard", path) for each in (outcome.findings, outcome.unconfirmed))
    return replace(outcome, findings=findings, unconfirmed=unconfirmed)


def difference(one: Split, other: Split) -> str:
    """Why shards of these two cannot make one run. Empty if they can. Seeds may differ: they are no evidence."""
    pairs = {
        "memconform version": (one.suite, other.suite),
        "target": (_without_address(one.arguments), _without_address(other.arguments)),
        "baseline": (one.baseline, other.baseline),
        "number of shards": (one.shards, other.shards),
        "budget or other settings": (_compared(one.settings), _compared(other.settings)),
    }
    return next((name for name, (first, second) in pairs.items() if first != second), "")


def _without_address(arguments: Sequence[str]) -> str:
    """Each CI job starts its own copy of a server, at its own address. The declaration tells those apart."""
    return "URL" if "://" in arguments[0] else arguments[0]


def _compared(settings: Settings) -> Settings:
    return replace(settings, seed=0, rate=None, fail_fast=False)


def combined(split: Split, outcomes: dict[int, Outcome], advice: str) -> Outcome:
    """A run with a shard missing can fail, but cannot pass."""
    parts = [outcomes[number] for number in sorted(outcomes)]
    whole = merged(parts) if parts else Outcome()
    if split.exclusive and 1 in outcomes:
        note = (
            f"The workers share this store, so {', '.join(sorted(split.exclusive))} ran only in shard 1, alone, "
            f"which had {outcomes[1].search_calls:,} calls."
        )
        whole = replace(whole, notes=(*whole.notes, note))
    missing = [str(number) for number in range(1, split.shards + 1) if number not in outcomes]
    if missing and not whole.stopped:
        shown = ", ".join(missing[:10]) + ", ..." * (len(missing) > 10)
        return replace(whole, stopped=f"no result from shard {shown} of {split.shards}. {advice}")
    return whole


def are_of_one_store(outcomes: Iterable[Outcome]) -> bool:
    """The key is left out: each copy of a store may make its own."""
    declared = (outcome.declaration for outcome in outcomes if outcome.declaration)
    return len({replace(each, receipts=each.receipts and each.receipts.proof) for each in declared}) < 2
