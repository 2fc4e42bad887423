"""Commands that close a pause, and then drive its run on."""

from contextlib import suppress
from typing import Annotated, NamedTuple

from cyclopts import Parameter

from roundtable.cli import status
from roundtable.cli.asking import Answers, group_of
from roundtable.cli.dialogues import Reply
from roundtable.cli.following import drive
from roundtable.cli.hints import Hints
from roundtable.cli.opening import AnyRoundtable, opened
from roundtable.cli.options import DEFAULTS, BatchName, Detach, Options, Out, Prose, json_value, repeatable
from roundtable.cli.output import Output
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError, RoundtableError
from roundtable.domain.runs import Receipt, Run

Reason = Annotated[str, Prose, Parameter(metavar="TEXT")]
_OPEN_QUESTIONS = "To see the open questions"


class _Decision(NamedTuple):
    # The starts of the approved calls' ids, or None for all.
    approved: list[str] | None
    reason: str


async def answer(
    pause: str,
    text: Annotated[str | None, Prose] = None,
    /,
    *,
    data: Annotated[str | None, Parameter(metavar="JSON")] = None,
    decline: bool = False,
    whole_group: Annotated[bool, Parameter(name="--all")] = False,
    batch: BatchName = None,
    detach: Detach = False,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Answer a run's question, and go on with the run.

    Args:
        pause: The question's id, as inbox shows it.
        text: Your answer. A request to visit a page needs none, unless it is a login.
        data: The fields of a form, as a JSON object.
        decline: Give no answer, and go on with the assumption, or without.
        whole_group: Answer every open question that asks the same. The answers are only stored.
        batch: With --all, only those of this batch.
    """
    if decline and (text is not None or data is not None):
        raise InvalidInputError("Give either your answer, or --decline to go on without one.")
    if batch is not None and not whole_group:
        raise InvalidInputError("--batch limits --all. Give both, or neither.")
    reply: Reply = {"text": text, "action": "decline" if decline else "accept", "data": json_value("--data", data)}
    if whole_group:
        return await _answer_group(pause, reply, batch, options, out)
    return await _go_on(pause, reply, options, out, detach=detach)


async def approve(
    pause: str,
    /,
    *,
    only: Annotated[list[str] | None, repeatable("CALL_ID")] = None,
    reason: Reason = "",
    detach: Detach = False,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Let a run's tool calls run, or run an interrupted one again, and go on with the run.

    Args:
        pause: The question's id, as inbox shows it.
        only: Approve this call, and reject those not named. It may be repeated.
        reason: Why. The model reads it for each call that is rejected.
    """
    return await _go_on(pause, _Decision(only or None, reason), options, out, detach=detach)


async def reject(
    pause: str, /, *, reason: Reason = "", detach: Detach = False, options: Options = DEFAULTS, out: Out
) -> int:
    """Refuse a run's tool calls, or skip an interrupted one, and go on with the run.

    Args:
        pause: The question's id, as inbox shows it.
        reason: Why, for the model to read.
    """
    return await _go_on(pause, _Decision([], reason), options, out, detach=detach)


async def _answer_group(pause_id: str, reply: Reply, batch: str | None, options: Options, out: Output) -> int:
    async with opened(options, out) as rt:
        out.next_step = options.hints.to(_OPEN_QUESTIONS, "inbox")
        group = await group_of(rt, pause_id, batch)
        if group.pauses[0].calls:
            raise InvalidInputError("Tool calls are decided one question at a time. Use approve or reject.")
        answers = Answers(rt, out)
        await answers.give(group.pauses, reply)
    answers.tell(options.hints)
    return status.DONE


async def _go_on(pause_id: str, reply: Reply | _Decision, options: Options, out: Output, *, detach: bool) -> int:
    kept = "Your decision is stored." if isinstance(reply, _Decision) else "Your answer is stored."
    async with opened(options, out) as rt:
        storing = _store(rt, pause_id, reply, options.hints, out)
        return await drive(rt, storing, out, options.hints, kept=kept, detach=detach)


async def _store(rt: AnyRoundtable, pause_id: str, reply: Reply | _Decision, hints: Hints, out: Output) -> Run:
    try:
        receipt = await (_decide(rt, pause_id, reply) if isinstance(reply, _Decision) else rt.answer(pause_id, **reply))
    except (NotFoundError, ConflictError) as error:
        is_late = error.code == "pause_expired"
        out.next_step = hints.to("To find its run", "runs") if is_late else hints.to(_OPEN_QUESTIONS, "inbox")
        raise
    except InvalidInputError:
        with suppress(RoundtableError):  # The id itself may be what is wrong.
            run_id = (await rt.pause(pause_id)).run_id
            out.next_step = hints.to("To see the question, and how to answer it", "show", run_id)
        raise
    return receipt.run


async def _decide(rt: AnyRoundtable, pause_id: str, decision: _Decision) -> Receipt:
    approved = known = [call.call_id for call in (await rt.pause(pause_id)).calls]
    if known and decision.approved is not None:  # The library refuses a pause with no calls.
        approved = [_call_id(prefix, known) for prefix in decision.approved]
    decisions = [
        {"call_id": call_id, "decision": "approve" if call_id in approved else "reject", "reason": decision.reason}
        for call_id in known
    ]
    return await rt.decide(pause_id, decisions)


def _call_id(prefix: str, known: list[str]) -> str:
    matches = [call_id for call_id in known if prefix and call_id.startswith((prefix, f"call_{prefix}"))]
    if len(matches) != 1:
        raise InvalidInputError(
            f"--only '{prefix}' matches {'more than one' if matches else 'no'} call of this pause. "
            f"Its calls are: {', '.join(known)}.",
            code="invalid_approval_response",
        )
    return matches[0]
