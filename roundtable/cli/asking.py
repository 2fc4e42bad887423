"""Putting a run's question to the person at the terminal."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import roundtable
from roundtable.cli import keyboard
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.pauses import numbered_options, question
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import Pause, PauseKind

_POLL_SECONDS = 0.3
_CLOSED = {
    "answered": "This question was answered elsewhere.",
    "expired": "The time for an answer ran out.",
    "cancelled": "The run was cancelled elsewhere.",
}

# The keywords of `Roundtable.answer`, or None at the end of input.
Reply = dict[str, Any] | None


async def ask(rt: "roundtable.Roundtable", pause: Pause, out: Output) -> bool:
    """Return once the pause is closed, here or elsewhere. False if the person left it open."""
    keyboard.forget_typing()
    out.note("", question(pause))
    while True:
        typing = asyncio.ensure_future(_DIALOGUES[pause.kind](pause, out))
        try:
            while not (await asyncio.wait([typing], timeout=_POLL_SECONDS))[0]:
                if news := await _closed(rt, pause):
                    keyboard.forget_typing()
                    out.note("", styled(news, style="yellow"))
                    return True
        finally:
            typing.cancel()
        out.note("")
        if (reply := typing.result()) is None:
            return False
        try:
            await rt.answer(pause.id, **reply)
        except InvalidInputError as error:
            out.note(styled(error.message, style="red"))
            continue
        except ConflictError as error:
            out.note(styled(await _closed(rt, pause) or error.message, style="yellow"))
        return True


async def _closed(rt: "roundtable.Roundtable", pause: Pause) -> str | None:
    pauses = await rt.pauses(run_id=pause.run_id, status=list(_CLOSED))
    return next((_CLOSED[other.status] for other in pauses if other.id == pause.id), None)


async def _clarify(pause: Pause, out: Output) -> Reply:
    options = numbered_options(pause)
    advice = "Type a number or your own answer" if options else "Type your answer"
    out.note(styled(advice, ", or press Enter for the assumption." if pause.assumption else ".", style="dim"))
    while True:
        out.stderr.console.print(styled("› ", style="bold cyan"), end="")
        if (line := await keyboard.read_line()) is None:
            return None
        if line:
            return {"text": options.get(line, line)}
        if pause.assumption:
            return {"action": "decline"}


_DIALOGUES: dict[PauseKind, Callable[[Pause, Output], Awaitable[Reply]]] = {"clarification": _clarify}
