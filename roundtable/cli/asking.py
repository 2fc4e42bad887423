"""Putting a run's question to the person at the terminal."""

import asyncio

from roundtable.cli import keyboard
from roundtable.cli.dialogues import DIALOGUES
from roundtable.cli.dialogues.prompting import Reply, object_to
from roundtable.cli.opening import AnyRoundtable
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.pauses import question
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import Pause, Receipt

_POLL_SECONDS = 0.3
_CLOSED = {
    "answered": "This question was answered elsewhere.",
    "expired": "The time for an answer ran out.",
    "cancelled": "The run was cancelled elsewhere.",
}


async def ask(rt: AnyRoundtable, pause: Pause, out: Output) -> bool:
    """Return once the pause is closed, here or elsewhere. False if the person left it open."""
    keyboard.forget_typing()
    out.note("", question(pause))
    while True:
        typing = asyncio.ensure_future(DIALOGUES[pause.kind](pause, out))
        try:
            while not (await asyncio.wait([typing], timeout=_POLL_SECONDS))[0]:
                if news := await _closed(rt, pause):
                    keyboard.forget_typing()
                    out.note("", styled(news, style="yellow"))
                    return True
        finally:
            typing.cancel()
        out.note("")
        try:
            await send(rt, pause, typing.result())
        except EOFError:
            return False
        except InvalidInputError as error:
            object_to(out, error.message)
            continue
        except ConflictError as error:
            out.note(styled(await _closed(rt, pause) or error.message, style="yellow"))
        return True


async def send(rt: AnyRoundtable, pause: Pause, reply: Reply) -> Receipt:
    return await (rt.decide if pause.calls else rt.answer)(pause.id, **reply)


async def _closed(rt: AnyRoundtable, pause: Pause) -> str | None:
    pauses = await rt.pauses(run_id=pause.run_id, status=list(_CLOSED))
    return next((_CLOSED[other.status] for other in pauses if other.id == pause.id), None)
