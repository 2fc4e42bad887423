"""What is asked at the terminal for each kind of pause. Nothing here calls the library."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from roundtable.cli import keyboard
from roundtable.cli.forms import Field, fields_of
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.calls import proposals
from roundtable.cli.views.pauses import cap_unit, form_field, numbered_options
from roundtable.domain.runs import Pause, PauseKind

# The keywords of `Roundtable.answer`, or of `Roundtable.decide`.
Reply = dict[str, Any]

_DECISION = re.compile(r"(?:(?P<yes>y|yes)|n|no)(?:[\s,:]+(?P<reason>.*))?", re.IGNORECASE)
_MEANINGS = {
    "approval": "Type y to approve or n to reject.",
    "unknown_outcome": "Type y to run it again or n to skip it.",
}

_DECLINE = "/decline"


async def typed(out: Output) -> str:
    """The next line. Raises EOFError at the end of input."""
    out.stderr.console.print(styled("› ", style="bold cyan"), end="")
    if (line := await keyboard.read_line()) is None:
        raise EOFError
    return line


def advise(out: Output, advice: str) -> None:
    out.inform(styled(advice, style="dim"))


def show_problem(out: Output, problem: str) -> None:
    out.inform(styled(problem, style="red"))


async def clarify(pause: Pause, out: Output) -> Reply:
    options = numbered_options(pause)
    advice = "Type a number or your own answer" if options else "Type your answer"
    advise(out, advice + (", or press Enter for the assumption." if pause.assumption else "."))
    while True:
        if line := await typed(out):
            return {"text": options.get(line, line)}
        if pause.assumption:
            return {"action": "decline"}


async def raise_cap(pause: Pause, out: Output) -> Reply:
    advise(out, f"Type a higher cap in {cap_unit(pause)}, or n to stop with what has been paid for.")
    # Enter alone decides nothing, since neither choice can be taken back.
    while not (line := await typed(out)):
        pass
    return {"action": "decline"} if line.lower() in ("n", "no", "/decline") else {"text": line}


async def decide_calls(pause: Pause, out: Output) -> Reply:
    decisions = []
    for call, shown in zip(pause.calls, proposals(pause.calls), strict=True):
        keyboard.forget_typing()  # A spare "y" must not approve a call that was not on the screen yet.
        out.inform("", shown, "")
        advise(out, f"{_MEANINGS[pause.kind]} A reason may follow.")
        while not (ruling := _DECISION.fullmatch(await typed(out))):
            show_problem(out, _MEANINGS[pause.kind])
        decision = "approve" if ruling["yes"] else "reject"
        decisions.append({"call_id": call.call_id, "decision": decision, "reason": ruling["reason"] or ""})
    return {"decisions": decisions}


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
        show_problem(out, "Type y or n.")
    return {"action": "accept" if line.startswith("y") else "decline"}


async def _fill(field: Field, out: Output) -> Any:
    """Ask for a field's value. None leaves it out."""
    out.inform("", form_field(field, numbered=field.is_numbered))
    if field.is_list:
        advise(out, "Put commas between them.")
    while True:
        if line := await _line(out):
            try:
                return field.read(line)
            except ValueError as error:
                show_problem(out, f"That does not fit: {error}.")
        elif field.default is not None or not field.required:
            return field.default
        else:
            show_problem(out, "This field is required.")


async def _line(out: Output) -> str:
    if (line := await typed(out)) == _DECLINE:
        raise _DeclinedError
    return line


DIALOGUES: dict[PauseKind, Callable[[Pause, Output], Awaitable[Reply]]] = {
    "clarification": clarify,
    "approval": decide_calls,
    "unknown_outcome": decide_calls,
    "elicitation": elicit,
    "budget": raise_cap,
}
