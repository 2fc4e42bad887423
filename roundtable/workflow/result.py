"""Putting the result together from the state and the journal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from roundtable.domain.runs import Absence, Critique, Dissent, Draft, Position, Result, Tally
from roundtable.domain.text import excerpt
from roundtable.models.prose import POSITION_CHARS, Prose, read_prose
from roundtable.workflow.decision import match_seat, read_decision
from roundtable.workflow.positions import counted_position, line_as_written, normalised, position_in, position_of
from roundtable.workflow.ranking import rankers, ranking_key
from roundtable.workflow.reading.dissent import read_dissent
from roundtable.workflow.state import FLOW, MANAGER_DISPATCH, POSITION, VALIDATION, RoundtableState
from roundtable.workflow.synthesis import chair_labels
from roundtable.workflow.turns import Adapter, RecordedTurn
from roundtable.workflow.vote import NO_DISSENT_LINE, Count, current_count
from roundtable.workflow.weighing.verdict import deciding_count, judgement_of

# The lists of a result whose texts are in the journal.
TEXT_LISTS = ("drafts", "critiques")
# For each of them, its items with a `key` in place of the `text`.
Pointers = Mapping[str, Sequence[Mapping[str, Any]]]


def prose_of(stage: str, recorded: RecordedTurn) -> Prose:
    """What a person should see of a turn. Of the turns that are meant for code, only a direct answer shows."""
    if stage == FLOW:
        return Prose(recorded.text)
    if stage == MANAGER_DISPATCH:
        decision = read_decision(recorded.text, cut_off=recorded.cut_off)
        return read_prose(decision.answer if decision and decision.kind == "direct" else "", asked=False)
    return Prose("") if stage in (POSITION, VALIDATION) else recorded.prose


def answer_of(state: RoundtableState, adapter: Adapter) -> tuple[RecordedTurn, Prose]:
    recorded = _recorded(adapter, state.answer_key)
    return recorded, prose_of(MANAGER_DISPATCH, recorded) if state.stop_reason == "direct" else recorded.prose


def conclude(state: RoundtableState, adapter: Adapter, data: Any) -> Result:
    _, prose = answer_of(state, adapter)
    if not state.drafts:
        counted = current_count(state, _verdict_in(state, prose))
    elif _code_decides(state):
        counted = deciding_count(state, adapter)
        _warn_about_vote(state, counted, prose)
    else:
        counted = _chairs_count(state, prose)
    dissent = [Dissent(seat=seat, position=_stand(state, adapter, seat)) for seat in counted.dissenters]
    judgement = judgement_of(state, adapter)
    return result_with(
        state,
        adapter,
        verdict=counted.verdict,
        data=data,
        agreement=counted.agreement,
        positions=_positions(state, adapter),
        dissent=dissent,
        tally=_tally(state, counted, dissent),
        confidence=judgement and judgement.confidence,
        accepted=adapter.calibration and judgement is not None and judgement.is_accepted,
    )


def result_with(state: RoundtableState, adapter: Adapter, **outcome: Any) -> Result:
    """The result, given the parts that the vote decides."""
    assert state.stop_reason
    pointers = pointers_of(state)
    return Result(
        **outcome,
        answer=answer_of(state, adapter)[1].text,
        ranking=state.ranking,
        absent=[Absence(seat=seat, reason=reason) for seat, reason in state.absent.items()],
        assumptions=state.assumptions,
        warnings=state.warnings,
        stop_reason=state.stop_reason,
        drafts=[Draft(**item) for item in _with_texts(pointers["drafts"], adapter)],
        critiques=[Critique(**item) for item in _with_texts(pointers["critiques"], adapter)],
    )


def pointers_of(state: RoundtableState) -> Pointers:
    drafts = [
        {"seat": seat, "round": state.round_of(draft.key), "key": draft.key} for seat, draft in state.drafts.items()
    ]
    critiques = [
        {"seat": seat, "labels": labels, "key": ranking_key(state, seat)} for seat, labels in rankers(state).items()
    ]
    return {"drafts": drafts, "critiques": critiques}


def recount(state: RoundtableState, result: Result) -> Tally | None:
    """The tally of a result that was stored without one, given its run's last state."""
    is_judged = not _code_decides(state) and NO_DISSENT_LINE not in result.warnings
    named = [dissent.seat for dissent in result.dissent] if is_judged else None
    return _tally(state, current_count(state, result.verdict, named), result.dissent)


