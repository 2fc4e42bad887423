"""A caller's values, as parts of a request. None of them can change which route is asked, or add a header."""

import math
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from roundtable.client.problems import not_remote
from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.flow import Flow
from roundtable.domain.text import clean_json, clean_text, excerpt, fingerprint


def segment(kind: str, given: object) -> str:
    """An id or a name within a path."""
    if not isinstance(given, str) or not given.strip():
        raise InvalidInputError(f"Give the {kind}'s id, as text.")
    text = clean_text(given).strip()
    # A server unquotes a slash before it picks the route, and /pauses/stream is a route of its own.
    if "/" in text or text in (".", "..") or len(text) > limits.NAME_CHARS or (kind, text) == ("pause", "stream"):
        raise NotFoundError(f"There is no {kind} '{excerpt(text, 80)}' on this server.")
    return quote(text, safe="")


def file_path(given: str) -> str:
    parts = inputs.text("artifact's path", given, 4096).split("/")
    if {"", ".", ".."} & set(parts):
        raise NotFoundError(f"The run has no artifact '{excerpt(given, 200)}'.")
    return "/".join(quote(part, safe="") for part in parts)


def table_name(table: object) -> str | None:
    if table is None or isinstance(table, str):
        return table
    if isinstance(table, Flow):
        return table.name
    raise not_remote("A Table or a table's file", "Give the name of a table that the server offers.")


def idempotency_key(given: str | None = None) -> str:
    """A new key, or the caller's in a form that a header can carry."""
    if given is None:
        return f"auto-{secrets.token_hex(16)}"
    key = inputs.text("idempotency_key", given)
    return key if key.isascii() and key.isprintable() and key == key.strip() else fingerprint(key)


def body(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields as JSON, without those that are None, which is every field's default."""
    return {field: json_value(field, value) for field, value in fields.items() if value is not None}


def json_value(field: str, value: object) -> Any:
    if isinstance(value, float) and not math.isfinite(value):  # JSON's null for it would lift a cap.
        raise InvalidInputError(f"{field} must be a finite number.")
    try:
        return clean_json(value)
    except ValueError as error:
        raise InvalidInputError(f"The {field} cannot be sent: {error}.") from None
