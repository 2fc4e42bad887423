"""A tool's own question: a form to fill in, a page to visit, or a plain yes or no."""

from typing import Any

from roundtable.cli.dialogues.prompting import Reply, advise, object_to, typed
from roundtable.cli.forms import Field, fields_of
from roundtable.cli.output import Output
from roundtable.cli.views.pauses import form_field
from roundtable.domain.runs import Pause

_DECLINE = "/decline"


class _DeclinedError(Exception):
    pass


async def elicit(pause: Pause, out: Output) -> Reply:
    try:
        if pause.url:
            return await _visit(out)
        if fields := fields_of(pause.answer_schema):
            advise(out, f"Fill in each field, or type {_DECLINE} to give no answer.")
            values = {field.name: await _fill(field, out) for field in fields}
            return {"data": {name: value for name, value in values.items() if value is not None}}
        return await _confirm(out)
    except _DeclinedError:
        return {"action": "decline"}


async def _visit(out: Output) -> Reply:
    advise(out, f"Once that is done, press Enter; after a login, paste the address. Or type {_DECLINE}.")
    return {"text": await _line(out) or None}


async def _confirm(out: Output) -> Reply:
    advise(out, "Type y to accept or n to decline.")
    while (line := (await _line(out)).lower()) not in ("y", "yes", "n", "no"):
        object_to(out, "Type y or n.")
    return {"action": "accept" if line.startswith("y") else "decline"}


async def _fill(field: Field, out: Output) -> Any:
    """None if the field is left out."""
    out.note("", form_field(field, numbered=field.is_numbered))
    if field.is_list:
        advise(out, "Put commas between them.")
    while True:
        if line := await _line(out):
            try:
                return field.read(line)
            except ValueError as error:
                object_to(out, f"That does not fit: {error}.")
        elif field.default is not None or not field.required:
            return field.default
        else:
            object_to(out, "This field is required.")


async def _line(out: Output) -> str:
    if (line := await typed(out)) == _DECLINE:
        raise _DeclinedError
    return line
