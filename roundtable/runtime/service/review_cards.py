"""All that a reviewer needs to judge one result: the sides, and each value with the passage that it rests on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from roundtable.domain.access import Principal
from roundtable.domain.errors import ConflictError
from roundtable.domain.runs import Citation, CitedPassage, Draft, Result, Run
from roundtable.domain.text import typed_value
from roundtable.models.protocol import Attachment
from roundtable.runtime import access, entries, queries
from roundtable.runtime.labels import same_verdict
from roundtable.runtime.service.outputs import passage_of, pictures_of, quotes_in, sources_of
from roundtable.runtime.services import Services
from roundtable.tools.sources.run_sources import RunSources
from roundtable.workflow.fields.evidence import distinct
from roundtable.workflow.fields.replies import Claim, read_reply
from roundtable.workflow.fields.schema import Field, fields_of
from roundtable.workflow.fields.values import UnfitError, compared, in_words, shown, typed
from roundtable_store.journal import Entry

_KEYS = 9
_CONTEXT_CHARS = 240
_QUOTES_FOR_A_VALUE = 2


@dataclass(frozen=True, slots=True)
class Evidence:
    """A quote, and its passage if it is in its source."""

    citation: Citation
    passage: CitedPassage | None


@dataclass(frozen=True, slots=True)
class Side:
    """The seats that gave one verdict, with their reasons. Those that gave none have a `verdict` of None."""

    verdict: str | None
    drafts: list[Draft]
    seats: list[str]


@dataclass(slots=True)
class Candidate:
    """A value for a field, and who stands behind it."""

    value: Any
    seats: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)

    @property
    def words(self) -> str:
        return in_words(self.value)

    @property
    def as_typed(self) -> str:
        """What a person would type to give it."""
        return shown(self.value)


@dataclass(frozen=True, slots=True)
class FieldChoice:
    """A field's candidates. The first is the panel's, and the one at `chosen` stands now."""

    name: str
    description: str
    allowed: list[str]
    candidates: list[Candidate]
    chosen: int


@dataclass(frozen=True, slots=True)
class ReviewCard:
    run: Run
    # The verdicts that have a key: the table's list if it is short, or else those that the seats gave.
    verdicts: list[str]
    allowed: list[str]
    takes_verdict: bool
    sides: list[Side]
    fields: list[FieldChoice]
    # All that the answer and the seats cite, and the passages of those unless the fields show them.
    citations: list[Citation]
    quotes: list[Evidence]
    pictures: Sequence[Attachment]

    @property
    def takes_typed_verdict(self) -> bool:
        return self.takes_verdict and (not self.allowed or self.verdicts != self.allowed)


async def review_card(services: Services, who: Principal, run_id: str) -> ReviewCard:
    row = await access.visible_run(services.store, who, run_id)
    run = await queries.view(services.store, row)
    if (result := run.result) is None:
        raise ConflictError("This row has no result to review.", code="no_result")
    table = (await services.snapshots.load(row.launch.snapshot)).table
    sources = await sources_of(services, row)
    whole = fields_of(table.output_schema) if table.output_schema else None
    fields = []
    if whole and whole.parts:
        replies = await services.store.journal.of_kind(row.head.pk, entries.REPLY) if result.fields else []
        claims = _claims(whole, replies)
        fields = [await _choice(run, name, part, claims[name], sources) for name, part in whole.parts.items()]
    choices = table.vote if isinstance(table.vote, list) else []
    sides = _sides(result, choices)
    voted = [side.verdict for side in sides if side.verdict is not None]
    by_seats = await quotes_in((draft.text for draft in result.drafts), row, sources)
    citations = distinct([*result.citations, *by_seats])
    return ReviewCard(
        run=run,
        verdicts=choices if 0 < len(choices) <= _KEYS else voted[:_KEYS],
        allowed=choices,
        takes_verdict=table.vote != "fields",
        sides=sides,
        fields=fields,
        citations=citations,
        quotes=[] if result.fields else await _evidence(sources, citations),
        pictures=await pictures_of(services, row),
    )


def _sides(result: Result, choices: Sequence[str]) -> list[Side]:
    is_counted = result.tally and result.tally.counted_by == "code" and not result.fields
    positions = result.tally.positions if result.tally and is_counted else {}
    sides = [
        Side(_spelled(verdict, choices), [draft for draft in result.drafts if draft.seat in seats], seats)
        for verdict, seats in positions.items()
    ]
    voters = {seat for seats in positions.values() for seat in seats}
    if others := [draft for draft in result.drafts if draft.seat not in voters]:
        sides.append(Side(None, others, [draft.seat for draft in others]))
    return sides


def _spelled(verdict: str, choices: Sequence[str]) -> str:
    return next((choice for choice in choices if same_verdict(choice, verdict)), verdict)


def _claims(whole: Field, replies: Iterable[Entry]) -> Mapping[str, list[tuple[str, Claim]]]:
    """For each field, what any seat has said about it in any round."""
    claims = defaultdict[str, list[tuple[str, Claim]]](list)
    for entry in replies:
        if (turn := entries.recorded_turn(entry)).has_fields:
            for name, claim in read_reply(whole, whole.parts, turn).claims.items():
                claims[name].append((entries.agent_of(entry.key), claim))
    return claims


async def _choice(
    run: Run, name: str, part: Field, claims: Sequence[tuple[str, Claim]], sources: RunSources
) -> FieldChoice:
    assert run.result
    candidates: list[Candidate] = []

    def candidate_for(value: Any) -> Candidate:
        same = (one for one in candidates if compared(part, one.value) == compared(part, value))
        if (found := next(same, None)) is None:
            candidates.append(found := Candidate(value))
        return found

    panels = candidate_for(run.result.data.get(name) if isinstance(run.result.data, dict) else None)
    if voted := run.result.fields.get(name):
        panels.evidence = await _evidence(sources, voted.citations[:_QUOTES_FOR_A_VALUE])
        for seat, position in (voted.rounds[-1] if voted.rounds else {}).items():
            with suppress(UnfitError):
                candidate_for(typed(part, typed_value(position))).seats.append(seat)
    for other in candidates[1:]:
        value = compared(part, other.value)
        own = (claim for seat, claim in claims if seat in other.seats and compared(part, claim.value) == value)
        quotes = dict.fromkeys(quote for claim in own for quote in claim.quotes)
        checked = sorted([await sources.citation(*quote) for quote in quotes], key=lambda one: not one.verified)
        other.evidence = await _evidence(sources, checked[:_QUOTES_FOR_A_VALUE])
    is_reviewed = run.review and isinstance(run.review.data, dict)
    chosen = candidate_for(run.review.data.get(name)) if run.review and is_reviewed else panels
    return FieldChoice(
        name=name,
        description=next((form["description"] for form in part.forms if "description" in form), ""),
        allowed=[shown(choice) for choice in part.choices],
        candidates=candidates,
        chosen=candidates.index(chosen),
    )


async def _evidence(sources: RunSources, citations: Iterable[Citation]) -> list[Evidence]:
    return [Evidence(citation, await passage_of(sources, citation, _CONTEXT_CHARS)) for citation in citations]
