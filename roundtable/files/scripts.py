"""Raised and lowered text, which would turn 10² into 102 if its formatting were simply dropped."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

Level = Literal["baseline", "superscript", "subscript"]

RAISED_LETTERS = "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ"

_TABLES = {
    "superscript": str.maketrans("0123456789+-−–=()abcdefghijklmnoprstuvwxyz", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾" + RAISED_LETTERS),
    "subscript": str.maketrans("0123456789+-−–=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎"),
}
_SIGNS = {"superscript": "^", "subscript": "_"}
# The endings of ordinals and abbreviations, which people type on the line: 21st, 1er, Mme.
_ENDING = re.compile(r"(?:st|nd|rd|th|er|re|ème|nde|me|lle)\W*", re.IGNORECASE)


class Piece(NamedTuple):
    text: str
    level: Level = "baseline"


def joined(pieces: Iterable[Piece]) -> str:
    """The text of a paragraph or a cell, with its raised and lowered parts written so that they stay apart."""
    texts: list[str] = []
    for level, group in groupby((piece for piece in pieces if piece.text), key=lambda piece: piece.level):
        text = "".join(piece.text for piece in group)
        texts.append(text if level == "baseline" else in_prose(text, level, texts[-1] if texts else ""))
    return "".join(texts)


def in_prose(text: str, level: Level, before: str) -> str:
    """Like `shifted`, but words and letters stay plain where they cannot be taken for part of a number."""
    core = text.strip()
    if not core or _ENDING.fullmatch(core):
        return text
    after_digit = before[-1:].isdigit()
    if after_digit and level == "superscript" and core == "o":
        return text.replace("o", "°")
    is_word = re.fullmatch(r"\D*[^\W\d]\D*", core)
    is_mark = level == "superscript" and re.fullmatch(r"[a-z](?:,[a-z])*", core)
    if is_word and not (after_digit or is_mark):
        return text
    return text.replace(core, shifted(core, level))


def shifted(text: str, level: Level) -> str:
    """The text in Unicode's raised or lowered characters or, if it lacks some, as in `x^(2π)`."""
    table = _TABLES[level]
    if all(ord(character) in table or not character.isalnum() for character in text):
        return text.translate(table)
    return _SIGNS[level] + (text if len(text) == 1 else f"({text})")
