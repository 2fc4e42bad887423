"""Putting the result together from the state and the journal."""

import re
from typing import Any

from roundtable.domain.runs import Absence, Dissent, Position, Result
from roundtable.domain.text import excerpt
from roundtable.models.prose import POSITION_CHARS, Prose, read_prose
from roundtable.workflow.decision import match_seat, read_decision
from roundtable.workflow.labels import seats_named
from roundtable.workflow.positions import position_of
from roundtable.workflow.state import MANAGER_DISPATCH, VALIDATION, RoundtableState
from roundtable.workflow.synthesis import chair_labels
from roundtable.workflow.turns import Adapter, RecordedTurn
from roundtable.workflow.vote import NO_DISSENT_LINE, Tally, current_tally

_NOBODY = re.compile(r"\W*(none|no|nobody|nothing|n/?a|无|没有|なし|aucune?|keine[rs]?|ningun[oa]|нет)\b|\W*\Z", re.I)


def prose_of(stage: str, recorded: RecordedTurn) -> Prose:
    """What a person should see of a turn. Of the turns that are JSON, only a direct answer shows."""
    if stage == MANAGER_DISPATCH:
        decision = read_decision(recorded.text, cut_off=recorded.cut_off)
        return read_prose(decision.answer if decision and decision.kind == "direct" else "", asked=False)
    return Prose("") if stage == VALIDATION else recorded.prose


def answer_of(state: RoundtableState, adapter: Adapter) -> tuple[RecordedTurn, Prose]:
    recorded = _recorded(adapter, state.answer_key)
    return recorded, prose_of(MANAGER_DISPATCH, recorded) if state.stop_reason == "direct" else recorded.prose


def conclude(state: RoundtableState, adapter: Adapter, data: Any) -> Result:
    assert state.stop_reason
    _, prose = answer_of(state, adapter)
    if not state.drafts:
        tally = current_tally(state, _direct_verdict(state, prose))
    elif state.vote or state.stop_reason == "budget":
        tally = current_tally(state)
        _warn_about_vote(state, tally, prose)
    else:
        tally = _chairs_tally(state, prose)
    return Result(
        answer=prose.text,
        verdict=tally.verdict,
        data=data,
        agreement=tally.agreement,
        positions=_positions(state, adapter),
        dissent=[Dissent(seat=seat, position=_stand(state, adapter, seat)) for seat in tally.dissenters],
        ranking=state.ranking,
        absent=[Absence(seat=seat, reason=reason) for seat, reason in state.absent.items()],
        assumptions=state.assumptions,
        warnings=state.warnings,
        stop_reason=state.stop_reason,
    )


def _direct_verdict(state: RoundtableState, prose: Prose) -> str | None:
    # Without an ANSWER line, only a bare answer such as "42" is safe to read as a vote.
    bare = state.vote and len(prose.text) <= POSITION_CHARS
    return position_of(prose.answer or (prose.text if bare else None), state.vote)


def _warn_about_vote(state: RoundtableState, tally: Tally, prose: Prose) -> None:
    if tally.abstained:
        state.warn(f"No position could be read from {', '.join(tally.abstained)}, which counts as abstaining.")
    chairs = position_of(prose.answer, state.vote)
    if state.vote and tally.verdict is not None and chairs not in (None, tally.verdict):
        state.warn(f"The chair's text concludes {chairs}, but the vote's verdict is {tally.verdict}.")


def _chairs_tally(state: RoundtableState, prose: Prose) -> Tally:
    """Count by what the chair says about dissent, since code cannot compare prose."""
    named = _dissenters(state, prose.dissent)
    if named is None:
        state.warn(NO_DISSENT_LINE)
    return current_tally(state, prose.answer, named)


def _dissenters(state: RoundtableState, line: str | None) -> list[str] | None:
    if line is None:
        return None
    if exception := re.match(r"\W*no(?:ne|body)\W+(?:except|but|apart from|other than)(?: for)? (.*)", line, re.I):
        line = exception[1]
    elif _NOBODY.match(line):
        return []
    by_id = [seat for name in line.split(",") if (seat := match_seat(name, list(state.drafts)))]
    return seats_named(line, chair_labels(state)) or by_id or None


def _positions(state: RoundtableState, adapter: Adapter) -> list[Position]:
    return [
        Position(seat=seat, round=number, position=position_of(recorded.prose.answer, state.vote))
        for number in range(1, state.round + 1)
        for seat in state.seat_agent_ids
        if (recorded := adapter.recall(state.key(seat, round=number)))
    ]


def _stand(state: RoundtableState, adapter: Adapter, seat: str) -> str:
    draft = state.drafts[seat]
    return draft.position or excerpt(_recorded(adapter, draft.key).prose.text, POSITION_CHARS)


def _recorded(adapter: Adapter, key: str | None) -> RecordedTurn:
    recorded = adapter.recall(key or "")
    assert recorded, f"the checkpoint names {key}, which the journal lacks"
    return recorded
