"""The OpenAPI document, from the table of operations and the types that their handlers return."""

import inspect
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from enum import EnumType
from importlib.metadata import version
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import attrs

from ...kernel.model.budget import DIMENSIONS, Budget
from ...kernel.model.options import HOST_ONLY, TRIGGER_OPTIONS
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Series
from ...kernel.time.triggers import MAX_TRIGGERS
from . import idempotency
from .form import SCHEDULE_FIELDS
from .routing import Operation, Page, Param

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_BUDGET: Schema = {
    "type": "object",
    "properties": {
        name: {"type": "number" if name == "usd" else "integer", "minimum": 0} for name in DIMENSIONS
    },
    "additionalProperties": False,
}
_KINDS: dict[str, Schema] = {
    "duration": {"type": ["string", "number"], "examples": ["15m"]},
    "time": {"type": "string", "examples": ["in 10m", "tomorrow 9am"]},
    "dates": {"type": ["array", "string"], "items": _TEXT, "examples": [["2031-12-24"]]},
    "triggers": {
        "type": "array",
        "items": {"$ref": "#/components/schemas/Trigger"},
        "maxItems": MAX_TRIGGERS,
    },
    "json": {},
    "dollars": {"type": "number", "minimum": 0},
    "flag": {"type": "boolean"},
    "object": {"type": "object"},
    "words": {"type": "array", "items": _TEXT},
    "route": {"type": ["boolean", "array", "string"], "items": _TEXT, "examples": [True]},
    "budget": {"anyOf": [{"type": ["number", "string"]}, _BUDGET]},
}
_TYPES: dict[Any, Schema] = {
    str: _TEXT,
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    NoneType: {"type": "null"},
    datetime: {"type": "string", "format": "date-time"},
    date: {"type": "string", "format": "date"},
    timedelta: {"type": "number", "description": "Seconds."},
    Budget: _BUDGET,
}
_PATH_PARAMETERS = {
    "series": ("A series' id or name.", "nightly"),
    "run": ("A run's key, or a series' id or name for its latest run.", "nightly"),
    "mission": ("A mission's name.", "launch"),
    "scope": ("store, owner:NAME, owner:* for every owner's default, mission:NAME or series:ID.", "store"),
    "owner": ("An owner's name.", "user-1"),
    "signal": ("A signal's name.", "ci-failed"),
    "webhook": ("A webhook's id.", None),
    "entry": ("An inbox entry's id.", None),
}
_EXAMPLE = {"name": "nightly", "cron": "0 2 * * *", "tz": "Europe/Berlin", "prompt": "Run the nightly check"}


def document(operations: Iterable[Operation]) -> Schema:
    accepted = [field for field in SCHEDULE_FIELDS if field.name not in HOST_ONLY]
    of_one = [f for f in SCHEDULE_FIELDS if f.name in (*TRIGGER_OPTIONS, "tz") and f.kind != "triggers"]
    schemas: dict[str, Schema] = {
        "Trigger": _body(of_one) | {"description": "The fields of exactly one trigger."},
        "Error": _record({"error": _TEXT, "field": {"type": ["string", "null"]}, "reason": _TEXT})
        | {"required": ["error", "field"]},
        "ScheduleFields": _body(accepted) | {"examples": [_EXAMPLE]},
    }
    paths: dict[str, Schema] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _operation(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "wakeful", "version": version("wakeful")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(operation: Operation, schemas: dict[str, Schema]) -> Schema:
    returns = get_type_hints(operation.handler)["return"]
    refused = {"description": "Refused.", "content": {"application/json": {"schema": _ref("Error")}}}
    responses: Schema = {"204": {"description": "Done."}}
    if returns is not NoneType:
        content = {operation.media_type: {"schema": _shown(returns, schemas)}}
        responses = {str(operation.status): {"description": "Done.", "content": content}}
    headers = [*operation.headers, idempotency.KEY] if operation.writes else operation.headers
    described: Schema = {
        "operationId": operation.handler.__name__,
        "summary": inspect.getdoc(operation.handler) or "",
        "tags": [operation.handler.__module__.rpartition(".")[2]],
        "parameters": [
            *map(_path_parameter, re.findall(r"\{(\w+)\}", operation.path)),
            *(
                {"name": p.name, "in": place, "description": p.help, "schema": _given(p)}
                for place, params in (("query", operation.query), ("header", headers))
                for p in params
            ),
        ],
        "responses": responses
        | {"4XX": refused, "503": refused | {"description": "The store is unavailable."}},
    }
    if operation.takes_schedule or operation.body:
        body = _ref("ScheduleFields") if operation.takes_schedule else _body(operation.body)
        described["requestBody"] = {"content": {"application/json": {"schema": body}}}
    if operation.path == "/healthz":
        described["security"] = []
        described["responses"]["503"] = {"description": "It has stalled or lost its store."}
    return described


def _path_parameter(name: str) -> Schema:
    text, example = _PATH_PARAMETERS[name]
    schema = _TEXT | {"minLength": 1} | ({"examples": [example]} if example else {})
    return {"name": name, "in": "path", "required": True, "description": text, "schema": schema}


def _given(param: Param) -> Schema:
    schema = _KINDS.get(param.kind, _TEXT) | ({"enum": list(param.choices)} if param.choices else {})
    if param.kind == "count":
        schema = {"type": "integer", "minimum": param.least, "maximum": param.most}
    elif param.kind == "list":
        schema = {"type": "array", "items": schema, "maxItems": param.most}
    return schema if param.default is None else schema | {"default": param.default}


def _body(params: Sequence[Param]) -> Schema:
    return {
        "type": "object",
        "properties": {
            p.name: (_given(p) if p.required else {"anyOf": [_given(p), _TYPES[NoneType]]})
            | {"description": p.help}
            for p in params
        },
        "required": [p.name for p in params if p.required],
        "additionalProperties": False,
    }


def _shown(hint: Any, schemas: dict[str, Schema]) -> Schema:
    """The schema of what `views.view` makes of a value of this type."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in _TYPES:
        return _TYPES[hint]
    if isinstance(hint, EnumType):
        return {"type": "string", "enum": list(map(str, hint))}
    if origin is UnionType:
        return {"anyOf": [_shown(each, schemas) for each in arguments]}
    if origin in (list, tuple):
        return {"type": "array", "items": _shown(arguments[0], schemas)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _shown(arguments[1], schemas)}
    if origin is Page:
        items = {"type": "array", "items": _shown(arguments[0], schemas)}
        return _record({"items": items, "next": _shown(str | None, schemas)})
    if hint is Schedule:  # the host's own series may have a command or a workplace, which no request can give
        fields = {field.name: _given(field) for field in SCHEDULE_FIELDS}
        fields["monitor"] = {"type": ["string", "array"], "items": _TEXT}
        schemas["Schedule"] = {"type": "object", "properties": fields, "required": ["prompt", "tz"]}
    elif not attrs.has(hint):
        return {}
    elif hint.__name__ not in schemas:
        schemas[hint.__name__] = {}  # so that a type can hold itself
        types = {field.name: field.type for field in attrs.fields(attrs.resolve_types(hint))}
        if issubclass(hint, Series):
            types |= {"name": str | None, "description": str, "awaits": str | None, "metadata_text": str}
        schemas[hint.__name__] = _record({name: _shown(each, schemas) for name, each in types.items()})
    return _ref(hint.__name__)


def _record(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
