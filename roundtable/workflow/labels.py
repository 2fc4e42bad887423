"""Drafts without their authors: shuffled, and labelled A, B, C or, where a vote has choices, R1, R2, R3."""

import hashlib
import re
from collections.abc import Iterable
from string import ascii_uppercase

from roundtable.workflow.state import RoundtableState

_PREFIXES = "RSTUVWXYZ"


def anonymise(state: RoundtableState, reader: str, seats: Iterable[str]) -> dict[str, str]:
    """A label for each seat but the reader. The order follows from stored state, so a resume repeats it."""

    def lot(seat: str) -> bytes:
        return hashlib.blake2b(f"{state.seed}/{state.round}/{reader}/{seat}".encode(), digest_size=8).digest()

    shuffled = sorted((seat for seat in seats if seat != reader), key=lot)
    return {_label(state, place): seat for place, seat in enumerate(shuffled)}


def _label(state: RoundtableState, place: int) -> str:
    if isinstance(state.vote, list) and state.workflow_version >= 2:
        return f"{_free_prefix(state.vote)}{place + 1}"
    first, second = divmod(place, len(ascii_uppercase))
    return (ascii_uppercase[first - 1] if first else "") + ascii_uppercase[second]


def _free_prefix(choices: list[str]) -> str:
    """A letter that, with a number after it, is none of the choices."""
    taken = re.findall(r"\b([A-Z])\d+\b", " ".join(choices).upper())
    return min(_PREFIXES, key=taken.count)