def _code_decides(state: RoundtableState) -> bool:
    return bool(state.vote) or state.stop_reason == "budget"


def _tally(state: RoundtableState, counted: Count, dissent: Sequence[Dissent]) -> Tally | None:
    if not state.drafts:
        return None
    by_code = _code_decides(state)
    return Tally(
        positions=counted.positions if by_code else _as_judged(counted, dissent),
        abstained=counted.abstained,
        absent=list(state.absent),
        tied=by_code and len(counted.leaders) > 1,
        counted_by="code" if by_code else "chair",
        spared=state.spared,
    )


def _as_judged(counted: Count, dissent: Sequence[Dissent]) -> dict[str, list[str]]:
    """The backers under the chair's verdict, however they worded it, and the dissenters under their own words."""
    verdict = counted.verdict or ""
    positions = {verdict: counted.backers} if counted.voters else {}
    for one in dissent:
        position = f"{verdict} (in dissent)" if one.position == verdict else one.position
        positions.setdefault(position, []).append(one.seat)
    return positions


def _with_texts(items: Sequence[Mapping[str, Any]], adapter: Adapter) -> Iterator[dict[str, Any]]:
    return ({**item, "text": recorded.prose.text} for item in items if (recorded := adapter.recall(item["key"])))


def _verdict_in(state: RoundtableState, prose: Prose) -> str | None:
    """The verdict of an answer that no count decides: the manager's own, or the chair's."""
    if state.workflow_version >= 2:
        return position_in(prose, state.vote)
    if not state.vote:
        return line_as_written(prose)
    return position_of(prose.answer or (prose.text if len(prose.text) <= POSITION_CHARS else None), state.vote)


def _warn_about_vote(state: RoundtableState, counted: Count, prose: Prose) -> None:
    if counted.abstained:
        state.warn(f"No position could be read from {', '.join(counted.abstained)}, which counts as abstaining.")
    if len(counted.leaders) > 1:
        tied = " and ".join(counted.leaders)
        state.warn(f"The vote is tied between {tied}. The verdict is that of the seat listed first.")
    if counted.outweighs:
        state.warn(f"{counted.most_held[0]} has more votes, but the calibration's weights favour {counted.verdict}.")
    chairs = position_of(prose.answer, state.vote)
    if state.vote and counted.verdict and chairs and normalised(chairs) != normalised(counted.verdict):
        state.warn(f"The chair's text concludes {chairs}, but the vote's verdict is {counted.verdict}.")


def _chairs_count(state: RoundtableState, prose: Prose) -> Count:
    """Count by what the chair says about dissent, since code cannot compare prose."""
    named = _dissenters(state, prose.dissent)
    if named is None:
        state.warn(NO_DISSENT_LINE)
    return current_count(state, _verdict_in(state, prose), named)


def _dissenters(state: RoundtableState, line: str | None) -> list[str] | None:
    if line is None:
        return None
    by_id = [match_seat(name, list(state.drafts)) for name in line.split(",")]
    named = read_dissent(line, chair_labels(state))
    return list(filter(None, by_id)) if named is None and all(by_id) else named


def _positions(state: RoundtableState, adapter: Adapter) -> list[Position]:
    return [
        Position(seat=seat, round=number, position=counted_position(state, adapter.recall, recorded))
        for number in range(1, state.round + 1)
        for seat in state.seats_heard_in(number)
        if (recorded := adapter.recall(state.key(seat, round=number)))
    ]


def _stand(state: RoundtableState, adapter: Adapter, seat: str) -> str:
    draft = state.drafts[seat]
    return draft.position or excerpt(_recorded(adapter, draft.key).prose.text, POSITION_CHARS)


def _recorded(adapter: Adapter, key: str | None) -> RecordedTurn:
    recorded = adapter.recall(key or "")
    assert recorded, f"the checkpoint names {key}, which the journal lacks"
    return recorded
