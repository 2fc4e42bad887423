"""What each module exports, and the calls and fields of those names and of the models that they lead to."""

import dataclasses
import importlib
import inspect
from typing import Unpack, get_args, get_origin

from pydantic import BaseModel

from tests.pins.calls import call_breaks, input_breaks, output_breaks, parts_of, value

MODULES = ["", ".client", ".models", ".server", ".testing", ".workflow", "_store"]
# Most members of these serve the runtime. Their own tests cover the parts that docs/embedding.md promises.
NAME_ONLY = {"Base", "Store", "ManagerDispatchExecutor", "RoundtableState"}
PROTOCOLS = {"__enter__", "__aenter__", "__aiter__", "__call__"}


def describe():
    """Each import, call, field and property, by its name."""
    described = {}
    found = []
    for module in (importlib.import_module(f"roundtable{name}") for name in MODULES):
        described |= {f"from {module.__name__} import {name}": {"kind": "name"} for name in module.__all__}
        found += [getattr(module, name) for name in module.__all__ if name not in NAME_ONLY]
    members = {}
    while found:
        if (thing := found.pop()) not in members:
            members[thing] = members_of(thing, found)
    for thing in sorted(members, key=lambda thing: (thing.__name__, list(members[thing]))):
        described |= members[thing]
    return described


def members_of(thing, found):
    """Describes a class or a function. The models that it leads to are added to `found`."""
    return dict(_class(thing, found)) if inspect.isclass(thing) else {thing.__name__: _call(thing, found)}


def lines(described):
    for name, member in described.items():
        if member["kind"] == "call":
            # What may be given by position is on one line, since its order counts.
            parameters = {key: _line(key, parameter) for key, parameter in member["parameters"].items()}
            yield f"{name}({', '.join(map(parameters.pop, member['positional']))}){' async' * member['is_async']}"
            yield from (f"{name}(*, {text})" for text in sorted(parameters.values()))
        else:
            yield _line(name, member)


def breaks(old, new):
    """What would break a program that was written against `old`."""
    for name, was in old.items():
        now = new.get(name)
        if not now or not (now["kind"] == was["kind"] or (was["kind"], now["kind"]) == ("name", "output")):
            yield f"{name} is gone"
        elif check := {"call": call_breaks, "input": input_breaks, "output": output_breaks}.get(was["kind"]):
            yield from check(name, was, now)
    given = {name.partition(".")[0] for name, was in old.items() if was["kind"] == "input"}
    for name, now in new.items():
        if name not in old and name.partition(".")[0] in given and now["kind"] == "input" and "default" not in now:
            yield f"{name} is new and required"


def _class(cls, found):
    name = cls.__name__
    if issubclass(cls, BaseModel):
        cls.model_rebuild()  # So that a quoted annotation is resolved, whether or not the model has been used.
        # The models that users fill in are those that refuse unknown fields.
        kind = "input" if cls.model_config.get("extra") == "forbid" else "output"
        for key, field in cls.model_fields.items():
            default = [] if field.is_required() else [field.get_default(call_default_factory=True)]
            yield f"{name}.{key}", {"kind": kind, **_value(field.annotation, found, *default)}
    elif dataclasses.is_dataclass(cls) or _is_ours(cls.__init__):
        yield name, _call(cls.__init__, found)
    for key, member in inspect.getmembers_static(cls):
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if (not key.startswith("_") or key in PROTOCOLS) and inspect.isfunction(function) and _is_ours(function):
            yield f"{name}.{key}", {"kind": "name"} if isinstance(member, property) else _call(function, found)


def _call(function, found):
    signature = inspect.signature(function)
    parameters = {}
    positional = []
    for parameter in signature.parameters.values():
        if get_origin(parameter.annotation) is Unpack:
            options = get_args(parameter.annotation)[0].__annotations__
            parameters |= {key: _value(kind, found, ...) for key, kind in options.items()}
        elif parameter.name not in ("self", "cls"):
            name = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "") + parameter.name
            parameters[name] = _value(parameter.annotation, found, parameter.default)
            parameters[name]["is_positional_only"] = parameter.kind is parameter.POSITIONAL_ONLY
            if parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(name)
    _value(signature.return_annotation, found)
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return {"kind": "call", "is_async": is_async, "positional": positional, "parameters": parameters}


def _value(annotation, found, *default):
    classes = filter(inspect.isclass, parts_of(annotation))
    found += [cls for cls in classes if issubclass(cls, BaseModel) and _is_ours(cls)]
    return value(annotation, *default)


def _line(name, described):
    choices = f": {'|'.join(described['choices'])}" if described.get("choices") else ""
    default = f" = {described['default']}" if "default" in described else ""
    return f"{name}{choices}{default}"


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("roundtable")
