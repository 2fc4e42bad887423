"""Roundtable's SQL store. The names here are public; its modules serve Roundtable's own runtime."""

from roundtable_store.errors import StoreError
from roundtable_store.participants import ParticipantRow
from roundtable_store.schema import Base
from roundtable_store.sessions import SessionRow
from roundtable_store.store import Store, make_store

__all__ = ["Base", "ParticipantRow", "SessionRow", "Store", "StoreError", "make_store"]
