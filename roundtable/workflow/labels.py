"""Drafts without their authors: shuffled, and labelled A, B, C."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from string import ascii_uppercase

from roundtable.workflow.state import RoundtableState


def anonymise(state: RoundtableState, reader: str, seats: Iterable[str]) -> dict[str, str]:
    """A label for each seat but the reader. The order follows from stored state, so a resume repeats it."""

    def lot(seat: str) -> bytes:
        return hashlib.blake2b(f"{state.seed}/{state.round}/{reader}/{seat}".encode(), digest_size=8).digest()

    shuffled = sorted((seat for seat in seats if seat != reader), key=lot)
    return {_label(place): seat for place, seat in enumerate(shuffled)}


def seats_named(line: str, labels: Mapping[str, str]) -> list[str]:
    """The seats in the list of labels that a line begins with, as in "Draft B (too vague), then A"."""
    words = re.findall(r"[A-Za-z]+|\.(?=\s)", re.sub(r"\([^()]{4,}\)|\d+[.)]", " ", line))
    words = [word for word in words if word.lower() not in ("and", "then", "only", "draft", "drafts")]
    # In a bare list case does not matter. In a sentence, "a" is only an article.
    if all(word.upper() in labels for word in words):
        words = [word.upper() for word in words]
    listed = takewhile(lambda word: word.isupper() and len(word) <= 2, words)
    return list(dict.fromkeys(labels[word] for word in listed if word in labels))


def _label(place: int) -> str:
    first, second = divmod(place, len(ascii_uppercase))
    return (ascii_uppercase[first - 1] if first else "") + ascii_uppercase[second]
