"""The open questions: listing them, and answering many at once."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from cyclopts import Parameter, validators

from roundtable.cli import keyboard
from roundtable.cli.asking import Answers, assuming
from roundtable.cli.hints import Hint, Hints, option
from roundtable.cli.opening import listed, opened
from roundtable.cli.options import DEFAULTS, BatchName, Id, Options, Out
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.pauses import group_list
from roundtable.domain import limits
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.inbox import PauseGroup
from roundtable.domain.text import counted

_PAGE = 100
_NOTHING = "There are no open questions."


async def inbox(
    *,
    batch: BatchName = None,
    user: Id = None,
    answer: bool = False,
    accept_assumptions: bool = False,
    limit: Annotated[int | None, Parameter(metavar="N", validator=validators.Number(gte=1, lt=limits.PAGE))] = None,
    after: Id = None,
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
        await _list_groups(batch, user, options, out)


async def _list_groups(batch: str | None, user: str | None, options: Options, out: Output) -> None:
    groups = await listed(options, out, lambda rt: rt.inbox(batch=batch, user_id=user))
    pauses = sorted((pause for group in groups for pause in group.pauses), key=lambda pause: pause.created_at)
    out.result(pauses, *(group_list(groups, options.hints, batch) if groups else [styled(_NOTHING)]))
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
