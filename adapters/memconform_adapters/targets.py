"""Finds and opens the store that a user names."""

import difflib
import importlib
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from importlib.metadata import entry_points, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from memconform_model.declaration import Declaration

from .drivers.child import ChildStore
from .drivers.event_loop import EventLoop
from .drivers.python import PythonStore
from .drivers.slips import attribute, check_unicode, withhold_text_of
from .drivers.watchdog import Hung, Watchdog
from .errors import SetupError, Unreachable, described
from .factories import keyword_of, parameters_of
from .redaction import Redactor, masking_errors
from .store import Store
from .store import Target as Target
from .unreliable import Backends
from .withholding import withholding

if TYPE_CHECKING:
    from .stand_in import StandIn

ENTRY_POINT_GROUP = "memconform.adapters"
#: The function that resolves `faulty/NAME`. Like an entry point, it is loaded only when such a target is named.
FAULTY_STORES = "memconform.faulty:factory_for"
SHIPPED_FILES = Path(__file__).parent / "vendors"
START_TIMEOUT = 120.0
WITH_LEDGER = "ledger+"


class _LazyStandIn:
    """The stand-in for one opening of a target. It starts when its URL is first asked for."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.started: StandIn | None = None

    def url(self) -> str:
        from .stand_in import StandIn  # Its web server is slow to import.

        self.started = self.started or StandIn(self.port)
        return self.started.url


def open_target(target: Target, backends: Backends | None = None) -> Store:
    """`backends` are those of a store that is built on this one."""
    return _opened(target, partial(_open_named, target), backends)


def open_factory(factory: Callable[..., Any], target: Target) -> Store:
    return _opened(target, partial(_open_adapter, factory, target))


def open_toml(tables: dict[str, Any], path: Path, target: Target) -> Store:
    """As if the file at `path` held these tables."""
    from .drivers.toml.store import open_tables

    return _opened(target, lambda llm, backends: open_tables(tables, path, target, llm.url, backends))


def _opened(
    target: Target, open_store: Callable[[_LazyStandIn, Backends], Store], shared: Backends | None = None
) -> Store:
    """Every target is opened through here, so that neither an error nor the store shows its secrets."""
    check_target(target)
    secrets, llm = target.secrets, _LazyStandIn(target.model_port)
    backends = shared or Backends()
    try:
        with masking_errors(lambda text: Redactor([*secrets, *backends.secrets]).masked(text)):
            if target.model_port:
                llm.url()
            store = open_store(llm, backends)
    except BaseException:
        backends.close()
        if llm.started:
            llm.started.close()
        raise
    store.add_secrets(secrets)
    backends.opened(store.declaration.disposable, store.add_secrets)
    store.given_databases = target.databases
    store.mask_declaration()
    store.stand_in = llm.started
    if llm.started:
        llm.started.own_reply = attribute(getattr(store, "adapter", None), "model_reply")
    return store


def stand_in_of(store: Store, port: int = 0) -> Any:
    """The `StandIn` that the store's adapter made or was told of. If it needs one and has none, one is started."""
    adapter = getattr(store, "adapter", None)
    stand_in = store.stand_in
    if store.declaration.model:
        from .stand_in import StandIn

        if isinstance(own := attribute(adapter, "stand_in"), StandIn):
            stand_in = own
        elif not stand_in:
            stand_in = store.stand_in = StandIn(port)
    if stand_in:
        stand_in.own_reply = attribute(adapter, "model_reply") or stand_in.own_reply
    return stand_in


def check_target(target: Target) -> None:
    check_unicode(target.name, "the target's name")
    check_unicode("".join(target.databases), "a database's URL")
    for kind, given in (("option", target.options), ("header", target.headers)):
        for name, value in given.items():
            check_unicode(f"{name}{value}", f"the {kind} {name!a}")


def _open_named(target: Target, llm: _LazyStandIn, backends: Backends) -> Store:
    if target.is_url:
        from .drivers.http import HttpStore

        return HttpStore(target.name, target.headers, target.timeout)
    if file := toml_file(target.name):
        from .drivers.toml import open_file

        return open_file(file, target, llm.url, backends)
    return _open_adapter(find_factory(target.name, target.disposable_only), target, llm, backends)


def toml_file(name: str) -> Path | None:
    if name.startswith(WITH_LEDGER):
        return None
    if name.lower().endswith(".toml"):
        return Path(name)
    return shipped_files().get(name)


def shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED_FILES.glob("*.toml"))}


