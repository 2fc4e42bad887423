"""A whole table's result as the draft of the seat that it takes, here or over A2A."""

import json

from roundtable.domain.runs import Result


def caveats_of(result: Result) -> list[str]:
    """The result's warnings, and one for each seat that was absent."""
    return [*result.warnings, *(f"{absence.seat} was absent. {absence.reason}" for absence in result.absent)]


def as_draft(result: Result, seat: str, *, as_fields: bool) -> tuple[str, list[str]]:
    """The draft's text, and what the outer table must disclose of the inner one."""
    warnings = [*caveats_of(result), *(f"{dissent.seat} dissented: {dissent.position}" for dissent in result.dissent)]
    text = _as_fields(result) if as_fields and result.fields else _as_prose(result)
    return text, [f"At the table {seat}: {warning}" for warning in warnings]


def _as_fields(result: Result) -> str:
    """The inner table's vote on fields, as the reply of a seat that fills them in."""
    fields = {
        name: {"value": field.value, "quote": [citation.quote for citation in field.citations]}
        for name, field in result.fields.items()
        if field.tally.positions
    }
    return json.dumps({"notes": "", "fields": fields}, ensure_ascii=False)


def _as_prose(result: Result) -> str:
    # Quotes that only the inner seats gave go along, to be seen and checked at the outer table.
    parts = [result.answer, *(f'[{c.source}: "{c.quote}"]' for c in result.citations if c.quote not in result.answer)]
    if result.data is not None:
        parts.append(f"```json\n{json.dumps(result.data, ensure_ascii=False)}\n```")
    if result.verdict:
        parts.append(f"ANSWER: {result.verdict}")
    return "\n\n".join(parts)
