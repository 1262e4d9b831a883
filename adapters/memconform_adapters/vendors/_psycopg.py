"""A store that reaches PostgreSQL through psycopg: a throwaway server, or the user's database."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

import psycopg

from .. import SetupError, Unreachable
from ._postgres import postgres_on_loopback
from ._shared import Embedded

#: NUL in a name, and names too long for an index.
NAME_ERRORS = (psycopg.DataError, psycopg.errors.ProgramLimitExceeded)


class OnPostgres(Embedded):
    survives_kill = False

    @contextmanager
    def starting(self, instance: object, url: str | None) -> Iterator[None]:
        """In place of `Embedded.__init__`. The body connects to `self.url`, and the server stops if that fails."""
        if instance is not None and url is not None:
            raise SetupError("give a url or a store object, not both")
        Embedded.__init__(self, None, self if instance is None else instance)
        self.disposable = instance is None and url is None
        try:
            self.secrets = tuple(filter(None, [psycopg.conninfo.conninfo_to_dict(url or "").get("password")]))
        except psycopg.ProgrammingError:  # Its message quotes the text, password and all.
            raise SetupError("url is not a PostgreSQL connection string") from None
        with ExitStack() as on_error:
            on_error.callback(self.close)
            if self.disposable:
                self.folder, url = self.cleanup.enter_context(postgres_on_loopback())
            self.url = url
            yield
            on_error.pop_all()

    def files(self) -> list[Path]:
        return [self.folder / "data"] if self.folder else []

    def databases(self) -> list[str]:
        if self.url is None:
            return []
        settings = psycopg.conninfo.conninfo_to_dict(self.url)
        return [f"postgresql+psycopg:///{quote(settings.pop('dbname', ''), safe='')}?{urlencode(settings)}"]


@contextmanager
def connecting() -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError as error:
        raise Unreachable(str(error)) from None
