"""Names for the parts of a store that can each be wrong alone: the routes of its changes, and its surfaces."""

from collections.abc import Iterable, Iterator

from .declaration import Declaration
from .names import is_plain
from .operations import ForgetWhere, OnAddress, OnScope, Operation, View, Write

#: A kind of forget of its own, since it does not delete everything of a user.
FILTERED = "forget_scope with where"
#: In the place of a route, for a value whose TTL has run.
EXPIRY = "expiry"
#: What a deletion can have that a careless forget gets wrong. The others are `odd_name`.
FIRST, LAST, BELOW = "as the first of several", "as the last of several", "in a scope below"
#: Calls that change many records in several stages, so that a kill can leave each half done in a way of its own.
LONG_CALLS = ("maintain", "write_many", "forget_many")
#: What can bring a deleted value back. The others are `after` a hook.
WRITTEN_AGAIN, RACED = "after a new write in its scope", "in a race"


def odd_name(position: str = "name") -> str:
    return f"under an odd {position}"


def after(hook: str) -> str:
    return f"after a {hook}"


def kill_in(route: str) -> str:
    """As a hook."""
    return f"kill in `{route}`"


def routes_of(operation: Operation) -> tuple[str, ...]:
    """Its kind comes first. A call counts for each of these."""
    name = operation.name
    if getattr(operation, "where", None) and operation.role == "forget":
        return (f"{name} with where",)
    routes = (name, f"{name} by {operation.way}") if operation.way else (name,)
    if isinstance(operation, ForgetWhere):
        return (*routes, by_predicate("lineage" if operation.lineage else "source" if operation.source else "taint"))
    return routes


def route_of(operation: Operation) -> str:
    """As `declared_routes` and `declared_surfaces` name it."""
    if isinstance(operation, View):
        return f"view {operation.view}"
    return f"{operation.name} by {operation.way}" if operation.way else operation.name


def by_predicate(predicate: str) -> str:
    return f"forget_where on {predicate}"


def surfaces_of(operation: Operation) -> tuple[str, ...]:
    """What a look is at, and then the way by which it came."""
    surface = f"view {operation.view}" if isinstance(operation, View) else operation.name
    return (surface, f"{operation.name} by {operation.way}") if operation.way else (surface,)


def declared_routes(declared: Declaration, operations: Iterable[str]) -> list[str]:
    """Each way of the store's operations among these, or the operation itself if it has none."""
    names = (name for name in operations if name in declared.operations)
    return [f"{name} by {way}" if way else name for name in names for way in declared.ways.get(name, (None,))]


def declared_surfaces(declared: Declaration, operations: Iterable[str]) -> list[str]:
    surfaces = []
    for name in (name for name in operations if name in declared.operations):
        surfaces += [f"view {view}" for view in declared.views] if name == "view" else [name]
        surfaces += [f"{name} by {way}" for way in declared.ways.get(name, ())]
    return surfaces


def odd_positions(operation: Operation) -> Iterator[str]:
    """Where the call has a name that is not plain."""
    names = {
        "tenant": filter(None, [operation.tenant]),
        "scope": operation.scope[1:] if isinstance(operation, OnScope) else (),
        "key": (part.key for part in operation.parts() if isinstance(part, OnAddress)),
        "source": filter(None, [getattr(operation, "source", None)]),
        "taint": operation.taints
        if isinstance(operation, Write)
        else filter(None, [getattr(operation, "taint", None)]),
    }
    return (position for position, each in names.items() if not all(map(is_plain, each)))
