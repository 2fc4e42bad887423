"""Making ids, and finding rows by them."""

import secrets
import time
from typing import Any

from sqlalchemy import Column, ColumnElement

_last_pk = 0


def new_id() -> str:
    """Random from its first character, so that a short prefix is enough to name it."""
    return secrets.token_hex(10)


def new_pk() -> int:
    """A key in order of creation. It is made here, so that a new row's children can share its commit."""
    global _last_pk
    _last_pk = pk = max(_last_pk + 1, time.time_ns())
    return pk


def starts_with(column: Column[Any], prefix: str) -> ColumnElement[bool]:
    # A range uses the index, and gives "%" and "_" no meaning.
    return column.between(prefix, prefix + "z")
