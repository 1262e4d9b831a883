"""A file's declaration: what `[declaration]` says, and what follows from the file's tables."""

from collections.abc import Mapping
from typing import Any

from memconform_model.declaration import REQUIRED_OPERATIONS, Declaration, InvalidDeclaration, parse_declaration

from .schema import MAIN_WAY, AdapterFile, Key, located


def declaration_of(
    file: AdapterFile, root: Key, options: Mapping[str, str], restarts: bool, opted_in: bool
) -> Declaration:
    key = root / "declaration"
    if "operations" in file.declaration:
        raise (key / "operations").error("leave this out: the file's tables say which operations there are")
    said = options.get("disposable", "").lower()
    if said not in ("", "true", "false"):
        raise root.error(f"the option `disposable` is true or false, not {said!r}")
    operations = file.operations
    fields = {"name": root.file.stem, **file.declaration, "operations": [*operations, *["restart"] * restarts]}
    if options:
        fields["disposable"] = said == "true"
    if opted_in or _uses_new_tables(file, root) or not set(REQUIRED_OPERATIONS) <= set(operations):
        fields.setdefault("contract", 2)
    if {"read", "list", "search", "view"}.isdisjoint(operations):
        fields.setdefault("overwrite", False)  # A message adds to the earlier ones.
    ways = {name: [*[MAIN_WAY] * file.has_main_way(name), *tables] for name, tables in file.ways.items()}
    if isinstance(merges := fields.get("merges"), list) and "maintain" in ways:
        ways["maintain"] = [way for way in ways["maintain"] if way not in merges]
    _add_defaults(fields, "ways", {name: each for name, each in ways.items() if each})
    _add_defaults(fields, "views", {name: {} for name in file.views})
    try:
        declaration = parse_declaration(fields, opting_in=True)
    except InvalidDeclaration as error:
        raise located(str(error), key) from None
    if declaration.receipts and declaration.receipts.proof == "adapter":
        raise (key / "receipts" / "proof").error("a proof of the vendor's own needs a Python adapter to verify it")
    return declaration


def _add_defaults(fields: dict[str, Any], name: str, from_tables: dict[str, Any]) -> None:
    if isinstance(declared := fields.get(name, {}), dict):  # Anything else is for `parse_declaration` to refuse.
        fields[name] = from_tables | declared


def _uses_new_tables(file: AdapterFile, root: Key) -> bool:
    reshapes = any(table.entry for _, table in root.each(file.calls_of("log")))
    return bool(reshapes or file.scope_setup or file.default_name)
