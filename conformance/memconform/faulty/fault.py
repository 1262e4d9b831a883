"""What makes a subclass of the correct store a named fault, and how faults combine."""

import copy
import inspect
import itertools
import time
import types
from collections.abc import Sequence
from typing import ClassVar, Self

from msgspec.structs import replace

from memconform_adapters.errors import SetupError

from ..in_memory.store import MemoryStore

IO_SECONDS = 0.001


class Fault(MemoryStore):
    """Subclass it as `class Name(Fault, name="kebab-name", breaks="clause.id")`, with a one-sentence docstring."""

    name: ClassVar[str]
    sentence: ClassVar[str]
    #: The clause that a finding should name, then any other that the contract leaves open.
    clauses: ClassVar[tuple[str, ...]]
    #: Whether it was written after the suite was tuned, so that a benchmark reports it apart.
    held_out: ClassVar[bool]

    def __init_subclass__(cls, name: str, breaks: str | Sequence[str], held_out: bool = False) -> None:
        cls.name, cls.held_out = name, held_out
        cls.clauses = (breaks,) if isinstance(breaks, str) else tuple(breaks)
        cls.sentence = " ".join((cls.__doc__ or "").split())
        cls.declaration = replace(cls.declaration, name=f"faulty/{name}")

    def wait_for_io(self) -> None:
        """The moment at which another call, or a kill, can get in."""
        time.sleep(IO_SECONDS)


class TwoHandles:
    """For a store with a second client on the same storage. `handle` says which client this is."""

    handle = "first"

    def second_handle(self) -> Self:
        other = copy.copy(self)
        other.handle = "second"
        return other


def combine(faults: Sequence[type[Fault]]) -> type[Fault]:
    """One store with all of these faults. They must share a declaration, and none may override another's mistake."""
    for one, other in itertools.combinations(faults, 2):
        problem = f"{one.name} and {other.name} do not combine"
        if hasattr(one, "files") or hasattr(other, "files"):
            raise SetupError(f"{problem}: a store on disk runs alone")
        if replace(one.declaration, name="") != replace(other.declaration, name=""):
            raise SetupError(f"{problem}: their declarations differ")
        if shared := _overrides(one) & _overrides(other):
            raise SetupError(f"{problem}: both change `{min(shared)}`")
    keywords = {
        "name": "+".join(fault.name for fault in faults),
        "breaks": tuple(dict.fromkeys(clause for fault in faults for clause in fault.clauses)),
        "held_out": any(fault.held_out for fault in faults),
    }
    sentences = " ".join(fault.sentence for fault in faults)
    return types.new_class("Combined", tuple(faults), keywords, lambda body: body.update(__doc__=sentences))


def _overrides(fault: type[Fault]) -> set[str]:
    methods = inspect.getmembers(fault, inspect.isfunction)
    return {name for name, method in methods if method is not getattr(Fault, name, None)}
