"""Lists, and the filters that runs and pauses share."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, Field

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.limits import HTTP_PAGE

Limit = Annotated[int, Query(ge=1, le=HTTP_PAGE)]

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    """If there is more, `next` is what to send as `after`."""

    items: list[T]
    next: str | None = None


class Filters(BaseModel, extra="forbid"):
    user_id: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    batch: str | None = None
    metadata: str | None = Field(None, description="A JSON object, all of whose entries the run's metadata has.")
    search: str | None = Field(None, description="Words that the task has.")

    def keywords(self) -> dict[str, Any]:
        try:
            metadata = None if self.metadata is None else json.loads(self.metadata)
        except (ValueError, RecursionError):
            raise InvalidInputError('The metadata filter must be a JSON object, such as {"team": "a"}.') from None
        return {name: getattr(self, name) for name in Filters.model_fields} | {"metadata": metadata}


class Paged(Filters):
    limit: int = Field(100, ge=1, le=HTTP_PAGE)
    after: str | None = None


def page_of(found: Sequence[T], limit: int, cursor_of: Callable[[T], object]) -> Page[T]:
    """`found` has one more than `limit` if there is a next page."""
    return Page(items=list(found[:limit]), next=str(cursor_of(found[limit - 1])) if len(found) > limit else None)
