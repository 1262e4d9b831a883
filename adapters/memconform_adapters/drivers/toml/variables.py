"""The values that hold for a whole run: the file's variables, the user's options and the environment."""

import os
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ...credentials import secrets_inside, secrets_of_option, without_scheme
from ...unreliable import Backends
from ..server_process import free_port
from ..slips import check_unicode
from ..spelling import suggestion
from .schema import AdapterFile, Key
from .templates import BACKENDS, Template, as_text

#: Names that describe a started server, and the rest that the file gets without defining them.
SERVER_NAMES = frozenset({"port", "ports", "folder"})
BUILT_IN = SERVER_NAMES | {"here", "python", "random", "env"}


class _Environment:
    """Notes what is read from it, because that may be a secret."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._names: dict[str, str] = {}

    def __getitem__(self, name: str) -> Any:
        # CI systems set a missing secret to the empty string, and files saved on Windows leave a CR behind.
        if not (value := os.environ.get(name, "").strip()):
            return jinja2.StrictUndefined(hint=f"the environment variable {name} is not set")
        check_unicode(value, f"the environment variable {name}")
        self._read.update([without_scheme(value), *secrets_inside(value)])
        self._names[value] = name
        return value


class _FreePorts:
    def __init__(self) -> None:
        self._ports: dict[str, int] = {}

    def __getitem__(self, name: str) -> int:
        while name not in self._ports:
            if (port := free_port()) not in self._ports.values():
                self._ports[name] = port
        return self._ports[name]


class Variables:
    def __init__(
        self,
        file: AdapterFile,
        root: Key,
        options: Mapping[str, str],
        folder: Path | None,
        model_url: str = "",
        backends: Backends | None = None,
    ) -> None:
        key = root / "variables"
        settable = {*file.variables, "url", "disposable"}
        for name in sorted(options.keys() - settable):
            raise key.error(f"the option `{name}` sets no variable. {suggestion(name, settable)}")
        self._environment, ports = _Environment(), _FreePorts()
        self.values: dict[str, Any] = {
            "here": str(root.file.resolve().parent),
            "python": sys.executable,
            "random": secrets.token_hex(16),
            "env": self._environment,
            "model_url": model_url or jinja2.StrictUndefined(hint="it needs `model = true` under [declaration]"),
            BACKENDS: backends,
        }
        self._secrets = {self.values["random"]}
        if file.server:
            # With the user's own server these have no value, and a template that needs one says so.
            unset = jinja2.StrictUndefined(hint="no server is started when `url` is given")
            self.values |= dict.fromkeys(SERVER_NAMES, unset)
        if folder:
            self.values |= {"port": ports[""], "ports": ports, "folder": str(folder)}
        self._uses: dict[str, set[str]] = {}
        for name, default in file.variables.items():
            if name in BUILT_IN or name == "disposable":
                raise (key / name).error("this name is built in")
            template = Template(default, key / name, self.values) if isinstance(default, str) else None
            self._uses[name] = self.built_ins_behind(template.names) if template else set()
            if name in options:
                self.values[name] = options[name]
            elif not folder and self._uses[name] & SERVER_NAMES:
                self.values[name] = jinja2.StrictUndefined(hint=f"`{name}` needs a value when `url` is given")
                continue
            else:
                self.values[name] = template.value(self.values) if template else default
            self._secrets.update(secrets_of_option(name, str(self.values[name])))
            if name in options and "env" in self._uses[name]:
                self._secrets.add(as_text(self.values[name]))

    def built_ins_behind(self, names: set[str]) -> set[str]:
        return {built_in for name in names for built_in in self._uses.get(name, {name})}

    @property
    def from_environment(self) -> dict[str, str]:
        """Each value that was read, and the name of its variable."""
        return self._environment._names

    @property
    def secrets(self) -> set[str]:
        return self._secrets | self._environment._read
