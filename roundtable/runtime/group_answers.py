"""One answer for all equal questions, and for those that a batch asks later."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError
from roundtable.domain.inbox import PauseGroup, form_of, grouped, offers, wording_of
from roundtable.domain.runs import Pause, Receipt
from roundtable.domain.text import excerpt
from roundtable.runtime import access, answers, batches, queries
from roundtable.runtime.answer_forms import Reply, content_of
from roundtable.runtime.services import Services
from roundtable.runtime.views import pause_view
from roundtable_store import Store
from roundtable_store.runs import RunFilter
from roundtable_store.transaction import Transaction


class GroupAnswer(NamedTuple):
    """`question` is its text, or the id of one pause that asks it."""

    question: object
    reply: Reply
    batch: str | None = None
    standing: bool = False


async def answer_all(services: Services, given: GroupAnswer, who: Principal | None, key: str | None) -> list[Receipt]:
    """Answer the open questions that are equal to this one, in one commit."""
    store = services.store
    question = inputs.text("question", given.question, limits.TASK_CHARS)
    batch = inputs.name("batch", given.batch)
    where = RunFilter(batch=batch, user_id=who.user_id, tenant_id=who.tenant_id) if who else RunFilter(batch=batch)
    if given.standing and batch is None:
        raise InvalidInputError("A standing answer is for one batch. Name the batch.")
    if batch:
        await batches.require_batch(store, batch)
    asking = await _asking(store, question, given.reply, where, who, key)
    if asking and asking.calls:
        raise InvalidInputError("Tool calls are decided one question at a time. Approve or reject them.")
    if given.standing and batch:
        await _let_stand(store, batch, question, asking, given.reply)
    elif asking is None:
        raise NotFoundError(f"No open question asks '{excerpt(question, 80)}'. The inbox lists those that are open.")
    if asking is None:
        return []
    # Listed after a standing answer is stored, so that no question opens unseen between the two.
    equal = [
        pause.id
        for pause in await _candidates(store, where, key)
        if (pause.user_id, wording_of(pause.question), form_of(pause))
        == (asking.user_id, wording_of(asking.question), form_of(asking))
    ]
    rows = await store.pauses.by_ids(equal)
    return await answers.answer_together(services, rows, given.reply, key, who.via if who else None)


def standing_reply(settings: Mapping[str, Any], pause: Pause) -> Reply | None:
    """The reply that a batch with these settings has ready for the pause."""
    if pause.kind != "clarification":
        return None
    for standing in reversed(settings.get("standing_answers", ())):
        reply = Reply(*standing["reply"])
        # One that was given before anything asked must not be forced on a question with other options.
        fits = (
            standing["form"] == form_of(pause) if standing["form"] else not pause.options or offers(pause, reply.text)
        )
        if fits and standing["wording"] == wording_of(pause.question):
            return reply
    return None


async def _candidates(store: Store, where: RunFilter, key: str | None) -> list[Pause]:
    """The open pauses, and those that an earlier try of this request has answered."""
    answered = await store.pauses.answered_with(key, where) if key else []
    return [*(pause_view(*row) for row in answered), *[pause async for pause in queries.open_pauses(store, where)]]


async def _asking(
    store: Store, question: str, reply: Reply, where: RunFilter, who: Principal | None, key: str | None
) -> Pause | None:
    """One of the pauses that are meant."""
    candidates = await _candidates(store, where, key)
    if groups := grouped(pause for pause in candidates if wording_of(pause.question) == wording_of(question)):
        return _only(groups, reply).pauses[0]
    if not question.isalnum() or not await store.pauses.with_prefix(question, access.visible_to(who)):
        return None
    row = await access.own_pause(store, who, question)
    if named := next((pause for pause in candidates if pause.id == row.id), None):
        return named
    if row.status == "open":
        raise InvalidInputError(f"This question is not one of the batch '{where.batch}'.")
    raise ConflictError("This question is no longer open.", code="pause_not_open")


def _only(groups: Sequence[PauseGroup], reply: Reply) -> PauseGroup:
    meant = groups if len(groups) == 1 else [group for group in groups if offers(group.pauses[0], reply.text)]
    if len(meant) == 1:
        return meant[0]
    firsts = (group.pauses[0] for group in groups[:5])
    kinds = "; ".join(f"{one.id} ({', '.join(one.options or one.missing_fields) or one.user_id})" for one in firsts)
    raise InvalidInputError(
        f"{len(groups)} different questions have these words. Name one by a pause's id: {kinds}.",
        code="ambiguous_question",
    )


async def _let_stand(store: Store, batch: str, question: str, asking: Pause | None, reply: Reply) -> None:
    if asking and asking.kind != "clarification":
        raise InvalidInputError("Only a clarification can have a standing answer.")
    if asking:
        (row,) = await store.pauses.by_ids([asking.id])
        content = content_of(row, reply)
        reply = Reply(content["text"], content["action"], content["data"])
    else:
        reply = Reply(inputs.text("answer", reply.text, limits.ANSWER_CHARS))
    about = {"wording": wording_of(asking.question if asking else question), "form": asking and form_of(asking)}

    async def change(tx: Transaction) -> None:
        row = await tx.batch(batch)
        others = [one for one in row.settings.get("standing_answers", ()) if not about.items() <= one.items()]
        row.settings = row.settings | {"standing_answers": [*others, about | {"reply": list(reply)}]}

    await store.writer.write(change)
