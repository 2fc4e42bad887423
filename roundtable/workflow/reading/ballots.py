"""Reading a seat's ranking of the other drafts."""

import re
from collections.abc import Mapping

from roundtable.workflow.reading.mentions import split_at_labels, without_asides
from roundtable.workflow.reading.remarks import retracts

_BEST_FIRST = re.compile(r"(?:from )?(?:best|strongest) (?:to (?:worst|weakest)|first(?=\W*[:)]|\W*\Z))", re.IGNORECASE)
_WORST_FIRST = re.compile(r"(?:from )?(?:worst|weakest) (?:to (?:best|strongest)|first)|best last|ascending", re.I)
_PLACES = {"best": 1, "strongest": 1, "wins": 1, "winner": 1, "first": 1, "second": 2, "third": 3, "fourth": 4}
_LAST = ("last", "worst", "weakest")
_PLACE = re.compile(
    rf"\b(?:({'|'.join(_PLACES)}|{'|'.join(_LAST)})(?:[ -]best)?\b"
    r"|(?<![\d./])(\d\d?)(?:st|nd|rd|th|(?=[.):]|\W*\Z|,)))",
    re.IGNORECASE,
)
_ORDER_WORDS = re.compile(
    r"\b(?:and|then|next|finally|lastly|followed|closely|by|before|beats|over|above|ahead of|(?:better|stronger) than"
    r"|is|comes|ranks?|ranking|order|place|the|my|i|would|with|in|overall|dann|puis|luego)\b",
    re.IGNORECASE,
)
_PLACE_ASIDE = re.compile(r"\((?:the |rank(?:ed)?:? |#)?(\w+)(?: overall| place)?\)", re.IGNORECASE)
_SCORE = re.compile(r"\bscore:? (\d+(?:\.\d+)?)|(\d+(?:\.\d+)?) ?(?:/ ?\d|out of|points)", re.IGNORECASE)
_NO_ORDER = re.compile(
    r"\b(?:(?:no|any|reversed?|alphabetical)(?: \w+)? order|unranked|tied|a tie|(?:all|are) equal(?:ly)?)\b",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"(?::| - | ?—| because | since ).*")


def read_ballot(line: str, labels: Mapping[str, str]) -> list[str] | None:
    """The seats that a ranking names, the best first. None if their order is not clear."""
    line = line.replace("\\succ ", "> ")
    is_reversed = bool(_WORST_FIRST.search(line))
    line = _BEST_FIRST.sub("", _WORST_FIRST.sub("", line))
    line = re.sub(r"\A\s*\(([^()]*)\)\W*\Z", r"\1", line)
    # Of an aside, only a place matters, as in "A (worst)".
    line = _PLACE_ASIDE.sub(lambda aside: f" {aside[1]} " if _PLACE.fullmatch(aside[1]) else aside[0], line)
    found, gaps = split_at_labels(without_asides(line), labels)
    if not found or retracts(line) or _NO_ORDER.search(line):
        return None
    # Once every draft has its place, the rest is comment.
    is_complete = set(found) >= labels.keys()
    if is_complete:
        end = max(map(found.index, labels)) + 1
        found, gaps = found[:end], [*gaps[:end], re.split(r"[.;] | because | since ", gaps[end])[0]]
    between = gaps[1:-1]
    if any("<" in gap for gap in between):
        if is_reversed or not all(gap.strip() in ("<", "<<") for gap in between):
            return None
        is_reversed = True
    words = [gaps[0], *(_COMMENT.sub("", gap) for gap in (between if is_complete else gaps[1:]))]
    if len(set(found)) < len(found) or not all(map(_only_orders, words)):
        return None
    if not _places_agree(gaps, is_complete=is_complete) or (is_reversed and not is_complete):
        return None
    scores = [float("".join(score)) for score in _SCORE.findall(line)]
    if scores != sorted(scores, reverse=not is_reversed):
        return None
    seats = [labels[label] for label in found if label in labels]
    return (seats[::-1] if is_reversed else seats) or None


def _only_orders(gap: str) -> bool:
    return not re.search(r"[=≈~/←≤?\w]", _ORDER_WORDS.sub("", _PLACE.sub("", gap)))


def _places_agree(gaps: list[str], *, is_complete: bool) -> bool:
    """Whether each place that is spelt out, as in "2." or "worst", stands next to the label at that place."""
    count = len(gaps) - 1
    places = []
    for at, gap in enumerate(gaps):
        for word, digits in _PLACE.findall(gap):
            if word.lower() in _LAST and not is_complete:
                return False
            place = int(digits) if digits else _PLACES.get(word.lower(), count)
            # Before a comma a place goes with the label before it, and after one with the label after it.
            side = re.split(r"[,;]", gap, maxsplit=1)
            neighbours = (at, at + 1) if len(side) == 1 else (at,) if (word or digits) in side[0] else (at + 1,)
            if place not in neighbours:
                return False
            places.append(place)
    return places == sorted(places)
