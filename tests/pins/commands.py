"""Each command, with its arguments and flags."""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import get_origin

from roundtable.cli.app import app
from tests.pins.calls import call_breaks, parts_of, value


def names_in(group):
    """Each command that does something, with those below it."""
    for name in (name for name in group if not name.startswith("-")):
        if group[name].default_command:
            yield name
        yield from (f"{name} {inner}" for inner in names_in(group[name]))


def describe(program=app):
    return {name: _command(program, name) for name in names_in(program)}


def breaks(old, new):
    """What would break a script that was written against `old`."""
    for name, was in old.items():
        yield from call_breaks(name, was, new[name]) if name in new else [f"{name} is gone"]


def _command(program, name):
    command = reduce(getitem, name.split(), program)
    parameters = {}
    positional = []
    for argument in command.assemble_argument_collection(default_parameter=program.default_parameter):
        if not argument.parse or argument.children:
            continue
        described = value(argument.hint) if argument.required else value(argument.hint, argument.field_info.default)
        described["takes"] = argument.token_count()[0]
        described["repeats"] = any(get_origin(part) in (list, tuple, Sequence) for part in parts_of(argument.hint))
        # A word is text whatever type it is read into, and None only stands for its absence.
        described["types"] = [] if described["choices"] else ["str"]
        if argument.field_info.is_positional:
            positional.append(argument.name.lstrip("-").upper())
            parameters[positional[-1]] = described
        parameters |= {flag: described for flag in argument.names if flag.startswith("-")}
    return {"is_async": False, "positional": positional, "parameters": parameters}
