"""Which changes to an OpenAPI document break a client. A request may accept more, and a reply may only gain fields."""

import json
import operator
import re

# These do not restrict a value, or are compared by themselves.
_IGNORED = {"title", "description", "examples", "deprecated", "default", "discriminator", "properties", "required"}
_BOUNDS = {"max": operator.ge, "exclusiveMax": operator.ge, "min": operator.le, "exclusiveMin": operator.le}


def breaks(old, new):
    for path, methods in old["paths"].items():
        for method, was in methods.items():
            name = f"{method.upper()} {path}"
            now = new["paths"].get(path, {}).get(method)
            yield from _operation(name, was, now) if now else [f"{name} is gone"]
    for is_request, part in ((True, "requestBody"), (False, "responses")):
        for name in sorted(_schemas_used(old, part)):
            now = new["components"]["schemas"].get(name)
            yield from (
                _object(name, old["components"]["schemas"][name], now, is_request) if now else [f"{name} is gone"]
            )


def _schemas_used(document, part):
    pending = [operation.get(part) for methods in document["paths"].values() for operation in methods.values()]
    used = set()
    while pending:
        names = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(pending.pop()))) - used
        pending += [document["components"]["schemas"][name] for name in names]
        used |= names
    return used


def _operation(name, old, new):
    if old["operationId"] != new["operationId"]:
        yield f"{name} is no longer called {old['operationId']}"
    if ("security" in old) != ("security" in new):
        yield f"{name} has changed in whether it needs a key"
    yield from _object(name, _parameters(old), _parameters(new), is_request=True)
    old_body = old.get("requestBody", {})
    new_body = new.get("requestBody", {})
    if new_body.get("required") and not old_body.get("required"):
        yield f"{name} now requires a body"
    yield from _content(f"{name} body", old_body, new_body, is_request=True)
    for status, was in old["responses"].items():
        now = new["responses"].get(status)
        yield from _content(f"{name} {status}", was, now, is_request=False) if now else [f"{name} has lost {status}"]


def _parameters(operation):
    """An operation's parameters as the schema of one object."""
    named = {f"{one['name']} in the {one['in']}": one for one in operation.get("parameters", [])}
    return {
        "properties": {name: one["schema"] for name, one in named.items()},
        "required": [name for name, one in named.items() if one.get("required")],
    }


def _content(name, old, new, is_request):
    for media, was in old.get("content", {}).items():
        if media not in new.get("content", {}):
            yield f"{name} has lost {media}"
        else:
            yield from _value(name, was.get("schema", {}), new["content"][media].get("schema", {}), is_request)


def _object(name, old, new, is_request):
    if is_request or "properties" not in old:
        yield from _value(name, old, new, is_request)
    fields = new.get("properties", {})
    for field, was in old.get("properties", {}).items():
        if field not in fields:
            yield f"{name} has lost {field}"
        else:
            yield from _value(f"{name}: {field}", was, fields[field], is_request)
    was_required = set(old.get("required", []))
    is_required = set(new.get("required", []))
    if is_request:
        yield from (f"{name} now requires {field}" for field in sorted(is_required - was_required))
    else:
        yield from (f"{name} may now lack {field}" for field in sorted(was_required & fields.keys() - is_required))


def _value(name, old, new, is_request):
    if "default" in old and not _has_only_grown(old["default"], new.get("default")):
        yield f"{name} has another default than {json.dumps(old['default'])}"
    if is_request:
        if not _covers(new, old):
            yield f"{name} accepts less"
    elif not _covers(old, new):
        yield f"{name} may hold what it could not before"
    elif not _covers({"anyOf": [new, {"type": "null"}]}, old):
        yield f"{name} has lost a type or a value"


def _has_only_grown(old, new):
    return old.items() <= new.items() if old and isinstance(old, dict) and isinstance(new, dict) else old == new


def _covers(wide, narrow):
    """Whether all that fits `narrow` fits `wide`. Named schemas are compared elsewhere."""
    return all(any(_variant_covers(one, other) for one in _variants(wide)) for other in _variants(narrow))


def _variants(schema):
    if isinstance(schema, bool):
        return [{}] if schema else []
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [variant for choice in choices for variant in _variants(choice)]
    if "const" in schema:
        return [{key: schema[key] for key in schema.keys() - {"const"}} | {"enum": [schema["const"]]}]
    return [schema]


def _variant_covers(wide, narrow):
    return all(_rule_holds(key, wide[key], narrow) for key in wide.keys() - _IGNORED)


def _rule_holds(key, rule, narrow):
    if key in ("items", "additionalProperties", "propertyNames"):
        return _covers(rule, narrow.get(key, True))
    if key not in narrow:
        return False
    if key == "enum":
        return all(choice in rule for choice in narrow[key])
    holds = next((holds for start, holds in _BOUNDS.items() if key.startswith(start)), operator.eq)
    return holds(rule, narrow[key]) or (key, rule, narrow[key]) == ("type", "number", "integer")
