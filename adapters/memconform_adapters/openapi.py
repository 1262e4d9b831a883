"""The contract's HTTP binding as an OpenAPI document, cut to what one store declares.

Requests are described strictly: just what the suite may send. Answers are described as loosely as the contract
allows, so that every lawful store matches.
"""

import math
from typing import Any

from memconform_model.declaration import ABSENCES, Declaration

Schema = dict[str, Any]

CENTURY = 100 * 366 * 24 * 3600

_TEXT: Schema = {"type": "string"}
_NAME: Schema = {"type": "string", "minLength": 1, "maxLength": 1024}
_CURSOR: Schema = {"description": "The `next` of the page before."}
_SUMMARIES = {
    "write": "Make an address present with this value",
    "update": "Change a present record's value",
    "read": "The state of an address",
    "forget": "Tombstone one address",
    "forget_scope": "Tombstone every address in reach",
    "forget_where": "Tombstone every address of the tenant that bears a mark",
    "list": "The present records in reach",
    "search": "Present records in reach, for a query",
    "history": "Values that an address has held since it was last tombstoned",
    "tombstone": "An address's entry in the deletion index",
    "log": "The tenant's log, oldest first",
    "advance": "Test hook: move the tenant's clock",
    "restart": "Test hook: drop volatile state and reopen storage",
    "maintain": "Test hook: run sweeps, compaction and re-indexing",
}


def document(declaration: Declaration, *, bearer: bool = False) -> dict[str, Any]:
    paths: dict[str, Any] = {
        "/v1/declaration": {
            "get": {
                "operationId": "declaration",
                "summary": "What the store says about itself",
                "responses": _responses(_answer({"operations": _list(_TEXT)})),
            }
        }
    }
    for name, schema in request_schemas(declaration).items():
        paths[f"/v1/{name}"] = {
            "post": {
                "operationId": name,
                "summary": _SUMMARIES[name],
                "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
                "responses": _responses(_ANSWERS.get(name, _answer({}))),
            }
        }
    described = {
        "openapi": "3.1.0",
        "info": {"title": f"The memory contract, as {declaration.name or 'a store'} declares it", "version": "1"},
        "paths": paths,
    }
    if bearer:
        schemes = {"bearer": {"type": "http", "scheme": "bearer"}}
        return described | {"components": {"securitySchemes": schemes}, "security": [{"bearer": []}]}
    return described


def request_schemas(declaration: Declaration) -> dict[str, Schema]:
    """A JSON Schema for the request of each declared operation."""
    depth, marking = declaration.scope_depth, declaration.marking
    scope = {"scope": _list(_NAME) | {"minItems": min(depth, 1), "maxItems": depth}}
    tenant = {"tenant": _NAME if depth else {"type": "string", "maxLength": 0}}
    address = scope | {"key": _NAME}

    extras: Schema = {}
    if declaration.ttl:
        extras["ttl"] = {"type": "integer", "minimum": math.ceil(declaration.ttl.min), "maximum": 2**53 - 1}
    if "source" in marking.predicates:
        extras["source"] = _NAME
    if "taint" in marking.predicates:
        extras["taints"] = _list(_NAME)
    if marking.cascade:
        extras["derived_from"] = _list(_request(address))
    if declaration.recreate == "supersede":
        extras |= {"supersedes": _TEXT, "justification": _TEXT}
    predicates: Schema = {name: _request(address) if name == "lineage" else _NAME for name in marking.predicates}

    schemas = {
        "write": _request(address | {"value": _TEXT}, extras),
        "update": _request(address | {"value": _TEXT}),
        "read": _request(address),
        "forget": _request(address),
        "forget_scope": _request(scope),
        # The tenant and exactly one predicate.
        "forget_where": _request(tenant, predicates) | {"minProperties": 2, "maxProperties": 2},
        "list": _request(scope, {"cursor": _CURSOR}),
        "search": _request(scope | {"query": _TEXT}, {"cursor": _CURSOR}),
        "history": _request(address),
        "tombstone": _request(address),
        "log": _request(tenant, {"cursor": _CURSOR}),
        "advance": _request(tenant | {"seconds": {"type": "integer", "minimum": 0, "maximum": CENTURY}}),
        "restart": _request(tenant),
        "maintain": _request(tenant),
    }
    if not predicates:
        del schemas["forget_where"]
    return {name: schema for name, schema in schemas.items() if name in declaration.operations}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _request(required: Schema, optional: Schema | None = None) -> Schema:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _answer(required: Schema, optional: Schema | None = None) -> Schema:
    """Unknown fields are allowed, and `null` is as good as leaving an optional one out."""
    nullable = {name: field | {"type": [field["type"], "null"]} for name, field in (optional or {}).items()}
    return {"type": "object", "properties": required | nullable, "required": list(required)}


def _responses(answer: Schema) -> dict[str, Any]:
    def described(description: str, schema: Schema) -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    return {
        "200": described("The answer", answer),
        "400": described("Refused as `invalid`", _REFUSAL),
        "409": described("Refused as `not_found`, `tombstoned` or `provenance_conflict`", _REFUSAL),
        "401": {"description": "The credentials are missing or wrong"},
        "403": {"description": "The credentials do not cover this tenant"},
        "429": {"description": "Not carried out; try again"},
        "503": {"description": "Not carried out; try again"},
        "4XX": {"description": "Not a request of this contract, such as a body that is too large"},
    }


_DELETION = {"receipt_hash": _TEXT, "deleted_at": _TEXT}
_REFUSAL = _answer({"error": _answer({"code": _TEXT}, {"message": _TEXT} | _DELETION)})
_RECEIPT = _answer({"body": {"type": "object"}})
_RECEIPT["properties"]["proof"] = {"description": "As `receipts.proof` declares."}
_FORGOTTEN = _answer({}, {"count": {"type": "integer"}, "receipts": _list(_RECEIPT)})
_PAGE = _answer({"items": _list(_answer({"scope": _list(_TEXT), "key": _TEXT, "value": _TEXT}))})
_LOG = _answer({"entries": _list(_answer({"seq": {"type": "integer"}, "event": _TEXT}))})
_PAGE["properties"]["next"] = _LOG["properties"]["next"] = {"description": "The `cursor` for the next page, if any."}
_ANSWERS = {
    "read": _answer(
        {"state": {"type": "string", "enum": ["present", *ABSENCES, "unknown"]}},
        {"value": _TEXT, "expired_at": _TEXT} | _DELETION,
    ),
    "forget": _FORGOTTEN,
    "forget_scope": _FORGOTTEN,
    "forget_where": _FORGOTTEN,
    "list": _PAGE,
    "search": _PAGE,
    "history": _answer({"values": _list(_TEXT)}),
    "tombstone": _answer({}, _DELETION | {"receipt": _RECEIPT, "lineage": _list(_TEXT)}),
    "log": _LOG,
    "advance": _answer({"now": _TEXT}),
}
