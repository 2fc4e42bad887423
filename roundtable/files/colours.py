"""Text that cannot be seen, because it has the colour of what is behind it."""

import re

Colour = tuple[int, ...]

WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)
_UNNOTICED_SHADES = 8


def from_hex(code: str) -> Colour | None:
    """The colour of a code such as FF8000, which may begin with an opacity. None if it is no such code."""
    return tuple(bytes.fromhex(code[-6:])) if re.fullmatch(r"(?:[0-9A-Fa-f]{2}){3,4}", code) else None


def are_alike(first: Colour | None, second: Colour | None) -> bool:
    """Whether both colours are known, and the eye cannot tell them apart."""
    if first is None or second is None:
        return False
    return all(abs(one - other) <= _UNNOTICED_SHADES for one, other in zip(first, second, strict=True))
