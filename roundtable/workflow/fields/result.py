"""The outcome of a vote on fields: the data, and each field with its tally and its quotes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from roundtable.domain.runs import Dissent, FieldResult, Position, Tally
from roundtable.domain.text import excerpt
from roundtable.models.prose import POSITION_CHARS
from roundtable.workflow.fields.counting import about, strength
from roundtable.workflow.fields.evidence import Evidence, distinct
from roundtable.workflow.fields.schema import Field
from roundtable.workflow.fields.standings import Standing, repair_key
from roundtable.workflow.fields.values import in_words, without_refused_nulls
from roundtable.workflow.state import SEAT_ROUND, RoundtableState
from roundtable.workflow.turns import Adapter, StepFailedError
from roundtable.workflow.vote import Count


def checked_data(state: RoundtableState, adapter: Adapter, standing: Standing) -> dict[str, Any]:
    """The winning values as the output schema takes them. Fails rather than make one up."""
    data = _data(standing)
    if not any(standing.claims.values()):
        problems = ["No seat's reply held a value that could be counted."]
    else:
        problems = list(missing_values(standing).values()) or adapter.output_problems(data)
    if problems:
        # None once the round is over, since a resume then starts after it.
        seats = state.selected_seat_agent_ids if state.stage == SEAT_ROUND else []
        keys = [key for seat in seats for key in (state.key(seat), repair_key(state, seat, state.round))]
        raise StepFailedError("invalid_output", f"The data does not fit output_schema. {' '.join(problems)}", keys)
    return data


def missing_values(standing: Standing) -> dict[str, str]:
    """Why each required field that cannot be null has no value."""
    data = _data(standing)
    return {
        name: f"The seats found no value for '{name}', which is required and cannot be null."
        for name, field in standing.whole.parts.items()
        if field.is_required and name not in data
    }


def summary(standing: Standing) -> str:
    """The answer, where no chair writes one."""
    return "\n".join(f"- {name}: {in_words(counted.value)}" for name, counted in standing.counts.items())


async def field_outcome(state: RoundtableState, adapter: Adapter, history: Sequence[Standing]) -> dict[str, Any]:
    """The parts of a `Result` that the vote on fields decides. The row is as agreed as its least agreed field."""
    standing = history[-1]
    data = _data(standing)
    evidence = await Evidence.check(adapter, standing)
    judgement = standing.judgement
    fields = {
        name: FieldResult(
            value=data.get(name),
            tally=_tally(state, counted.counted, tied=counted.is_tied),
            citations=evidence.citations(name),
            supported=evidence.is_supported(name),
            confidence=judgement.confidence_in(name) if judgement else None,
            rounds=[one.positions(name) for one in history[1:]],
        )
        for name, counted in standing.counts.items()
    }
    state.warn(*_warnings(evidence, fields))
    least = _least_agreed(standing)
    return {
        "data": data,
        "fields": fields,
        "confidence": judgement and judgement.confidence,
        "accepted": judgement and judgement.is_accepted,
        "agreement": least.agreement,
        "tally": _tally(state, least, tied=any(field.tally.tied for field in fields.values())),
        "positions": list(_positions(state, adapter, history)),
        "dissent": list(_dissent(standing)),
        "citations": distinct(one for field in fields.values() for one in field.citations),
    }


def _least_agreed(standing: Standing) -> Count:
    """The count that speaks for the row. A row is not unanimous if every seat abstained on one of its fields."""
    counts = [about(name, one.counted) for name, one in standing.counts.items()]
    least = min(counts, key=strength)
    return next((one for one in counts if not one.voters), least) if least.unanimous else least


def _data(standing: Standing) -> dict[str, Any]:
    whole = standing.whole
    values = {name: _filled(whole.parts[name], counted.value) for name, counted in standing.counts.items()}
    return without_refused_nulls(whole, values)


def _filled(field: Field, value: Any) -> Any:
    """An object that must be there and cannot be null says in its parts that nothing was reported."""
    if not field.parts or not (
        isinstance(value, dict) or (value is None and field.is_required and not field.accepts(None))
    ):
        return value
    parts = {name: _filled(part, (value or {}).get(name)) for name, part in field.parts.items()}
    filled = without_refused_nulls(field, parts)
    return filled if value is not None or field.accepts(filled) else None


def _tally(state: RoundtableState, counted: Count, *, tied: bool) -> Tally:
    return Tally(
        positions=counted.positions,
        abstained=counted.abstained,
        absent=list(state.absent),
        tied=tied,
        counted_by="code",
        spared=state.spared,
    )


def _warnings(evidence: Evidence, fields: dict[str, FieldResult]) -> Iterator[str]:
    counts = evidence.standing.counts
    if tied := [name for name, counted in counts.items() if counted.is_tied]:
        yield f"The vote is tied on {', '.join(tied)}. The value is that of the seat listed first."
    if outweighed := [name for name, one in counts.items() if one.counted.outweighs]:
        yield f"On {', '.join(outweighed)}, the calibration's weights favour a value that has fewer votes than another."
    if unread := [name for name, one in counts.items() if not any(leaf.counted.voters for leaf in one.leaves)]:
        yield f"No seat gave a usable value for {', '.join(unread)}. That does not show that the sources have none."
    if unsupported := [name for name, field in fields.items() if field.supported is False]:
        yield f"No quote from the sources supports {', '.join(unsupported)}."
    abstained = _grouped(evidence.standing, lambda seat, name: seat in counts[name].abstainers)
    for names, seats in abstained.items():
        yield f"No value could be read from {', '.join(seats)} for {names}, which counts as abstaining."
    misquoted = _grouped(
        evidence.standing, lambda seat, name: not all(c.verified for c in evidence.given_by([seat], name))
    )
    for names, seats in misquoted.items():
        yield f"What {', '.join(seats)} quoted for {names} could not be verified."


def _grouped(standing: Standing, applies: Callable[[str, str], bool]) -> dict[str, list[str]]:
    """The seats to which something applies, under the list of the fields for which it does."""
    groups: dict[str, list[str]] = {}
    for seat in standing.claims:
        if names := ", ".join(name for name in standing.counts if applies(seat, name)):
            groups.setdefault(names, []).append(seat)
    return groups


def _positions(state: RoundtableState, adapter: Adapter, history: Sequence[Standing]) -> Iterator[Position]:
    """Each seat's values in each round in which it spoke: those ever in dispute, or else all."""
    names = dict.fromkeys(name for standing in history for name in standing.disputed) or history[0].whole.parts
    for number, standing in enumerate(history[1:], start=1):
        for seat in standing.claims:
            if adapter.recall(state.key(seat, round=number)):
                yield Position(seat=seat, round=number, position=_stand(standing, seat, names) or None)


def _dissent(standing: Standing) -> Iterable[Dissent]:
    for seat in standing.claims:
        if names := [name for name, counted in standing.counts.items() if seat in counted.dissenters]:
            yield Dissent(seat=seat, position=_stand(standing, seat, names))


def _stand(standing: Standing, seat: str, names: Collection[str]) -> str:
    claims = standing.claims[seat]
    values = (f"{name}: {excerpt(in_words(claims[name].value), POSITION_CHARS)}" for name in names if name in claims)
    return "; ".join(values)
