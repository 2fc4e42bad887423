"""Drafts without their authors: shuffled, and labelled A, B, C."""

import hashlib
from collections.abc import Iterable
from string import ascii_uppercase

from roundtable.workflow.state import RoundtableState


def anonymise(state: RoundtableState, reader: str, seats: Iterable[str]) -> dict[str, str]:
    """A label for each seat but the reader. The order follows from stored state, so a resume repeats it."""

    def lot(seat: str) -> bytes:
        return hashlib.blake2b(f"{state.seed}/{state.round}/{reader}/{seat}".encode(), digest_size=8).digest()

    shuffled = sorted((seat for seat in seats if seat != reader), key=lot)
    return {_label(place): seat for place, seat in enumerate(shuffled)}


def _label(place: int) -> str:
    first, second = divmod(place, len(ascii_uppercase))
    return (ascii_uppercase[first - 1] if first else "") + ascii_uppercase[second]
