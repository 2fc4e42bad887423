"""A seat's reply, which is JSON, as Markdown for people."""

import json
from collections.abc import Mapping
from typing import Any

from roundtable.models.json_replies import json_values


def as_markdown(reply: str) -> str:
    """The reply's notes, and a line for each field with its quote. A reply in any other form stays as it is."""
    for value in json_values(reply):
        if isinstance(value, dict) and isinstance(fields := value.get("fields"), dict):
            notes = value.get("notes")
            lines = "\n".join(_line(name, claim) for name, claim in fields.items())
            return f"{notes if isinstance(notes, str) else ''}\n\n{lines}".strip() or reply
    return reply


def _line(name: str, claim: Any) -> str:
    if not isinstance(claim, Mapping) or "value" not in claim:
        claim = {"value": claim}
    line = f"- {name}: {json.dumps(claim['value'], ensure_ascii=False)}"
    quotes = claim.get("quote")
    for quote in filter(None, quotes if isinstance(quotes, list) else [quotes]):
        line += f' [{claim.get("source") or "source"}: "{quote}"]'
    return " ".join(line.split())
