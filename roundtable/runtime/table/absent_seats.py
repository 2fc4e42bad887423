"""Asking a run's absent seats after all, and making again only what followed from their absence."""

from roundtable.runtime import entries
from roundtable.runtime.execution.journal import Journal
from roundtable.workflow.state import RoundtableState, place_of
from roundtable_store.journal import Entry


def last_failures(state: RoundtableState, journal: Journal) -> list[Entry]:
    """For each absent seat, the failure of the last turn that it was asked for."""
    failures = []
    for seat in state.absent:
        turns = (journal.get(state.key(seat, round=number)) for number in range(state.round, 0, -1))
        if (last := next(filter(None, turns), None)) and last.kind == entries.FAILURE:
            failures.append(last)
    return failures


def first_missed_round(state: RoundtableState, journal: Journal) -> int:
    """The earliest round since which one of the absent seats has not answered."""
    missed = [state.round]
    for seat in state.absent:
        for number in range(state.round, 0, -1):
            if turn := journal.get(state.key(seat, round=number)):
                if turn.kind != entries.FAILURE:
                    break
                missed.append(number)
    return min(missed)


def outdated_turns(state: RoundtableState, journal: Journal) -> set[str]:
    """The places of the turns to make again, for a state at the start of a round in which seats were absent."""
    seats = state.selected_seat_agent_ids
    absent = [seat for seat in seats if (turn := journal.get(state.key(seat))) and turn.kind == entries.FAILURE]
    # Seats that speak in turn read those before them.
    in_turn = (state.dispatch_plan or {}).get("execution_mode") == "sequential"
    readers = seats[seats.index(absent[0]) + 1 :] if in_turn and absent else []

    def is_outdated(entry: Entry) -> bool:
        number, agent_id, *detail = place_of(entry.key).split("/")
        if int(number[1:]) != state.round:
            return int(number[1:]) > state.round
        if agent_id in absent and agent_id not in readers:
            return entry.kind == entries.FAILURE
        return agent_id not in seats or agent_id in readers or detail == ["rank"]

    return {place_of(entry.key) for entry in journal.turns() if is_outdated(entry)}
