"""Commands that close a pause, and then drive its run on."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter

from roundtable.cli import status
from roundtable.cli.arguments import json_value
from roundtable.cli.bulk import Answers, group_of
from roundtable.cli.dialogues.prompting import Reply
from roundtable.cli.following import drive
from roundtable.cli.opening import AnyRoundtable, hints_for, opened
from roundtable.cli.options import DEFAULTS, BatchName, Detach, Options, Out, Prose, repeatable
from roundtable.cli.output import Output
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError, RoundtableError
from roundtable.domain.runs import ProposedCall, Receipt, Run

Reason = Annotated[str, Prose, Parameter(metavar="TEXT")]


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
    reply: Reply = {
        "text": text,
        "action": "decline" if decline else "accept",
        "data": json_value("--data", data),
    }
    if whole_group:
        return await _answer_group(pause, reply, batch, options, out)
    return await _go_on(
        pause, lambda rt: rt.answer(pause, **reply), options, out, kept="Your answer is stored.", detach=detach
    )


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

    def approved(calls: Sequence[ProposedCall]) -> list[str]:
        return [_call_id(prefix, calls) for prefix in only] if only else [call.call_id for call in calls]

    return await _decide(pause, approved, reason, options, out, detach=detach)


async def reject(
    pause: str, /, *, reason: Reason = "", detach: Detach = False, options: Options = DEFAULTS, out: Out
) -> int:
    """Refuse a run's tool calls, or skip an interrupted one, and go on with the run.

    Args:
        pause: The question's id, as inbox shows it.
        reason: Why, for the model to read.
    """
    return await _decide(pause, lambda calls: [], reason, options, out, detach=detach)


async def _answer_group(pause_id: str, reply: Reply, batch: str | None, options: Options, out: Output) -> int:
    hints = hints_for(options)
    async with opened(options, out) as rt:
        out.way_on = hints.to("To see the open questions", "inbox")
        group, answers = await group_of(rt, pause_id, batch), Answers(rt, out)
        if group.pauses[0].calls:
            raise InvalidInputError("Tool calls are decided one question at a time. Use approve or reject.")
        await answers.give(group.pauses, reply)
    answers.tell(hints)
    return status.DONE


async def _decide(
    pause_id: str,
    approved: Callable[[Sequence[ProposedCall]], list[str]],
    reason: str,
    options: Options,
    out: Output,
    *,
    detach: bool,
) -> int:
    async def reply(rt: AnyRoundtable) -> Receipt:
        calls = (await rt.pause(pause_id)).calls
        chosen = approved(calls) if calls else []  # The library refuses a pause with no calls.
        return await rt.decide(
            pause_id,
            [
                {"call_id": id_, "decision": "approve" if id_ in chosen else "reject", "reason": reason}
                for id_ in (call.call_id for call in calls)
            ],
        )

    return await _go_on(pause_id, reply, options, out, kept="Your decision is stored.", detach=detach)


async def _go_on(
    pause_id: str,
    reply: Callable[[AnyRoundtable], Awaitable[Receipt]],
    options: Options,
    out: Output,
    *,
    kept: str,
    detach: bool,
) -> int:
    hints = hints_for(options)

    async def store() -> Run:
        try:
            return (await reply(rt)).run
        except (NotFoundError, ConflictError) as error:
            is_late = error.code == "pause_expired"
            out.way_on = (
                hints.to("To find its run", "runs") if is_late else hints.to("To see the open questions", "inbox")
            )
            raise
        except InvalidInputError:
            with suppress(RoundtableError):  # The id itself may be what is wrong.
                run_id = (await rt.pause(pause_id)).run_id
                out.way_on = hints.to("To see the question, and how to answer it", "show", run_id)
            raise

    async with opened(options, out) as rt:
        return await drive(rt, store(), out, hints, kept=kept, detach=detach)


def _call_id(prefix: str, calls: Sequence[ProposedCall]) -> str:
    known = [call.call_id for call in calls]
    matches = [call_id for call_id in known if prefix and call_id.startswith((prefix, f"call_{prefix}"))]
    if len(matches) != 1:
        raise InvalidInputError(
            f"--only '{prefix}' matches {'more than one' if matches else 'no'} call of this pause. "
            f"Its calls are: {', '.join(known)}.",
            code="invalid_approval_response",
        )
    return matches[0]
