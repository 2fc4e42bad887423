"""A source's saved text, and where in the original each part of it lies."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

LAYOUT_VERSION = 1

Unit = Literal["line", "page", "row"]


class Section(NamedTuple):
    """A page, or a run of rows with one row on each line. `number` is that of the page or the first row."""

    start: int
    number: int
    sheet: str = ""


@dataclass(frozen=True, slots=True)
class Extracted:
    """What a reader makes of a file."""

    text: str
    unit: Unit = "line"
    sections: list[Section] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # What only some formats have in their layout.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def layout(self) -> dict[str, Any]:
        return {
            "version": LAYOUT_VERSION,
            "unit": self.unit,
            "sections": [list(section) for section in self.sections],
            "warnings": self.warnings,
            **self.details,
        }


@dataclass(frozen=True, slots=True)
class Document:
    digest: str
    text: str = field(repr=False)
    layout: dict[str, Any] = field(repr=False)

    @property
    def unit(self) -> str:
        return str(self.layout.get("unit", "line"))

    @property
    def section_starts(self) -> list[int]:
        return [section[0] for section in self.layout.get("sections", ())] or [0]

    @property
    def warnings(self) -> list[str]:
        return list(self.layout.get("warnings", ()))

    @property
    def has_unread_scans(self) -> bool:
        return bool(self.layout.get("scans"))

    @property
    def margins(self) -> list[list[int]]:
        """Where each running header or footer starts and ends."""
        return list(self.layout.get("margins", ()))

    def is_from_ocr(self, start: int, end: int) -> bool:
        """Whether any of the text between two offsets was read from a picture."""
        return any(first < end and start < last for first, last in self.layout.get("ocr", ()))

    def locator(self, offset: int) -> str:
        """Where a character is, as in "page 3", "line 12" or "Sheet1, row 7"."""
        sections = self.layout.get("sections") or [Section(0, 1)]
        found = bisect_right(sections, offset, key=lambda section: section[0])
        start, number, sheet = sections[max(found - 1, 0)]
        if self.unit != "page":
            number += self.text.count("\n", start, offset)
        return f"{sheet}, {self.unit} {number}" if sheet else f"{self.unit} {number}"


class SourceStore(Protocol):
    """Where documents are kept, by digest."""

    async def has(self, digests: Collection[str]) -> set[str]:
        """Those of the digests that are here."""
        ...

    async def get(self, digest: str) -> Document: ...

    async def put(self, document: Document) -> None:
        """Does nothing if the document is here already."""
