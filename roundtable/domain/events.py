"""What happened in a run. docs/events.md lists the types and their data."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel


class Event(BaseModel):
    """`seq` numbers a session's stored events without gaps. It is None for those that are only live."""

    seq: int | None
    type: str
    session_id: str
    run_id: str
    scope: list[str] = []
    agent_id: str | None = None
    at: datetime
    data: dict[str, Any] = {}
