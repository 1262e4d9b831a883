"""Everything that a worker needs to run a shard."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters.targets import Target

from ..check.checking import check_target, opened, run_on
from ..data.baseline import checked, checked_trace
from ..data.events import Listener
from ..data.findings import Trace
from ..data.outcome import Outcome
from ..data.settings import Settings
from ..data.steps import features
from .checkpoints import Keep, search_part
from .parts import Part
from .shards import Split


class Job(Struct, frozen=True):
    """It holds the target's secrets, so it travels only over the gateway: never in a file or on a command line."""

    target: Target
    split: Split
    #: Traces from earlier runs, for shard 1 to replay.
    saved: tuple[Trace, ...] = ()
    #: The shards that the workers are to run, and how many run at once.
    numbers: tuple[int, ...] = ()
    workers: int = 1
    verbose: bool = False
    #: If any, the shards are these parts of one search, and hand in checkpoints.
    parts: tuple[Part, ...] = ()

    def run_part(self, number: int, listener: Listener, keep: Keep) -> Outcome:
        part = replace(self.parts[number - 1], settings=self._paced(self.parts[number - 1].settings))
        return run_on(opened(self.target), lambda store: search_part(store, part, listener, keep))

    def _paced(self, settings: Settings) -> Settings:
        return replace(settings, rate=settings.rate and settings.rate / self.workers)

    def run(self, number: int, listener: Listener) -> Outcome:
        settings = self._paced(self.split.settings_of(number))
        traces = self.split.baseline.traces("check")
        # An entry without steps is not replayed, but its id is still known.
        allowed = [
            each if settings.without.isdisjoint(features(each.steps)) else replace(each, steps=()) for each in traces
        ]
        return check_target(self.target, settings, listener, allowed, self.saved if number == 1 else ())


def decode_job(content: bytes) -> Job:
    job, path = msgspec.json.decode(content, type=Job), Path()
    split = replace(job.split, baseline=checked(job.split.baseline, "baseline", path))
    return replace(job, split=split, saved=tuple(checked_trace(trace, "trace", path) for trace in job.saved))
