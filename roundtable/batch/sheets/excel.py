"""Text made safe for a spreadsheet program to open."""

import re

CELL_CHARS = 32_767

# Text that already looks guarded is guarded again, so that `unguard` is exact.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@－＝＋＠])")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def guard(text: str) -> str:
    """Puts an apostrophe before text that would be taken for a formula in a CSV file."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text


def cut(text: str) -> str:
    """At most what a cell holds, and visibly so. Excel counts in UTF-16, where an emoji is two characters."""
    if len(text) * 2 <= CELL_CHARS or len(units := text.encode("utf-16-le")) <= CELL_CHARS * 2:
        return text
    note = f"… [cut: {len(text):,} characters in all]"
    return units[: (CELL_CHARS - len(note)) * 2].decode("utf-16-le", "ignore") + note
