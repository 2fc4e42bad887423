"""What providers say of their rate limits in the headers of a response."""

import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import NamedTuple


class RateLimit(NamedTuple):
    """A limit, how much of it is left, and the time until it is whole again."""

    limit: float | None
    remaining: float | None
    reset_seconds: float | None


# Set around a call. It hears of each response that states a limit, also of a refusal.
on_rate_limits: ContextVar[Callable[[dict[str, RateLimit]], None] | None] = ContextVar("on_rate_limits", default=None)

_HEADERS = {
    "requests": ("x-ratelimit-{}-requests", "anthropic-ratelimit-requests-{}"),
    "tokens": (
        "x-ratelimit-{}-tokens",
        "x-ratelimit-{}-project-tokens",
        "anthropic-ratelimit-tokens-{}",
        "anthropic-ratelimit-input-tokens-{}",
        "anthropic-ratelimit-output-tokens-{}",
    ),
}
_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_DURATION_PART = rf"({_NUMBER})({'|'.join(_SECONDS_IN)})"


def read_rate_limits(headers: Mapping[str, str]) -> dict[str, RateLimit]:
    """The limits on "requests" and "tokens" that the headers state. Of several, the one with the least share left."""
    values = {name.lower(): value.strip() for name, value in headers.items() if "ratelimit" in name.lower()}
    if not values:
        return {}
    limits = {}
    for kind, forms in _HEADERS.items():
        read = (_read(values, form) for form in forms)
        if stated := [limit for limit in read if limit != (None, None, None)]:
            limits[kind] = min(stated, key=_room)
    return limits


def _read(values: Mapping[str, str], form: str) -> RateLimit:
    return RateLimit(
        limit=_number(values.get(form.format("limit"), "")) or None,
        remaining=_number(values.get(form.format("remaining"), "")),
        reset_seconds=_seconds(values.get(form.format("reset"), "")),
    )


def _room(stated: RateLimit) -> tuple[float, float]:
    """The share that is left, and for a tie the size of the limit."""
    if stated.limit is None or stated.remaining is None:
        return 1, stated.limit or float("inf")
    return stated.remaining / stated.limit, stated.limit


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(_NUMBER, text) else None  # Azure sends -1 for "unknown".


def _seconds(text: str) -> float | None:
    """Read OpenAI's durations, such as "6m0s", Anthropic's times of day, and bare seconds."""
    if re.fullmatch(f"(?:{_DURATION_PART})+", text):
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_DURATION_PART, text))
    try:
        return max(0, (datetime.fromisoformat(text) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return _number(text)
