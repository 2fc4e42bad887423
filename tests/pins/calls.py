"""Parameters and fields as JSON, and which changes to them break a caller. Functions and commands share this.

A value has the `choices` and the plain `types` in its annotation, and a `default` unless it is required.
A call has its `parameters` by name, the `positional` ones in order, and `is_async`.
"""

from inspect import Parameter
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

_PLAIN = (Any, NoneType, bool, float, int, str)


def parts_of(annotation):
    yield annotation
    for argument in get_args(annotation) if get_origin(annotation) is not Literal else ():
        yield from parts_of(argument)


def value(annotation, default=Parameter.empty):
    # What is missing or only quoted says nothing.
    parts = list(parts_of(Any if annotation is Parameter.empty or isinstance(annotation, str) else annotation))
    described = {
        "choices": [str(choice) for part in parts if get_origin(part) is Literal for choice in get_args(part)],
        "types": [kind.__name__ for kind in _PLAIN if kind in parts],
    }
    return described if default is Parameter.empty else described | {"default": _shown(default)}


def _shown(default):
    if isinstance(default, BaseModel):  # Its fields have their own pins, and it may gain more.
        return f"{type(default).__name__}({default.model_dump(exclude_defaults=True) or ''})"
    return "..." if default is ... else repr(default)


def call_breaks(name, old, new):
    if old["is_async"] != new["is_async"]:
        yield f"{name} has changed between sync and async"
    if any(parameter.startswith("*") for parameter in old["parameters"]):
        return  # It only refused, whatever it was given.
    if new["positional"][: len(old["positional"])] != old["positional"]:
        yield f"{name} no longer takes {', '.join(old['positional'])} in this order"
    for parameter, was in old["parameters"].items():
        if parameter not in new["parameters"]:
            yield f"{name} has lost {parameter}"
        else:
            yield from input_breaks(f"{name}: {parameter}", was, new["parameters"][parameter])
    for parameter, now in new["parameters"].items():
        if parameter not in old["parameters"] and "default" not in now and not parameter.startswith("*"):
            yield f"{name} now requires {parameter}"


def input_breaks(name, old, new):
    """A value that callers give may accept more, and become optional."""
    yield from _default_breaks(name, old, new)
    if new.get("is_positional_only") and not old.get("is_positional_only"):
        yield f"{name} can no longer be given by name"
    if old.get("takes") != new.get("takes"):
        yield f"{name} takes another number of words"
    if old.get("repeats") and not new.get("repeats"):
        yield f"{name} can no longer be repeated"
    accepted = {*new["types"], *new["choices"]}
    accepted |= set(old["choices"]) if "str" in accepted else set()
    accepted |= {"int"} if "float" in accepted else set()
    # Without an annotation, nothing was promised.
    if "Any" not in accepted and (lost := {*old["types"], *old["choices"]} - accepted - {"Any"}):
        yield f"{name} no longer accepts {', '.join(sorted(lost))}"


def output_breaks(name, old, new):
    """A value that callers read must stay what it is, though it may stop being None."""
    yield from _default_breaks(name, old, new)
    was = {*old["types"], *old["choices"]}
    now = {*new["types"], *new["choices"]}
    if changed := (now - was) | (was - now - {"NoneType"}):
        yield f"{name} has gained or lost {', '.join(sorted(changed))}"


def _default_breaks(name, old, new):
    if "default" in old and "default" not in new:
        yield f"{name} is now required"
    # "..." is an option whose default the signature does not show.
    elif old.get("default", "...") not in ("...", new.get("default")):
        yield f"{name} has another default than {old['default']}"
