"""A page's characters with their places, from which its text is made."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from roundtable.files.scripts import Level, in_prose
from roundtable.files.symbols import UNKNOWN
from roundtable.tools.sources.readers.pdf.characters import Characters
from roundtable.tools.sources.readers.pdf.drawing import Box

# Distances are in ems, of the text on the line.
_SPACE = 0.15
_KERN = 0.04
_COLUMN_GAP = 0.8
_RAISED = (0.17, 0.75)
_LOWERED = (-0.5, -0.08)
_STRIKE_HEIGHT = (0.18, 0.48)
_SCRIPT_SIZE = 0.92
_LONGEST_SCRIPT = 40
# Scripts that run from the right, stack their letters or have no spaces.
_OTHER_SPACING = re.compile("[\u0590-\u1dff\u2e80-\ufaff\ufb1d-\ufffc]")

# TeX draws an accent as a character of its own, over or under its letter.
_ACCENTS = dict(
    zip("´`¨ˆ˜ˇ¸˚˘˙¯˝", "\u0301\u0300\u0308\u0302\u0303\u030c\u0327\u030a\u0306\u0307\u0304\u030b", strict=True)
)


@dataclass(slots=True)
class _Run:
    """Characters in a row that share a baseline. `direction` is a unit vector along it."""

    indexes: list[int]
    direction: tuple[float, float]
    # How many text objects they come from. Within a single one, PDFium finds the spaces well.
    strings: int = 1


class PageText:
    """Each character of the page has a slot, whose text the methods change."""

    def __init__(self, characters: Characters, unseen: set[int]) -> None:
        self._characters = characters
        self._origin = characters.origin
        self._size = characters.size
        self._slots = slots = ["\n" if stored == "\r" else stored for stored in characters.stored]
        self._runs: list[_Run] = []
        for owner, indexes in characters.strings():
            for index, text in zip(indexes, characters.texts(indexes), strict=True):
                slots[index] = "" if owner in unseen else text
            if owner in unseen:
                continue
            if self._runs and self._continues(run := self._runs[-1], indexes[0]):
                run.indexes += indexes
                run.strings += 1
            else:
                self._runs.append(_Run(indexes, characters.direction(indexes[0])))
        for run in self._runs:
            if run.strings > 1 and run.direction[0] > 0.99:
                self._mend_spaces(run)
        if not _ACCENTS.keys().isdisjoint(slots):
            self._place_accents()

    def __str__(self) -> str:
        text = "".join(self._slots).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return re.sub(r" *\n\s*", "\n", re.sub(r"  +", " ", text)).strip()

    def drop_outside(self, page: Sequence[float]) -> None:
        left, bottom, right, top = page

        def is_outside(index: int) -> bool:
            x, y = self._origin(index)
            return not (left - 5 <= x <= right and bottom - 5 <= y <= top)

        for run in self._runs:
            if is_outside(run.indexes[0]) or is_outside(run.indexes[-1]):
                for index in filter(is_outside, run.indexes):
                    self._slots[index] = ""

    def drop_struck(self, rules: list[Box], marks: Iterable[Box]) -> None:
        """Drop the characters that a line goes through, and those in the marked areas."""
        rules = sorted(rules, key=lambda rule: rule.bottom + rule.top)
        heights = [(rule.bottom + rule.top) / 2 for rule in rules]
        marks = list(marks)
        for run in self._runs if rules or marks else ():
            if run.direction[0] < 0.99:
                continue
            size = self._size(run.indexes[0])
            start, y = self._origin(run.indexes[0])
            end = self._origin(run.indexes[-1])[0]
            low, high = (y + size * height for height in _STRIKE_HEIGHT)
            # A line that goes on beyond the text belongs to a table or a chart.
            crossing = rules[bisect_left(heights, low) : bisect_right(heights, high)]
            struck = [rule for rule in crossing if rule.left > start - size and rule.right < end + 2 * size]
            for box in struck + [mark for mark in marks if mark.bottom < low < mark.top]:
                for index in run.indexes:
                    if box.left < (self._origin(index)[0] + self._characters.box(index).right) / 2 < box.right:
                        self._slots[index] = ""

    def mark_covered(self, owners: set[int], is_seen: Callable[[Box], bool]) -> None:
        """Put one mark for each row of these text objects' characters that cannot be seen."""
        for owner, indexes in self._characters.strings():
            was_covered = False
            for index in indexes if owner in owners else ():
                if is_covered := bool(self._slots[index]) and not is_seen(self._characters.box(index)):
                    self._slots[index] = "" if was_covered else UNKNOWN
                was_covered = is_covered

    def mark_scripts(self) -> None:
        """Write raised and lowered characters as such, and undo the line breaks that PDFium puts around them."""
        base: _Run | None = None
        for at, run in enumerate(self._runs):
            first = run.indexes[0]
            before = self._runs[at - 1].indexes[-1]
            level: Level = "baseline"
            if base and self._is_next_to(before, first, base):
                level = self._level(run, base.indexes[-1], base)
                if level != "baseline" or abs(self._offset(base.indexes[-1], first, base)[1]) < 0.2:
                    self._join(before, first, base)
            if level == "baseline" and at + 1 < len(self._runs):  # A mark may also come first, as in a footnote.
                following = self._runs[at + 1]
                if len(run.indexes) <= 4 and self._is_next_to(run.indexes[-1], following.indexes[0], following):
                    level = self._level(run, following.indexes[0], following, smaller=True)
                    if level == "superscript":
                        self._join(run.indexes[-1], following.indexes[0], following)
                    else:
                        level = "baseline"
            if level == "baseline":
                base = run
                continue
            stop = run.indexes[-1] + 1
            text = in_prose("".join(self._slots[first:stop]), level, "".join(self._slots[max(first - 3, 0) : first]))
            self._slots[first:stop] = [text, *[""] * (stop - first - 1)]

    def insert(self, box: Box, text: str) -> None:
        """Put a field's value where it is seen: among the words of its line, or else below the line above it."""
        origins = {index: self._origin(index) for index in self._indexes}
        beside = [(x, index) for index, (x, y) in origins.items() if box.bottom - 3 <= y <= box.top]
        above = [(y, -x, index) for index, (x, y) in origins.items() if y > box.top and x < box.right]
        if left := [place for place in beside if place[0] < box.left]:
            self._slots[max(left)[1]] += f" {text} "
        elif beside:
            self._slots[min(beside)[1]] = f"{text} {self._slots[min(beside)[1]]}"
        elif above:
            nearest = min(above)[2]
            word_end = next((at for at in range(nearest, len(self._slots)) if self._slots[at].isspace()), 0) - 1
            self._slots[word_end] += f"\n{text}\n"
        else:
            self._slots.append(f"\n{text}\n")

    @property
    def _indexes(self) -> list[int]:
        return [index for run in self._runs for index in run.indexes]

    def _continues(self, run: _Run, index: int) -> bool:
        last = run.indexes[-1]
        return "\n" not in self._slots[last + 1 : index] and abs(self._offset(last, index, run)[1]) < 0.2

    def _mend_spaces(self, run: _Run) -> None:
        """Put spaces where the gaps are. Some typesetters part words by letter spacing, and kern with spaces."""
        missing = []
        touching = 0
        for first, second in pairwise(run.indexes):
            points = self._characters.gap(first, second)
            if not self._slots[first].isascii() and _OTHER_SPACING.match(self._slots[first]):
                continue
            if second == first + 1:
                if points < 0.5 or points < _SPACE * self._size(first):
                    touching += 1
                else:
                    missing.append(first)
            # The box of a slanted "f" reaches over the space after it.
            elif -1.5 < points < 0.8 and points < _KERN * self._size(first) and "f" not in self._slots[first]:
                self._slots[first + 1 : second] = [it.strip(" ") for it in self._slots[first + 1 : second]]
            elif (self._slots[first] + self._slots[second]).isdecimal() and points > _COLUMN_GAP * self._size(first):
                self._slots[first + 1] = "\t"  # With a space, 12 and 345 in two cells would read as one number.
        for index in missing if touching > len(missing) else ():  # Otherwise the whole line is letter-spaced.
            self._slots[index] += " "

    def _place_accents(self) -> None:
        for first, second in pairwise(self._indexes):
            if self._slots[first] in _ACCENTS:
                accent, letter = first, second
            elif self._slots[second] in _ACCENTS:
                accent, letter = second, first
            else:
                continue
            box = self._characters.box(letter)
            own = self._characters.box(accent)
            is_over = (
                box.left < (own.left + own.right) / 2 < box.right and abs(own.top - box.top) < box.top - box.bottom
            )
            if is_over and self._slots[letter].isalpha():
                marked = self._slots[letter].replace("ı", "i") + _ACCENTS[self._slots[accent]]
                self._slots[first : second + 1] = [""] * (second - first) + [unicodedata.normalize("NFC", marked)]

    def _level(self, run: _Run, neighbour: int, line: _Run, *, smaller: bool = False) -> Level:
        """How a run stands to a character of the line. Only digits count as raised when they are of full size."""
        size = self._size(neighbour)
        rise = self._offset(neighbour, run.indexes[0], line)[1] / size
        if len(run.indexes) > _LONGEST_SCRIPT or math.dist(run.direction, line.direction) > 0.1:
            return "baseline"
        scale = self._size(run.indexes[0]) / size
        is_number = "".join(self._slots[index] for index in run.indexes).lstrip("-−").isdecimal()
        is_close = run.indexes[0] == neighbour + 1 or self._gap(neighbour, run.indexes[0], line) < _SPACE
        if _RAISED[0] < rise < _RAISED[1] and (scale < _SCRIPT_SIZE or (is_number and is_close and not smaller)):
            return "superscript"
        return "subscript" if _LOWERED[0] < rise < _LOWERED[1] and scale < _SCRIPT_SIZE else "baseline"

    def _is_next_to(self, first: int, second: int, line: _Run) -> bool:
        along, across = self._offset(first, second, line)
        size = max(self._size(first), self._size(second))
        return -2 * size < along < 2 * size and abs(across) < size

    def _join(self, first: int, second: int, line: _Run) -> None:
        """Put two characters on one line, with a space if there is room for one."""
        if "\n" in self._slots[first + 1 : second]:
            space = " " if self._gap(first, second, line) > _SPACE else ""
            self._slots[first + 1 : second] = [space, *[""] * (second - first - 2)]

    def _gap(self, first: int, second: int, line: _Run) -> float:
        box = self._characters.box(first)
        width = abs((box.right - box.left) * line.direction[0]) + abs((box.top - box.bottom) * line.direction[1])
        return (self._offset(first, second, line)[0] - width) / max(self._size(first), self._size(second))

    def _offset(self, first: int, second: int, line: _Run) -> tuple[float, float]:
        """How far the second character is along the line from the first, and how far above it."""
        x = self._origin(second)[0] - self._origin(first)[0]
        y = self._origin(second)[1] - self._origin(first)[1]
        along_x, along_y = line.direction
        return x * along_x + y * along_y, y * along_x - x * along_y
