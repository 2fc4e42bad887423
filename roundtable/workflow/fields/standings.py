"""Where the seats stand on each field. It follows from the journal, so the checkpoint holds none of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from roundtable.workflow.fields.counting import ABSTAINS, FieldCount, count_field
from roundtable.workflow.fields.replies import Claim, read_reply
from roundtable.workflow.fields.schema import Field, fields_of
from roundtable.workflow.fields.values import compared, shown
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.turns import Adapter, RecordedTurn
from roundtable.workflow.weighing.judging import Judgement, judge
from roundtable.workflow.weighing.subjects import Votes


@dataclass(frozen=True)
class Standing:
    """Each seat's latest claim about each field, after a round. The seats are in the table's order."""

    whole: Field
    claims: Mapping[str, Mapping[str, Claim]]
    # Of the latest standing, if the table has a calibration.
    judgement: Judgement | None = None

    @cached_property
    def counts(self) -> dict[str, FieldCount]:
        return {
            name: count_field(
                field,
                {seat: own[name].value if name in own else ABSTAINS for seat, own in self.claims.items()},
                self.judgement.favoured(name) if self.judgement else (),
            )
            for name, field in self.whole.parts.items()
        }

    def positions(self, name: str) -> dict[str, str]:
        """Each seat's whole value for a field, as a tally spells it."""
        return {seat: shown(own[name].value) for seat, own in self.claims.items() if name in own}

    @property
    def disputed(self) -> list[str]:
        return [name for name, counted in self.counts.items() if counted.dissenters]

    @property
    def open_fields(self) -> list[str]:
        """What a next round asks for: the disputed fields, or all at the start and after a person's note."""
        return self.disputed or list(self.whole.parts)

    @property
    def values(self) -> dict[tuple[str, str], str]:
        """Each seat's value for each field, in the form in which two rounds can be compared."""
        parts = self.whole.parts
        return {
            (seat, name): compared(parts[name], claim.value)
            for seat, own in self.claims.items()
            for name, claim in own.items()
        }


def standings(state: RoundtableState, adapter: Adapter, rounds: int | None = None) -> list[Standing]:
    """The standing at the start, and after each round so far."""
    found = [Standing(fields_of(adapter.output_schema), {})]
    for number in range(1, (state.round if rounds is None else rounds) + 1):
        before = found[-1]
        claims = {}
        for seat in state.seats_heard_in(number):
            if draft := adapter.recall(state.key(seat, round=number)):
                new = _claims_in(
                    before.whole, before.open_fields, draft, adapter.recall(repair_key(state, seat, number))
                )
                claims[seat] = _updated(before.whole, before.claims.get(seat, {}), new)
            elif seat in before.claims:
                claims[seat] = dict(before.claims[seat])
        found.append(Standing(before.whole, claims))
    if adapter.calibration and rounds is None and state.round:
        votes = {name: Votes(found[-1].positions(name), found[1].positions(name)) for name in found[0].whole.parts}
        found[-1] = replace(found[-1], judgement=judge(state, adapter, votes))
    return found


def repair_key(state: RoundtableState, seat: str, number: int) -> str:
    """The key of the turn that sends back a seat's reply of this round."""
    return state.key(seat, "repair", round=number)


def _claims_in(
    whole: Field, names: Collection[str], draft: RecordedTurn, repaired: RecordedTurn | None
) -> dict[str, Claim]:
    claims = read_reply(whole, names, draft).claims
    return _updated(whole, claims, read_reply(whole, names, repaired).claims) if repaired else claims


def _updated(whole: Field, old: Mapping[str, Claim], new: Mapping[str, Claim]) -> dict[str, Claim]:
    """The newer claims over the older. A seat that repeats a value without its quote keeps the quote."""
    claims = dict(old)
    for name, claim in new.items():
        field = whole.parts[name]
        is_repeat = name in old and compared(field, old[name].value) == compared(field, claim.value)
        claims[name] = Claim(claim.value, old[name].quotes) if is_repeat and not claim.quotes else claim
    return claims
