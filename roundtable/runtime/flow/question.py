"""A flow's question to a person."""

from collections.abc import Sequence

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError
from roundtable.runtime.flow.calls import misuse
from roundtable.runtime.flow.state import CallKey, FlowRun
from roundtable.workflow.manager import assumption_for
from roundtable.workflow.turns import PausedError


async def answer_to(
    state: FlowRun, question: str, options: Sequence[str], assumption: str | None, call: CallKey
) -> str:
    """The person's answer, or without one the assumption. Raises `PausedError` while the question is not closed."""
    try:
        question = inputs.text("question", question, limits.ANSWER_CHARS)
        choices = [inputs.text("option", one, limits.ANSWER_CHARS) for one in inputs.one_or_many("options", options)]
        assumption = None if assumption is None else inputs.text("assumption", assumption, limits.ANSWER_CHARS)
    except InvalidInputError as error:
        raise misuse(f"The question '{call.name}' cannot be asked. {error.message}") from None
    closed = state.run.closed.clarifications.get(call.place)
    if closed is None:
        asked = {"question": question, "options": choices, "assumption": assumption, "missing_fields": []}
        raise PausedError([{"key": call.place, "step": call.name, "agent_id": state.flow.name, **asked}])
    if closed.answer is None:
        state.assumptions.add(assumption_for(closed.question, closed.assumption))
        return closed.assumption or ""
    if closed.answer in choices:
        return closed.answer
    # Code will compare it, so "Yes " is the option "yes".
    return next((one for one in choices if one.casefold() == closed.answer.strip().casefold()), closed.answer)
