"""Commands for open questions: listing them, answering many at once, and answering one to go on with its run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

from cyclopts import Parameter, validators

from roundtable.cli import keyboard, status
from roundtable.cli.asking import Answers, assuming, group_of
from roundtable.cli.dialogues import Reply
from roundtable.cli.following import drive
from roundtable.cli.hints import Hint, Hints, option
from roundtable.cli.opening import AnyRoundtable, listed, opened
from roundtable.cli.options import DEFAULTS, BatchName, Detach, Id, Options, Out, Prose, json_value, repeatable
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.pauses import group_list
from roundtable.domain import limits
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError, RoundtableError
from roundtable.domain.inbox import PauseGroup
from roundtable.domain.runs import Receipt, Run
from roundtable.domain.text import counted

_PAGE = 100
_GROUPS_ON_A_PAGE = 20
_NOTHING = "There are no open questions."

Reason = Annotated[str, Prose, Parameter(metavar="TEXT")]
_OPEN_QUESTIONS = "To see the open questions"


async def inbox(
    *,
    batch: BatchName = None,
    user: Id = None,
    answer: bool = False,
    accept_assumptions: bool = False,
    limit: Annotated[int | None, Parameter(metavar="N", validator=validators.Number(gte=1, lt=limits.PAGE))] = None,
    after: Id = None,
    page: Annotated[int, Parameter(metavar="N", validator=validators.Number(gte=1))] = 1,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """List the open questions, with equal ones grouped, and how to answer each.

    Args:
        batch: Only questions of this batch.
        user: Only questions for this user.
        answer: Ask each question at the terminal, once for its whole group, and store the answers.
        accept_assumptions: Go on with the assumption of every clarification that states one.
        limit: List this many questions one by one, the oldest first.
        after: List them one by one after this question, the last of the page before.
        page: Show this page of twenty groups. With --json there are no pages.
    """
    pages = limit is not None or after is not None
    if answer + accept_assumptions + pages > 1:
        raise InvalidInputError("Give only one of --answer, --accept-assumptions, and --limit or --after.")
    if answer and not out.can_ask:
        raise InvalidInputError("--answer needs a terminal, and no --json. Use `answer PAUSE TEXT --all`.")
    if pages:
        await _list_page(batch, user, limit or _PAGE, after, options, out)
    elif answer or accept_assumptions:
        await _answer_many(batch, user, options, out, asking=answer)
    else:
        await _list_groups(batch, user, page, options, out)


async def _list_groups(batch: str | None, user: str | None, page: int, options: Options, out: Output) -> None:
    groups = await listed(options, out, lambda rt: rt.inbox(batch=batch, user_id=user))
    pauses = sorted((pause for group in groups for pause in group.pauses), key=lambda pause: pause.created_at)
    shown = groups[(page - 1) * _GROUPS_ON_A_PAGE : page * _GROUPS_ON_A_PAGE]
    nothing = f"There is no page {page}." if groups else _NOTHING
    out.result(pauses, *(group_list(shown, options.hints, batch) if shown else [styled(nothing)]))
    if (more := len(groups) - page * _GROUPS_ON_A_PAGE) > 0:
        out.suggest("", options.hints.to(f"For {more:,} more", *_again(batch, user), "--page", str(page + 1)))
    if len(pauses) > 1:
        total = styled(f"{len(pauses):,} open, in {counted(len(groups), 'group')}.", style="bold")
        out.suggest("", total, *_shortcuts(groups, options.hints, _again(batch, user)))


async def _list_page(
    batch: str | None, user: str | None, limit: int, after: str | None, options: Options, out: Output
) -> None:
    found = await listed(options, out, lambda rt: rt.pauses(batch=batch, user_id=user, limit=limit + 1, after=after))
    page = found[:limit]
    singles = [PauseGroup(kind=pause.kind, question=pause.question, pauses=[pause]) for pause in page]
    out.result(page, *(group_list(singles, options.hints, batch) if page else [styled(_NOTHING)]))
    if len(found) > limit:
        out.inform(options.hints.to("For more", *_again(batch, user), "--limit", str(limit), "--after", page[-1].id))


async def _answer_many(batch: str | None, user: str | None, options: Options, out: Output, *, asking: bool) -> None:
    async with opened(options, out) as rt:
        groups = await rt.inbox(batch=batch, user_id=user)
        answers = Answers(rt, out)
        out.next_step = options.hints.to("The answers so far are stored. To see the rest", *_again(batch, user))
        if asking and groups:
            await answers.ask_for(groups)
        else:
            await answers.give(assuming(groups), {"action": "decline"})
        left = sum(len(group.pauses) for group in await rt.inbox(batch=batch, user_id=user))
    answers.tell(options.hints)
    if left:
        out.inform(options.hints.to(f"To see the {counted(left, 'question')} still open", *_again(batch, user)))


def _shortcuts(groups: Sequence[PauseGroup], hints: Hints, again: list[str]) -> Iterator[Hint]:
    if keyboard.is_attended():
        yield hints.to("To be asked each in turn", *again, "--answer")
    if assumed := assuming(groups):
        yield hints.to(f"To accept {counted(len(assumed), 'stated assumption')}", *again, "--accept-assumptions")


def _again(batch: str | None, user: str | None) -> list[str]:
    return ["inbox", *option("--batch", batch), *option("--user", user)]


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
    standing: bool = False,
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
        standing: With --all and --batch, also give this answer whenever the batch asks the same later.
    """
    if decline and (text is not None or data is not None):
        raise InvalidInputError("Give either your answer, or --decline to go on without one.")
    if batch is not None and not whole_group:
        raise InvalidInputError("--batch limits --all. Give both, or neither.")
    if standing and batch is None:
        raise InvalidInputError("--standing goes with --all and --batch.")
    reply: Reply = {"text": text, "action": "decline" if decline else "accept", "data": json_value("--data", data)}
    if whole_group:
        return await _answer_group(pause, reply | {"standing": standing}, batch, options, out)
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
        answers = Answers(rt, out)
        await answers.give_all(await group_of(rt, pause_id, batch), reply, batch)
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