def _open_adapter(factory: Callable[..., Any], target: Target, llm: _LazyStandIn, backends: Backends) -> Store:
    options = target.options
    if "model_url" not in options and _wants_an_llm(factory):
        options = options | {"model_url": llm.url()}
    given = {"unreliable": backends} if keyword_of(factory, "unreliable") else {}
    if given.keys() & options:
        raise SetupError("`unreliable` is no option: the suite gives that keyword a function. Leave the option out")
    loop, watchdog = EventLoop(), Watchdog(START_TIMEOUT)
    try:
        with watchdog:
            adapter = loop.resolve(factory(**options, **given), START_TIMEOUT)
    except KeyboardInterrupt:
        raise
    except (SetupError, Unreachable) as error:
        # With no other error at hand to quote, it is the adapter's advice on its options.
        if error.__context__:
            with _quoting(factory, target, error):
                withhold_text_of(error)
        raise
    except Hung:
        raise Unreachable(f"{target.name} did not start in {START_TIMEOUT:g} s") from None
    except ModuleNotFoundError as error:
        raise _missing_module(target.name, error) from None
    except BaseException as error:
        with _quoting(factory, target, error):
            raise SetupError(f"{target.name} could not be opened: {described(error)}") from error
    finally:
        watchdog.close()
    if isinstance(adapter, Store):
        adapter.backends = backends if given else adapter.backends
        return adapter
    store = PythonStore(adapter, target.timeout, loop)
    store.backends = backends if given else None
    # A user's own instance is never killed, and a throwaway one would say nothing about it.
    if attribute(adapter, "survives_kill") and store.declaration.disposable:
        kind = type(adapter)
        takes_folder = isinstance(factory, type) or "folder" in parameters_of(factory)
        if takes_folder or not options and "<locals>" not in kind.__qualname__:
            name = target.name if takes_folder else f"{kind.__module__}:{kind.__qualname__}"
            store.offer_child(lambda: ChildStore(name, options, target.timeout))
    return store


def _quoting(factory: Callable[..., Any], target: Target, error: BaseException) -> AbstractContextManager[None]:
    """Before there is a store, only a class can say that it is not disposable. Wrong options never reach its code."""
    declared = getattr(factory, "declaration", None)
    fields = msgspec.structs.asdict(declared) if isinstance(declared, Declaration) else declared
    entered = error.__traceback__ is not None and error.__traceback__.tb_next is not None
    somebodys = isinstance(fields, Mapping) and not fields.get("disposable")
    return withholding(Redactor(target.secrets).masked if entered and somebodys else None)


def _wants_an_llm(factory: Callable[..., Any]) -> bool:
    """One with a URL for a default has an LLM of its own in mind."""
    url = keyword_of(factory, "model_url")
    return url is not None and url.default in (url.empty, None, "")


def find_factory(name: str, disposable_only: bool = False) -> Callable[..., Any]:
    if name.startswith(WITH_LEDGER):
        from .guard.ledger.target import with_ledger

        inner = name.removeprefix(WITH_LEDGER)
        if Target(inner).is_url or toml_file(inner):

            def open_inner(unreliable: Backends | None = None, **options: str) -> Store:
                return open_target(Target(inner, options, disposable_only=disposable_only), unreliable)

            return with_ledger(open_inner)
        return with_ledger(find_factory(inner))
    if name.startswith("faulty/"):
        factory: Callable[..., Any] = pkgutil.resolve_name(FAULTY_STORES)(name.removeprefix("faulty/"))
        return factory
    installed = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in installed and ":" not in name:
        close = difflib.get_close_matches(name, [*installed, *shipped_files()], n=1)
        raise SetupError(
            f"unknown target {name!r}.{f' Did you mean {close[0]}?' if close else ''} A target is a URL, a .toml file, "
            "module:factory, or a name from `memconform adapters`"
        )
    found = load_object(installed.get(name, name), name)
    if name == "reference":  # The class keeps to version 1 unless asked, for the programs that build on it.
        return partial(found, contract=2)
    # An adapter that is already made stands for itself.
    return found if callable(found) else lambda: found


def load_object(reference: str, shown_as: str | None = None) -> Any:
    """Import `module:attribute`, looking in the current folder too, as `python -m` would."""
    module, _, path = reference.rpartition(":")
    name = shown_as or reference
    if not module or not path:
        raise SetupError(f"{name!r} is not of the form module:name")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).resolve().parent, Path(module).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        found: Any = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _missing_module(name, error) from None
    except (KeyboardInterrupt, Hung):
        raise
    except BaseException as error:
        raise SetupError(f"{name} could not be imported: {described(error)}") from error
    try:
        for part in path.split("."):
            found = getattr(found, part)
    except AttributeError:
        raise SetupError(f"the module {module} has no {path!r}") from None
    return found


def _missing_module(name: str, error: ModuleNotFoundError) -> SetupError:
    if name in (metadata("memconform").get_all("Provides-Extra") or ()):
        return SetupError(f'{name} needs the module {error.name}. Install it with: pip install "memconform[{name}]"')
    return SetupError(f"{name} could not be imported: {error}")
