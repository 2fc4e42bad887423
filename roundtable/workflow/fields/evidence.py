"""The seats' quotes, each looked up in its source, and whether they support a value."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from roundtable.domain.runs import Citation
from roundtable.workflow.fields.counting import Leaf
from roundtable.workflow.fields.quoted_numbers import numbers_in
from roundtable.workflow.fields.replies import Quote
from roundtable.workflow.fields.standings import Standing
from roundtable.workflow.fields.values import numbers_of
from roundtable.workflow.turns import Adapter


@dataclass(frozen=True)
class Evidence:
    standing: Standing
    checked: Mapping[Quote, Citation]
    has_sources: bool

    @classmethod
    async def check(cls, adapter: Adapter, standing: Standing) -> Self:
        quotes = (quote for own in standing.claims.values() for claim in own.values() for quote in claim.quotes)
        checked = {quote: await adapter.check_quote(*quote) for quote in dict.fromkeys(quotes)}
        return cls(standing, checked, adapter.has_sources)

    def given_by(self, seats: Iterable[str], name: str) -> list[Citation]:
        """The quotes that these seats gave for a field, each once."""
        claims = (self.standing.claims[seat].get(name) for seat in seats)
        return distinct(self.checked[quote] for claim in claims if claim for quote in claim.quotes)

    def citations(self, name: str) -> list[Citation]:
        """The quotes of the seats behind a field's value. The verified come first, and of those the fullest."""
        counted = self.standing.counts[name]
        leaves = _with_values(counted.leaves) or counted.leaves
        backers = dict.fromkeys(seat for leaf in leaves for seat in leaf.counted.backers)
        numbers = set(numbers_of(counted.value))
        return sorted(
            self.given_by(backers, name), key=lambda one: (not one.verified, len(numbers - numbers_in(one.quote)))
        )

    def is_supported(self, name: str) -> bool | None:
        """Whether each part of a field's value rests on a quote from a seat that voted for it."""
        counted = self.standing.counts[name]
        if counted.value is None or not self.has_sources:
            return None
        leaves = _with_values(counted.leaves)
        return all(_supports(self.given_by(leaf.counted.backers, name), leaf.value) for leaf in leaves)

    def disputes(self, seats: Mapping[str, str]) -> list[dict[str, Any]]:
        """The disputed fields for a prompt, with the claims of these seats under their labels."""
        standing = self.standing
        return [
            {
                "name": name,
                "claims": [
                    {"label": label, **self._claim(seat, name)}
                    for label, seat in seats.items()
                    if name in standing.claims.get(seat, ())
                ],
            }
            for name in standing.disputed
        ]

    def _claim(self, seat: str, name: str) -> dict[str, Any]:
        value = self.standing.claims[seat][name].value
        cited = self.given_by([seat], name)
        lacks_value = any(one.verified for one in cited) and not _supports(cited, value)
        # Each on one line, so that none can speak as the prompt.
        quotes = [{**one.model_dump(), "quote": " ".join(one.quote.split())} for one in cited]
        return {"value": json.dumps(value, ensure_ascii=False), "quotes": quotes, "lacks_value": lacks_value}


def distinct(citations: Iterable[Citation]) -> list[Citation]:
    return list({(one.source, one.quote): one for one in citations}.values())


def _with_values(leaves: Iterable[Leaf]) -> list[Leaf]:
    return [leaf for leaf in leaves if leaf.value is not None]


def _supports(citations: Iterable[Citation], value: Any) -> bool:
    """Whether a quote is in its source, and such quotes hold every number of the value."""
    found = [one.quote for one in citations if one.verified]
    numbers = set(numbers_of(value))
    return bool(found) and not (numbers and numbers.difference(*map(numbers_in, found)))
