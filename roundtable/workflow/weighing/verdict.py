"""The count of a table that has one verdict, weighed if the table has a calibration."""

from collections.abc import Iterable

from roundtable.domain.calibration import VERDICT
from roundtable.workflow.positions import counted_position
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.turns import Adapter
from roundtable.workflow.vote import Count, count
from roundtable.workflow.weighing.judging import Judgement, judge
from roundtable.workflow.weighing.subjects import Votes


def opening_positions(state: RoundtableState, adapter: Adapter, seats: Iterable[str]) -> dict[str, str]:
    """The position of each of these seats that took one in the first round."""
    drafts = {seat: draft for seat in seats if (draft := adapter.recall(state.key(seat, round=1)))}
    return {seat: held for seat, draft in drafts.items() if (held := counted_position(state, adapter.recall, draft))}


def judgement_of(state: RoundtableState, adapter: Adapter) -> Judgement | None:
    if not (adapter.calibration and state.drafts):
        return None
    last = {seat: draft.position for seat, draft in state.drafts.items() if draft.position is not None}
    first = last if state.round == 1 else opening_positions(state, adapter, state.drafts)
    return judge(state, adapter, {VERDICT: Votes(last, first)})


def deciding_count(state: RoundtableState, adapter: Adapter) -> Count:
    judgement = judgement_of(state, adapter)
    held = {seat: draft.position for seat, draft in state.drafts.items()}
    return count(held, favoured=judgement.favoured(VERDICT) if judgement else ())
