"""The numbers that a quote states, in digits or in English words."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from roundtable.workflow.reading.number_words import SCALES, SMALL_NUMBERS
from roundtable.workflow.reading.numbers import read_number

_SCALE = "|".join(sorted(SCALES, key=len, reverse=True))
# A dash is a sign only where it does not join a range or a word.
# Digits within a name, as in H1N1 or IL-6, are no number.
_FIGURE = re.compile(
    rf"""(?P<sign>(?<![\w%)\]])[-–]|(?<!\d)−|\bminus[ ])? (?P<currency>[$€£¥][ ]?)?
    (?<![A-Za-z\d]) (?<!(?-i:[A-Z]{{2}})[-‐])
    (?P<digits>\d{{1,3}}(?:[ '’]\d{{3}})+(?!\d)(?:[.,]\d+)? | \d+(?:[.,]\d+)* | (?<![\w.)])\.\d+)
    (?P<power>e[-+−]?\d{{1,2}}(?!\d) | [ ]?[×x][ ]?10\^?[-+−]?\d{{1,2}}(?!\d))?
    (?P<scale>[ ]?(?:{_SCALE})(?![a-z]) | (?(currency)[ ]?(?:mn|[kmb])|k)(?![a-z]))?
    (?P<percent>[ ]?(?:%|per[ ]?cent\b))?""",
    re.IGNORECASE | re.VERBOSE,
)
_SMALL = "|".join(SMALL_NUMBERS)
_LARGE = "hundred|thousand|million|billion"
_TENS = "|".join(word for word, value in SMALL_NUMBERS.items() if value >= 20)
_ONES = "|".join(word for word, value in SMALL_NUMBERS.items() if 0 < value < 10)
_BELOW_100 = rf"(?:(?:{_TENS})[ -](?:{_ONES})|{_SMALL})\b"
_SPELLED = re.compile(
    rf"""(?P<part>\b(?:half|(?:quarters?|thirds?)[ ]of)[ ] | \bno[ -](?=one\b))?
    \b(?P<words>(?:{_BELOW_100}|a(?=[ ](?:{_LARGE})))(?:(?:[ -](?:{_LARGE})\b)+(?:(?:[ ]and)?[ -]{_BELOW_100})?)*)
    (?P<half>[ ]and[ ]a[ ]half\b(?P<scaled>[ ](?:{_LARGE}))?)?
    (?P<fraction>[ -](?:half|halves|thirds|quarters|(?:four|fif|six|seven|eigh|nin|ten)ths)\b
        | (?<=one)[ -](?:third|quarter|(?:four|fif|six|seven|eigh|nin|ten)th)\b
        | (?<=ty)-(?:first|second|third|[a-z]+th)\b)?
    (?P<percent>[ ]per[ ]?cent\b)?""",
    re.VERBOSE,
)
_QUARTERS = {"¼": ".25", "½": ".5", "¾": ".75"}
_LONGEST_FIGURE = 100


def numbers_in(quote: str) -> set[Decimal]:
    """Each number in the quote. "25%" also states 0.25, and "1.2 million" also 1.2, for a field in millions."""
    # A raised digit is a power after a ten, and else a footnote's mark or part of a unit.
    text = re.sub(r"(?<=10)(?=[⁻⁰¹²³⁴-⁹])", "^", quote)
    text = re.sub(r"(?<![\^⁻⁰¹²³⁴-⁹])[⁰¹²³⁴-⁹]+", "*", text)
    text = re.sub(r"(\d*)([¼½¾])", lambda mixed: f"{mixed[1] or 0}{_QUARTERS[mixed[2]]}", text)
    text = re.sub(r"(?<=\d)·(?=\d)", ".", text)
    # A plain space may group thousands, or part the cells of a table's row. A narrow or fixed one only groups.
    as_cells = re.sub(r"(?<=\d)[ \t\r\n]+(?=[1-9]|0(?!\d\d))", "; ", text)
    return {number for reading in {text, as_cells} for number in _numbers(reading)}


def _numbers(text: str) -> Iterator[Decimal]:
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    for figure in _FIGURE.finditer(text):
        yield from _readings(figure)
    for spelled in _SPELLED.finditer(text.lower()):
        # "Two thirds" is not 2, and "half a million" is not a million. "Half of twenty patients" does state 20.
        is_part = spelled["part"] and spelled["words"].startswith(("a ", "one"))
        if not (is_part or spelled["fraction"] or spelled["scaled"]):
            yield (number := _spelled(spelled["words"]) + Decimal("0.5" if spelled["half"] else 0))
            if spelled["percent"]:
                yield number / 100


def _readings(figure: re.Match[str]) -> Iterator[Decimal]:
    if len(figure[0]) > _LONGEST_FIGURE:
        return
    sign = "-" if figure["sign"] else ""
    digits = figure["digits"].replace("’", "'")
    exponent = re.sub(r"(?i)e| ?[×x] ?10\^?", "e", figure["power"] or "", count=1).replace("−", "-")
    if (plain := read_number(f"{sign}{digits}{exponent}")) is None:
        # As in the list "12,15,18".
        yield from (Decimal(part) for part in digits.split(",") if part.count(".") < 2)
        return
    yield Decimal(plain)
    if figure["percent"]:
        yield Decimal(plain) / 100
    if figure["scale"] and (scaled := read_number(f"{sign}${digits}{figure['scale']}")):
        yield Decimal(scaled)


def _spelled(words: str) -> Decimal:
    total = group = 0
    for word in re.findall(r"[a-z]+", words):
        if word == "hundred":
            group *= 100
        elif word in SCALES:
            total += group * 10 ** SCALES[word]
            group = 0
        else:
            group += 1 if word == "a" else SMALL_NUMBERS.get(word, 0)
    return Decimal(total + group)
