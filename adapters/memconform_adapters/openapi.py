"""The contract's HTTP binding as an OpenAPI document, cut to what one store declares.

Requests are described strictly: just what the suite may send. Answers are described as loosely as the contract
allows, so that every lawful store matches.
"""

import math
from typing import Any

from memconform_model.declaration import ABSENCES, MAX_NAMED, Declaration
from memconform_model.operations import FIELDS, REQUEST_TYPES, fields_of

Schema = dict[str, Any]

#: With this, a request for the declaration names the latest version of the contract that the client knows.
CONTRACT_HEADER = "Memconform-Contract"
CENTURY = 100 * 366 * 24 * 3600

_TEXT: Schema = {"type": "string"}
_NAME: Schema = {"type": "string", "minLength": 1, "maxLength": 1024}
_CURSOR: Schema = {"description": "The `next` of the page before."}
_RESERVED_NAMES: Schema = {
    "type": "array",
    "items": {"type": "string", "minLength": 1, "maxLength": 64},
    "maxItems": MAX_NAMED,
    "uniqueItems": True,
}


def document(declaration: Declaration, *, bearer: bool = False) -> dict[str, Any]:
    paths: dict[str, Any] = {
        "/v1/declaration": {
            "get": {
                "operationId": "declaration",
                "summary": "What the store says about itself",
                "responses": _responses(_answer({"operations": _list(_TEXT)}, {"reserved_names": _RESERVED_NAMES})),
            }
        }
    }
    for name, schema in request_schemas(declaration).items():
        paths[f"/v1/{name}"] = {
            "post": {
                "operationId": name,
                "summary": (REQUEST_TYPES[name].__doc__ or "").removesuffix("."),
                "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
                "responses": _responses({} if name == "view" else _ANSWERS[REQUEST_TYPES[name].answer]),
            }
        }
    described = {
        "openapi": "3.1.0",
        "info": {
            "title": f"The memory contract, as {declaration.name or 'a store'} declares it",
            "version": str(declaration.contract),
        },
        "paths": paths,
    }
    if bearer:
        schemes = {"bearer": {"type": "http", "scheme": "bearer"}}
        return described | {"components": {"securitySchemes": schemes}, "security": [{"bearer": []}]}
    return described


def request_schemas(declaration: Declaration) -> dict[str, Schema]:
    """A JSON Schema for the request of each declared operation."""
    depth = declaration.scope_depth
    address = {
        "scope": _list(_NAME) | {"minItems": min(depth, declaration.scope_min_depth), "maxItems": depth},
        "key": _NAME,
    }
    fields: Schema = address | {
        **dict.fromkeys(("value", "query", "supersedes", "justification"), _TEXT),
        **dict.fromkeys(("source", "taint"), _NAME),
        "tenant": _NAME if depth else {"type": "string", "maxLength": 0},
        "ttl": {
            "type": "integer",
            "minimum": math.ceil(declaration.ttl.min if declaration.ttl else 0),
            "maximum": 2**53 - 1,
        },
        "taints": _list(_NAME),
        "derived_from": _list(_request(address)),
        "lineage": _request(address),
        "cursor": _CURSOR,
        "seconds": {"type": "integer", "minimum": 0, "maximum": CENTURY},
    }
    labels = {"type": "object", "additionalProperties": _NAME}
    record = _request({"key": _NAME, "value": _TEXT}, {"labels": labels} if declaration.labels else {})
    fields |= {"labels": labels, "where": labels | {"minProperties": 1}, "id_from": _request(address)}
    fields |= {"keys": _list(_NAME), "records": _list(record), "name": _TEXT | {"enum": list(declaration.views)}}
    schemas = {}
    for name in (name for name in FIELDS if name in declaration.operations):
        own = fields | {
            "way": _TEXT | {"enum": [*declaration.ways.get(name, ()), *declaration.merges * (name == "maintain")]}
        }
        sent = [each for each in fields_of(declaration.request_type(name)) if declaration.takes(name, each.encode_name)]
        schemas[name] = _request(
            *(
                {each.encode_name: own[each.encode_name] for each in sent if each.required == must}
                for must in (True, False)
            )
        )
    if not declaration.predicates:
        schemas.pop("forget_where", None)
    elif "forget_where" in declaration.ways:
        schemas["forget_where"] |= {"oneOf": [{"required": [name]} for name in declaration.predicates]}
    else:  # The tenant and exactly one predicate.
        schemas["forget_where"] |= {"minProperties": 2, "maxProperties": 2}
    return schemas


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
        "409": described(
            "Refused as `limit`, `conflict`, `not_found`, `tombstoned` or `provenance_conflict`", _REFUSAL
        ),
        "401": {"description": "The credentials are missing or wrong"},
        "403": {"description": "The credentials do not cover this tenant"},
        "429": {"description": "Not carried out; try again"},
        "503": {"description": "Unavailable; the call may or may not have been carried out"},
        "4XX": {"description": "Not a request of this contract, such as a body that is too large"},
    }


_DELETION = {"receipt_hash": _TEXT, "deleted_at": _TEXT}
_REFUSAL = _answer({"error": _answer({"code": _TEXT}, {"message": _TEXT} | _DELETION)})
_RECEIPT = _answer({"body": {"type": "object"}})
_RECEIPT["properties"]["proof"] = {"description": "As `receipts.proof` declares."}
_FORGOTTEN = _answer({}, {"count": {"type": "integer"}, "receipts": _list(_RECEIPT)})
_PAGE = _answer({"items": _list(_answer({"scope": _list(_TEXT), "key": _TEXT, "value": _TEXT}))})
_LOG = _answer({"entries": _list(_answer({"event": _TEXT}))})
_PAGE["properties"]["next"] = _LOG["properties"]["next"] = {"description": "The `cursor` for the next page, if any."}
#: By the tag of the answer.
_ANSWERS = {
    "reading": _answer(
        {"state": {"type": "string", "enum": ["present", *ABSENCES, "unknown"]}},
        {"value": _TEXT, "expired_at": _TEXT} | _DELETION,
    ),
    "done": _answer({}),
    "forgotten": _FORGOTTEN,
    "page": _PAGE,
    "values": _answer({"values": _list(_TEXT)}),
    "tombstone": _answer({}, _DELETION | {"receipt": _RECEIPT, "lineage": _list(_TEXT)}),
    "log": _LOG,
    "clock": _answer({"now": _TEXT}),
}
