"""The OpenAPI document without its prose: each operation, parameter, body, response and field."""

import json

from roundtable import Roundtable
from roundtable.server import create_app
from tests.pins.openapi_changes import breaks

__all__ = ["breaks", "describe", "lines"]

PROSE = {"title", "description", "examples"}


def describe():
    return create_app(Roundtable()).openapi()


def lines(document):
    for path, methods in sorted(document["paths"].items()):
        for method, operation in sorted(methods.items()):
            yield from (f"{method.upper()} {path} {line}" for line in _operation(operation))
    for name, schema in sorted(document["components"]["schemas"].items()):
        fields, required = schema.get("properties", {}), schema.get("required", [])
        yield f"{name}: {_type({key: schema[key] for key in schema.keys() - {'properties', 'required'}})}"
        yield from (f"{name}.{key}{'?' * (key not in required)}: {_type(fields[key])}" for key in sorted(fields))


def _operation(operation):
    yield f"is {operation['operationId']}{', with a key' * ('security' in operation)}"
    for one in sorted(operation.get("parameters", []), key=lambda one: (one["in"], one["name"])):
        yield f"{one['in']} {one['name']}{'?' * (not one.get('required'))}: {_type(one['schema'])}"
    if body := operation.get("requestBody"):
        yield f"body{'?' * (not body.get('required'))}: {_content(body)}"
    statuses = {}
    for status, response in sorted(operation["responses"].items()):
        statuses.setdefault(_content(response), []).append(status)
    yield from (f"-> {' '.join(codes)}: {content}" for content, codes in statuses.items())


def _content(message):
    forms = (f"{media} {_type(form.get('schema', {}))}" for media, form in message.get("content", {}).items())
    return ", ".join(forms).replace("application/json ", "") or "nothing"


def _type(schema):
    rest = {key: value for key, value in schema.items() if key not in PROSE}
    if "$ref" in rest:
        kind = rest.pop("$ref").rpartition("/")[2]
    elif "anyOf" in rest:
        kind = " | ".join(map(_type, rest.pop("anyOf")))
    elif "items" in rest:
        kind = f"{rest.pop('type')}[{_type(rest.pop('items'))}]"
    else:
        kind = rest.pop("type", "any")
    return " ".join([kind, *(f"{key}={json.dumps(rest[key], sort_keys=True)}" for key in sorted(rest))])
