"""How deep a search has gone."""

from collections.abc import Mapping, Sized

from memconform_model.answers import Done
from memconform_model.history import History
from memconform_model.texts import MAX_LENGTH, SHAPES

from ..data.outcome import Depth
from ..generator.looks import looks_of
from ..generator.orders import kinds_of
from ..generator.scheduler import Scheduler
from ..generator.script import Script

FAMILIES = {
    "orders": "orders of changes",
    "looks": "pairs of a change and a look",
    "names": "look-alike names",
    "loads": "kinds of bulk",
    "shapes": "shapes of text",
}


class DepthTally:
    def __init__(self, script: Script, scheduler: Scheduler) -> None:
        """`script` avoids only what the whole run must."""
        self._sent, self._loads, orders = script.coverage.sent, scheduler.loads.weights, scheduler.orders
        self._sizes = {
            "orders": sum(len(each.weights) for each in (*orders.enumerated.values(), orders.own)),
            "looks": len(looks_of(script)) * (len(kinds_of(script)) + len(orders.own_rules)),
            "names": len(scheduler.groups.weights),
            "loads": len(self._loads),
            "shapes": len(SHAPES),
        }
        self._volume = self._value = 0

    def note(self, history: History) -> None:
        """Counts only what the store took."""
        taken = (each.operation for each in history.exchanges if isinstance(each.answer, Done))
        lengths = [len(getattr(part, "value", "")) for each in taken if each.role == "write" for part in each.parts()]
        self._volume, self._value = max(self._volume, len(lengths)), max([self._value, *lengths])

    def depth(self, sent: Mapping[str, Sized] | None = None, earlier: Depth | None = None) -> Depth:
        """For a part of a search: the cases that all its parts have sent, and how deep the earlier ones went."""
        sizes, sent = self._sizes, sent or self._sent
        if earlier:
            self._volume = max(self._volume, earlier.largest_volume)
            self._value = max(self._value, earlier.longest_value)
        covered = {family: min(size, len(sent[family])) for family, size in sizes.items()}
        largest = max((load.size for load in self._loads), default=0)
        untried = [f"volumes up to {largest:,} records"] * (self._volume < largest)
        untried += [f"values up to {MAX_LENGTH:,} characters"] * (self._value < MAX_LENGTH)
        untried += (f"more {name}" for family, name in FAMILIES.items() if covered[family] < sizes[family])
        return Depth(sum(covered.values()), sum(sizes.values()), self._volume, self._value, tuple(untried))
