"""Making ids, and finding rows by them."""

import hashlib
import json
import random
import secrets
from typing import Any

from sqlalchemy import Column, ColumnElement

_last_pk = 0


def new_id() -> str:
    """Make an id that is random from its first character, so that a short prefix is enough to name it."""
    return secrets.token_hex(10)


def new_pk(now: float) -> int:
    """A key in order of creation. It is made here, so that a new row's children can share its commit."""
    global _last_pk
    # Nanoseconds, of which the clock gives the first digits and chance the rest.
    _last_pk = pk = max(_last_pk + 1, int(now * 1e6) * 1000 + random.randrange(1000))
    return pk


def time_of(pk: int) -> float:
    return pk / 1e9


def short_hash(value: Any) -> int:
    """Hash JSON data to a number that fits a BIGINT."""
    return int.from_bytes(hashlib.sha256(json.dumps(value).encode()).digest()[:8], signed=True)


def starts_with(column: Column[Any], prefix: str) -> ColumnElement[bool]:
    # A range uses the index, and gives "%" and "_" no meaning.
    return (column >= prefix) & (column <= prefix + "z")
