"""A sharded run from start to end: splits it or takes up an earlier split, then runs what is missing."""

import os
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.targets import Target

from ..data.arguments import without_options
from ..data.baseline import saved_traces
from ..data.events import Listener
from ..data.outcome import STOPS, Outcome, stopped_by
from .job import Job
from .shards import (
    MAX_SHARDS,
    Shard,
    Split,
    are_of_one_store,
    difference,
    read_shard,
    shard_count,
    shard_files,
    write_shard,
)
from .sharing import Sharing, sharing_of
from .tally import Tally

MAX_WORKERS = 256
#: The gateway of a worker on this machine.
LOCAL = "popen"


def gateways_for(workers: str | None, remote: Sequence[str]) -> list[str]:
    """One xdist specification for each worker."""
    if workers and not re.fullmatch(r"auto|[0-9]{1,6}", workers):
        raise SetupError(f"-n takes a number or `auto`, not {workers!r}")
    counted = [(os.cpu_count() or 1 if workers == "auto" else int(workers or 0), LOCAL)]
    for text in remote:
        # execnet's socket gateway would carry the target's secrets in the clear.
        if not (match := re.fullmatch(r"(?:([1-9][0-9]{0,5})\*)?(ssh=.+)", text)):
            raise SetupError("--tx takes [COUNT*]ssh=HOST[//python=PATH][//chdir=FOLDER]")
        counted.append((int(match[1] or 1), match[2]))
    if sum(count for count, _ in counted) > MAX_WORKERS:
        raise SetupError(f"a run can have at most {MAX_WORKERS} workers")
    return [spec for count, spec in counted for _ in range(count)] or [LOCAL]


def run_one_shard(target: Target, whole: Split, part: str, out: Path, listener: Listener) -> Outcome:
    """For a CI job that has a copy of the store to itself. `part` is "K/N"."""
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", part)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise SetupError(f"--shard takes K/N, such as 2/4, with K from 1 to N and N up to {MAX_SHARDS:,}")
    number, split = int(match[1]), replace(whole, shards=int(match[2]), workers=int(match[2]))
    outcome = Job(target, split, tuple(saved_traces(out))).run(number, listener)
    if not outcome.stopped:
        write_shard(Shard(number=number, split=split, outcome=outcome), out)
    return outcome


def run_shards(
    target: Target,
    whole: Split,
    gateways: Sequence[str],
    out: Path,
    listener: Listener,
    shards: int | None = None,
    resume: bool = False,
) -> tuple[Split, Outcome]:
    started = time.monotonic()
    earlier = _resumable(whole, shards, out) if resume else []
    try:
        sharing = sharing_of(target, whole.settings) if len(gateways) > 1 else Sharing()
    except STOPS as error:
        return whole, stopped_by(error)
    notes = [f"Resumed: {len(earlier)} of {earlier[0].split.shards} shards were already done."] if earlier else []
    if earlier and sharing.exclusive and not earlier[0].split.exclusive:
        sharing = Sharing(objection="the run was split for one worker")
    if sharing.objection:
        notes.append(sharing.fallback(len(gateways)))
        gateways, sharing = gateways[:1], Sharing()
    if earlier:
        settings = replace(whole.settings, seed=earlier[0].split.settings.seed)
        split = replace(earlier[0].split, arguments=whole.arguments, settings=settings)
    else:
        count = (shards or shard_count(whole.settings, len(gateways))) + bool(sharing.exclusive)
        split = replace(whole, shards=count, workers=len(gateways), exclusive=sharing.exclusive)
        for path in shard_files(out):
            path.unlink()
    tally = Tally(split, out, listener, {shard.number: shard.outcome for shard in earlier})
    job = Job(target, split, tuple(saved_traces(out)), verbose=listener.wants_traffic)
    _run_missing(job, gateways, tally)
    outcome = tally.outcome()
    if earlier and not are_of_one_store(tally.outcomes.values()):
        outcome = replace(outcome, stopped="the store's declaration has changed. Leave out --resume", setup_error=True)
    return split, replace(outcome, seconds=round(time.monotonic() - started, 2), notes=(*outcome.notes, *notes))


def _resumable(whole: Split, shards: int | None, out: Path) -> list[Shard]:
    earlier = {path: read_shard(path) for path in shard_files(out)}
    count = next((shard.split.shards for shard in earlier.values()), 0)
    for path, shard in earlier.items():
        same_target = shard.split.arguments[1:] == without_options(whole.arguments, shard.outcome.secret_options)[1:]
        wanted = replace(whole, shards=shards + bool(shard.split.exclusive) if shards else count)
        if cause := difference(shard.split, wanted) or ("" if same_target else "target, or other options"):
            raise SetupError(f"cannot resume: {path} is from a run with another {cause}")
    return list(earlier.values())


def _run_missing(job: Job, gateways: Sequence[str], tally: Tally) -> None:
    missing = [number for number in range(1, job.split.shards + 1) if number not in tally.outcomes]
    here = missing if list(gateways) == [LOCAL] else [1] if job.split.exclusive and 1 in missing else []
    spread = tuple(number for number in missing if number not in here)

    def run_here() -> None:
        for number in here:
            if not tally.should_stop:
                tally.add(number, job.run(number, Listener(partial(tally.tell, number), job.verbose)))

    if not spread:
        return run_here()
    # pytest is slow to import, and only this needs it.
    from .controller import run_on_workers

    gateways = gateways[: len(spread)]
    return run_on_workers(replace(job, numbers=spread, workers=len(gateways)), gateways, tally, run_here)
