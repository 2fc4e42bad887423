"""Dollars and tokens, and the reservations of them that this process has open."""

import asyncio
from dataclasses import dataclass, field

from roundtable.domain.runs import Usage


@dataclass(frozen=True, slots=True)
class Amount:
    usd: float = 0.0
    tokens: int = 0

    @classmethod
    def of(cls, usage: Usage) -> "Amount":
        return cls(usage.cost_usd or 0, usage.input_tokens + usage.output_tokens)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.usd + other.usd, self.tokens + other.tokens)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.usd - other.usd, self.tokens - other.tokens)

    def __mul__(self, times: float) -> "Amount":
        return Amount(self.usd * times, round(self.tokens * times))

    def at_least(self, other: "Amount") -> "Amount":
        return Amount(max(self.usd, other.usd), max(self.tokens, other.tokens))

    def over(self, max_cost_usd: float | None, max_total_tokens: int | None) -> tuple[str, float] | None:
        """The first cap that this exceeds: its name and its value."""
        if max_cost_usd is not None and round(self.usd, 12) > max_cost_usd:
            return "max_cost_usd", max_cost_usd
        if max_total_tokens is not None and self.tokens > max_total_tokens:
            return "max_total_tokens", max_total_tokens
        return None


@dataclass(slots=True)
class OpenReservations:
    """The reservations of one run or one batch whose calls are in flight, and so will soon give some money back."""

    count: int = 0
    largest: Amount = field(default_factory=Amount)
    # Set when a reservation ends, and then replaced.
    next_settlement: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, amount: Amount) -> None:
        self.count += 1
        self.largest = self.largest.at_least(amount)

    def settle(self) -> None:
        self.count -= 1
        self.next_settlement.set()
        self.next_settlement = asyncio.Event()
