"""The registry's forgets and erasures form a hash chain. This is what one process has read of it, and checked."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from memconform_model.operations import AnyForget

from .decision import digest
from .registry import Forgets, KnownForget, Names


class Event(Struct, frozen=True, omit_defaults=True):
    stage: Literal["begun", "finished", "refused", "applied", "erased", "migrated"]
    operation: AnyForget | None
    at: str
    begun: int = 0
    #: Of an erasure: the keyed digest of each address, with its number of aliases, and the events that it emptied.
    addresses: dict[str, int] = {}
    emptied: tuple[int, ...] = ()


event_of = msgspec.json.Decoder(Event).decode
#: A position, an event's text and its link.
Entry = tuple[int, str, str]


class BrokenChain(Exception):
    def __init__(self, position: int) -> None:
        super().__init__(f"entry {position} of its forgets was changed or removed")


class Chain:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.position, self.link = 0, ""
        self.forgets = Forgets(names)
        #: The position of the latest forget that a guard noted. Rows do not show those.
        self.unapplied = 0
        self.erased: dict[str, int] = {}

    def extend(self, entries: Sequence[Entry]) -> None:
        """With all that follow its end, or with none if they do not check."""
        for position, link, event in self._checked(entries):
            self._take_in(position, link, event)
        self.position, _, self.link = entries[-1]

    def _checked(self, entries: Sequence[Entry]) -> list[tuple[int, str, Event]]:
        """An event that an erasure emptied keeps its link, and that erasure vouches for its place."""
        events, empty, previous = [], set(), self.link
        for expected, (position, text, link) in enumerate(entries, self.position + 1):
            if position != expected or text != "" and link != digest(f"{previous}{text}"):
                raise BrokenChain(expected)
            if text == "":
                empty.add(position)
            else:
                events.append((position, link, event := event_of(text)))
                empty.difference_update(event.emptied)
            previous = link
        if empty:
            raise BrokenChain(min(empty))
        return events

    def _take_in(self, position: int, link: str, event: Event) -> None:
        if event.operation is None:
            for keyed, aliases in event.addresses.items():
                self.erased[keyed] = max(aliases, self.erased.get(keyed, 0))
            if event.emptied and event.emptied[0] <= self.position:
                self.forgets.drop_all(set(event.emptied))
        elif event.stage == "finished":
            self.forgets.finish(event.operation, event.begun)
        elif event.stage == "refused":
            self.forgets.drop(event.operation, event.begun)
        else:
            mark, applied = self._names.mark_named_by(event.operation), event.stage == "applied"
            self.forgets.add(KnownForget(position, event.operation, mark, link, event.at, applied, applied))
            self.unapplied = self.unapplied if applied else position
