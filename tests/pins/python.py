"""What each module exports, and the calls and fields of those names and of the models that they lead to."""

import dataclasses
import importlib
import inspect
from typing import Literal, Unpack, get_args, get_origin

from pydantic import BaseModel

MODULES = ["", ".client", ".models", ".server", ".testing", ".workflow", "_store"]
# Most members of these serve the runtime. Their own tests cover the parts that docs/embedding.md promises.
NAME_ONLY = {"Base", "Store", "ManagerDispatchExecutor", "RoundtableState"}
PROTOCOLS = {"__enter__", "__aenter__", "__aiter__", "__call__"}


def lines():
    found = []
    for module in (importlib.import_module(f"roundtable{name}") for name in MODULES):
        yield from (f"from {module.__name__} import {name}" for name in module.__all__)
        found += [getattr(module, name) for name in module.__all__ if name not in NAME_ONLY]
    described = {}
    while found:
        if (thing := found.pop()) not in described:
            described[thing] = list(
                _class(thing, found) if inspect.isclass(thing) else _call(thing.__name__, thing, found)
            )
    for thing in sorted(described, key=lambda thing: (thing.__name__, thing.__module__)):
        yield from described[thing]


def _class(cls, found):
    name = cls.__name__
    if issubclass(cls, BaseModel):
        for key, field in cls.model_fields.items():
            default = "" if field.is_required() else f" = {field.get_default(call_default_factory=True)!r}"
            yield f"{name}.{key}{_choices(field.annotation, found)}{default}"
    elif dataclasses.is_dataclass(cls) or _is_ours(cls.__init__):
        yield from _call(name, cls.__init__, found)
    for key, member in inspect.getmembers_static(cls):
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if (not key.startswith("_") or key in PROTOCOLS) and inspect.isfunction(function) and _is_ours(function):
            yield from [f"{name}.{key}"] if isinstance(member, property) else _call(f"{name}.{key}", function, found)


def _call(name, function, found):
    """What may be given by position is on one line, since its order counts."""
    signature = inspect.signature(function)
    by_position, by_name = [], []
    for parameter in signature.parameters.values():
        if get_origin(parameter.annotation) is Unpack:
            options = get_args(parameter.annotation)[0].__annotations__
            by_name += [f"{key}{_choices(kind, found)} = ..." for key, kind in options.items()]
        elif parameter.name not in ("self", "cls"):
            stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            text = f"{stars}{parameter.name}{_choices(parameter.annotation, found)}{default}"
            (by_name if parameter.kind is parameter.KEYWORD_ONLY else by_position).append(text)
    _choices(signature.return_annotation, found)
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    yield f"{name}({', '.join(by_position)}){' async' * is_async}"
    yield from (f"{name}(*, {text})" for text in sorted(by_name))


def _choices(annotation, found):
    """The literal values that a type allows. The models in it are added to `found`."""
    values, parts = [], [annotation]
    while parts:
        part = parts.pop(0)
        if get_origin(part) is Literal:
            values += get_args(part)
        elif inspect.isclass(part) and issubclass(part, BaseModel) and _is_ours(part):
            found.append(part)
        else:
            parts += get_args(part)
    return f": {'|'.join(map(str, values))}" if values else ""


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("roundtable")
