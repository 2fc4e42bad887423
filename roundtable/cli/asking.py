"""Putting questions to the person at the terminal, and storing the answers."""

import asyncio
from collections.abc import Iterable, Sequence

from roundtable.cli import keyboard
from roundtable.cli.dialogues import DIALOGUES, Reply, advise, show_problem
from roundtable.cli.hints import Hints
from roundtable.cli.opening import AnyRoundtable
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.pauses import askers, how_to_go_on, question, representative
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.inbox import PauseGroup
from roundtable.domain.runs import Pause, Receipt, Run
from roundtable.domain.text import counted

_POLL_SECONDS = 0.3
_WHY_CLOSED = {
    "answered": "This question was answered elsewhere.",
    "expired": "The time for an answer ran out.",
    "cancelled": "The run was cancelled elsewhere.",
}

_CLOSED = ("pause_not_open", "pause_expired")


async def ask(rt: AnyRoundtable, pause: Pause, out: Output) -> bool:
    """Return once the pause is closed, here or elsewhere. False if the person left it open."""
    keyboard.forget_typing()
    out.inform("", question(pause))
    while True:
        typing = asyncio.ensure_future(DIALOGUES[pause.kind](pause, out))
        try:
            while not (await asyncio.wait([typing], timeout=_POLL_SECONDS))[0]:
                if news := await _closed(rt, pause):
                    keyboard.forget_typing()
                    out.inform("", styled(news, style="yellow"))
                    return True
        finally:
            typing.cancel()
        out.inform("")
        try:
            await send(rt, pause, typing.result())
        except EOFError:
            return False
        except InvalidInputError as error:
            show_problem(out, error.message)
            continue
        except ConflictError as error:
            out.inform(styled(await _closed(rt, pause) or error.message, style="yellow"))
        return True


async def send(rt: AnyRoundtable, pause: Pause, reply: Reply) -> Receipt:
    return await (rt.decide if pause.calls else rt.answer)(pause.id, **reply)


async def _closed(rt: AnyRoundtable, pause: Pause) -> str | None:
    pauses = await rt.pauses(run_id=pause.run_id, status=list(_WHY_CLOSED))
    return next((_WHY_CLOSED[other.status] for other in pauses if other.id == pause.id), None)


class Answers:
    """The answers that one command gives to many questions. They are only stored, so nothing is spent."""

    def __init__(self, rt: AnyRoundtable, out: Output) -> None:
        self._rt = rt
        self._out = out
        self._runs: dict[str, Run] = {}
        self._closed: list[str] = []
        self._raised_cap = False

    async def give(self, pauses: Iterable[Pause], reply: Reply) -> None:
        for pause in pauses:
            try:
                receipt = await send(self._rt, pause, reply)
            except ConflictError as error:
                if error.code not in _CLOSED:
                    raise
                self._closed.append(pause.id)
            else:
                self._runs[pause.id] = receipt.run
                self._raised_cap |= pause.cap == "batch" and reply.get("action") != "decline"

    async def give_all(self, group: PauseGroup, reply: Reply, batch: str | None) -> None:
        """Answer the whole group in one commit."""
        receipts = await self._rt.answer_all(group, batch=batch, **reply)
        runs = {receipt.run.id: receipt.run for receipt in receipts}
        self._runs |= {pause.id: runs[pause.run_id] for pause in group.pauses if pause.run_id in runs}
        self._closed += [pause.id for pause in group.pauses if pause.run_id not in runs]
        self._raised_cap |= group.pauses[0].cap == "batch" and reply.get("action") != "decline"

    async def ask_for(self, groups: Sequence[PauseGroup]) -> None:
        advise(self._out, "Ctrl-D skips a question. Ctrl-C stops, and keeps the answers so far.")
        for number, group in enumerate(groups, start=1):
            keyboard.forget_typing()
            place = styled(f"Question {number:,} of {len(groups):,}", style="bold")
            self._out.inform("", place, askers(group), question(representative(group)))
            await self._ask(group)
        self._out.inform("")

    def tell(self, hints: Hints) -> None:
        late = f" {counted(len(self._closed), 'question')} had closed meanwhile." if self._closed else ""
        self._out.result(
            {"answered": list(self._runs), "closed": self._closed},
            styled(f"Stored {counted(len(self._runs), 'answer')}.{late}"),
        )
        self._out.inform(*how_to_go_on(list(self._runs.values()), hints))
        if self._raised_cap:
            self._out.inform(styled("Leave out the old --max-cost or --max-tokens, which would lower the cap again."))

    async def _ask(self, group: PauseGroup) -> None:
        pause = representative(group)
        while True:
            try:
                return await self.give(group.pauses, await DIALOGUES[pause.kind](pause, self._out))
            except EOFError:
                return advise(self._out, "Skipped.")
            except InvalidInputError as error:
                show_problem(self._out, error.message)


def assuming(groups: Iterable[PauseGroup]) -> list[Pause]:
    """The clarifications that state an assumption. To decline any other kind decides much more."""
    return [pause for group in groups if group.kind == "clarification" for pause in group.pauses if pause.assumption]


async def group_of(rt: AnyRoundtable, pause_id: str, batch: str | None) -> PauseGroup:
    pause = await rt.pause(pause_id)
    for group in await rt.inbox(user_id=pause.user_id, batch=batch):
        if any(other.id == pause.id for other in group.pauses):
            return group
    if pause.status == "open" and batch is not None:
        raise InvalidInputError(f"This question is not one of the batch '{batch}'.")
    raise ConflictError("This question is no longer open.", code="pause_not_open")
