"""A page of a batch's rows, sorted and filtered, as a frontend shows it."""

from typing import Literal

from pydantic import BaseModel, Field

from roundtable.domain.fields import Text
from roundtable.domain.limits import HTTP_PAGE

RowFilter = Literal[
    "needed",
    "disputed",
    "unsupported",
    "accepted",
    "unreviewed",
    "reviewed",
    "corrected",
    "answered",
    "waiting",
    "failed",
    "unfinished",
]


class RowQuery(BaseModel, extra="forbid"):
    sort: Text | None = Field(default=None, description="A column's `key`. By default the least sure rows come first.")
    descending: bool = False
    show: RowFilter | None = None
    verdict: Text | None = None
    search: Text = Field(default="", max_length=255, description="Words in the row's input, its verdict or its data.")
    offset: int = Field(default=0, ge=0)
    limit: int = Field(default=50, ge=0, le=HTTP_PAGE)


class ListedColumn(BaseModel):
    """`key` is the column's name in the output, or "#" for the rows' numbers."""

    key: str
    title: str
    kind: Literal["number", "input", "result", "data"]
    is_sortable: bool = True


class ListedRow(BaseModel):
    """A row as the output has it, with long texts cut short. `number` is its place in the input."""

    number: int
    run_id: str | None
    status: str
    error: str | None
    cells: dict[str, str]
    # The cells whose values a person should check: "disputed" or "unsupported".
    tints: dict[str, str]


class RowListing(BaseModel):
    columns: list[ListedColumn]
    rows: list[ListedRow]
    matching: int
    # These count all the batch's rows: by the filter that they pass, and by their verdict if the table lists those.
    total: int
    counts: dict[str, int]
    verdicts: dict[str, int]
    # Whether its table has a vote, and so can be calibrated.
    has_vote: bool


class SheetOutline(BaseModel):
    """What a sheet holds. With a `problem`, it has only what could be read before that."""

    worksheets: list[str] = []
    columns: list[str] = []
    # The column that gives the tasks if none is named.
    task_column: str | None = None
    # By their rows' numbers.
    first_tasks: dict[int, str] = {}
    problem: str | None = None
