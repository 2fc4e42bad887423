"""Whether a quote is in a text.

Both are reduced to a skeleton, without case, typography, spaces or dashes, in which a plain search finds the
candidates. A candidate counts if its gaps mean what the quote's gaps do, and it cuts no word or number in two.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from roundtable.files.scripts import RAISED_LETTERS, shifted
from roundtable.tools.sources.terms import UNSPACED

_BLOCK = 128
# Characters compared for one quote, so that a text that nearly matches everywhere cannot stall a run.
_EFFORT = 1_000_000

_HYPHENS = "-‐‑﹣－"
_DASHES = _HYPHENS + "‒–—―−﹘"
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_QUOTE_MARKS = "\"'‘’‚‛“”„‟«»‹›「」『』＂＇ʼ´"

_GAP = re.compile(rf"[{_DASHES}\s{_INVISIBLE}]+")
_DASH = re.compile(f"[{_DASHES}]")
_LINE_END_HYPHEN = re.compile(rf"[{_HYPHENS}][^\S\n]*\n\s*|\u00ad\s+")
_SIGN = re.compile(rf"\s[{_HYPHENS}–−]\Z")
_UNSPACED = re.compile(f"[{UNSPACED}]")

_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
# Not in the middle of a word or a number: 2**3**4 is not 234.
_BOLD = re.compile(rf"(?<![^\W{UNSPACED}])\*\*(?=\S)([^*]+)(?<=\S)\*\*(?![^\W{UNSPACED}])")
_DOTS = r"(?:\.\.\.|\. \. \.|……?)"
_OUTER_ELLIPSIS = re.compile(rf"\A(?:{_DOTS}|\[{_DOTS}])|(?:{_DOTS}|\[{_DOTS}]\.?)\Z")
_LAST_STOP = re.compile(r"[.,。，]\Z")

# The patterns below look at the characters around a place, which is marked with NUL.
_WORD = rf"[^\W_{UNSPACED}]"
_LETTER = rf"[^\W\d_{UNSPACED}]"
_AMOUNT = r"[$€£¥]?\.?\d"
_RAISED = f"[⁰¹²³⁴-⁹⁺⁻{RAISED_LETTERS}]"
_LOWERED = re.compile("(?<=[0-9])[₀-₉]")
# What a person reads past: a footnote's mark after a word or a stop, and the bars after a cell that spans columns.
_PASSED_OVER = re.compile(
    rf"(?:(?<=[^\W\d]{{3}}[.,;:!?])|(?<=[a-z][.,;:][”’\"])|(?<=[a-z]{{4}})(?![²³](?!{_RAISED})))[⁰¹²³⁴-⁹]+(?:[,⁻][⁰¹²³⁴-⁹]+)*"
    r"|(?<=[a-z]{4})(?<!met(?:re|er))(?<!met(?:re|er)s)(?<!inch|feet|foot|mile|yard)(?<!(?:mile|yard)s)(?<!inches)[²³]"
    r"|(?<=[^\W\d]{2}[.,;])(?:\[\d{1,3}\])+|(?<= \|)\|+"
)
# Markdown's bold and code marks around whole words, which a reader of the rendered page does not see.
_MARKED_WORDS = re.compile(r"(?<![\w*`)])(\*\*|`)(?=[^\s*`])([^*`\n]+)(?<=\S)\1(?![\w*`(])")
_HAS_MARKS = re.compile(r"[⁰¹²³⁴-⁹`]|\|\||\*\*|\[\d")  # Far quicker to rule out.
_TYPED_POWER = re.compile(r"\^(?:\{([^{}]+)\}|\(([^()]+)\)|([-−]?\d+|[a-z]\b))")
_SPACE_MATTERS = re.compile(rf"{_WORD}\0{_WORD}|\d[.,]\0\d|\d\0[.,]\d")
_BETWEEN_LETTERS = re.compile(rf"{_LETTER}\0{_LETTER}")
_BEFORE_AMOUNT = re.compile(rf"(?<![\d%])\0{_AMOUNT}")
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_SEPARATOR = "[.,·．'’:/⁄\u2009\u202f]"
_SPACE = "[ \u00a0\u2007]"
_FIRST_GROUP = rf"(?<!{_WORD})(?<!\d[.,])\d{{1,3}}"
_GROUP = r"\d{3}(?!\d)"
_NUMERAL = "[零〇一二两三四五六七八九十百千万亿]"
_POWER = "[十百千万亿萬億]"
_INSIDE = re.compile(
    "|".join(
        [
            rf"{_WORD}\0(?!{_RAISED}){_WORD}(?<!{_RAISED}\0.)",  # un|able, 1|5, but not a footnote's mark
            rf"(?:\d|{_RAISED})\0{_RAISED}|{_RAISED}\0\.{_RAISED}|\d\^\0|\d\0\^|[√∛∜]\0",  # 10|², √|2
            rf"{_LETTER}(?:\0[{_HYPHENS}] *\n\s*|[{_HYPHENS}] *\n\s*\0){_LETTER}",  # un-|able, over two lines
            rf"\d\0{_SEPARATOR}\d|\d{_SEPARATOR}\0\d|(?<![\w.)\]])\.\0\d",  # 1|.5, 10:|30, .|5
            rf"{_FIRST_GROUP}(?:\0{_SPACE}|{_SPACE}\0){_GROUP}",  # 2 |500, but not 1998 |500
            rf"{_FIRST_GROUP}(?:\0{_SPACE}|{_SPACE}\0)\d[/⁄]\d",  # 1| 1/2
            rf"\d\0{_POWER}|\d{_SPACE}?{_POWER}\0\d",  # 5|万, 5万|3千
            r"\d\0\s(?:hundred|thousand|[mb]illion|trillion)\b",  # 5| million
            rf"(?:(?<!{_WORD})(?<![{_DASHES}%)])[{_HYPHENS}–]|−)[$€£¥]?\0{_AMOUNT}",  # -|3, but not a range
            rf"\b(?:non|un|anti|{_TENS})[{_HYPHENS}]\0",  # non-|toxic, twenty-|five
            rf"\b{_TENS}\0[{_HYPHENS}](?:one|two|three|four|five|six|seven|eight|nine)\b",  # twenty|-five
            r"n\0['’]t\b|n['’]\0t\b",  # can|'t
            rf"{_NUMERAL}\0{_POWER}|{_POWER}\0{_NUMERAL}",  # 十|五
        ]
    ),
    re.IGNORECASE,
)


class _Folds(dict[int, str]):
    """What each character is in a skeleton, worked out when it is first met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character in _QUOTE_MARKS:
            folded = "'"
        elif "₀" <= character <= "₉":
            folded = str(unicodedata.digit(character))  # CO₂ is typed as CO2. After a digit, `_gaps` keeps it apart.
        elif unicodedata.decomposition(character).startswith(("<super>", "<sub>", "<fraction>", "<circle>")):
            folded = character  # Their plain forms would make other numbers: 10² is not 102.
        else:
            folded = _GAP.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()))
        self[code] = folded
        return folded


_FOLDS = _Folds()


class QuoteMatcher:
    """Finds any number of quotes in one text. A quote may pass over the `margins`, spans that interrupt the text."""

    def __init__(self, text: str, margins: Sequence[Sequence[int]] = ()) -> None:
        self.text = text
        self._margins = margins
        blocks = [text[start : start + _BLOCK].translate(_FOLDS) for start in range(0, len(text), _BLOCK)]
        self._skeleton = "".join(blocks)
        self._block_starts = [0, *accumulate(map(len, blocks))]

    def span(self, quote: str) -> tuple[int, int] | None:
        """Where in the text the quote first starts, and where it ends."""
        readings = dict.fromkeys(_readings(quote))
        found = next(filter(None, map(self._span, readings)), None)
        if found is None and (unmarked := self._without_marks):
            return next(filter(None, map(unmarked._span, readings)), None)
        return found

    @cached_property
    def _without_marks(self) -> "QuoteMatcher | None":
        """A matcher in which what a person reads past is invisible, and all else is at the same offset."""
        pieces = []
        position = 0
        for start, end in self._margins:
            pieces += [self.text[position:start], " " * (end - start)]
            position = end
        text = "".join([*pieces, self.text[position:]])
        if _HAS_MARKS.search(text):
            text = _PASSED_OVER.sub(lambda mark: "\u2060" * len(mark[0]), text)
            text = _MARKED_WORDS.sub(lambda words: words[2].center(len(words[0]), "\u2060"), text)
        return None if text == self.text else QuoteMatcher(text)

    def _span(self, quote: str) -> tuple[int, int] | None:
        skeleton = quote.translate(_FOLDS)
        if not any(map(str.isalnum, skeleton)):
            return None
        gaps = _gaps(quote, skeleton)
        position = -1
        effort = 0
        while effort < _EFFORT and (position := self._skeleton.find(skeleton, position + 1)) >= 0:
            start, begins = self._character_at(position)
            last, ends = self._character_at(position + len(skeleton) - 1)
            effort += _BLOCK + last - start
            whole = begins == position and ends + len(_FOLDS[ord(self.text[last])]) == position + len(skeleton)
            if whole and self._edges_fit(quote, start, last + 1):
                found = _gaps(self.text[start : last + 1], skeleton)
                if all(gaps.get(at, {""}) & found.get(at, {""}) for at in gaps.keys() | found.keys()):
                    return start, last + 1
        return None

    def _character_at(self, position: int) -> tuple[int, int]:
        """The offset of the character behind a place in the skeleton, and where in the skeleton it begins."""
        block = bisect_right(self._block_starts, position) - 1
        offset = block * _BLOCK
        begins = self._block_starts[block]
        while (following := begins + len(_FOLDS[ord(self.text[offset])])) <= position:
            offset = offset + 1
            begins = following
        return offset, begins

    def _edges_fit(self, quote: str, start: int, end: int) -> bool:
        """Whether the match cuts no word, and has any dash that the quote has at its ends. Skeletons have none."""
        quote = quote.strip()
        before = self.text[max(start - 40, 0) : start]
        after = self.text[end : end + 40]
        if _DASH.match(quote):
            signed = re.match(f".{_AMOUNT}", quote)
            if not re.search(rf"(?<!\d){_DASH.pattern}\Z" if signed else rf"{_DASH.pattern}\s*\Z", before):
                return False
        elif self._cuts(start):
            return False
        return bool(_DASH.match(after.lstrip())) if _DASH.match(quote[-1]) else not self._cuts(end)

    def _cuts(self, offset: int) -> bool:
        """Whether this place is inside a word or a number."""
        after = self.text[offset : offset + 40]
        if after and unicodedata.combining(after[0]):
            return True
        around = f"{self.text[max(offset - 40, 0) : offset]}\0{after}"
        return bool(_INSIDE.search(_lettered(re.sub(rf"\u00ad\s*|[{_INVISIBLE}](?<!\u200b)", "", around))))


def _readings(quote: str) -> Iterator[str]:
    """The quote as it is, and then without what a writer adds in quoting."""
    unescaped = (quote, quote.replace('\\"', '"'), _ESCAPE.sub(r"\1", quote), _with_powers(quote))
    for reading in (*unescaped, *(_BOLD.sub(r"\1", each) for each in unescaped)):
        yield reading
        yield (inner := _OUTER_ELLIPSIS.sub("", reading.strip()).strip())
        yield _LAST_STOP.sub("", inner)


def _with_powers(quote: str) -> str:
    """The quote with 10^3 as 10³."""
    return _TYPED_POWER.sub(lambda power: shifted(power[power.lastindex or 0], "superscript"), quote)


def _gaps(text: str, skeleton: str) -> dict[int, set[str]]:
    """What each run of spaces and dashes may stand for, by its place in the skeleton."""
    meanings = {}
    position = 0
    end = 0
    for gap in _GAP.finditer(text):
        position += len(text[end : gap.start()].translate(_FOLDS))
        end = gap.end()
        if 0 < position < len(skeleton):
            around = f"{skeleton[max(position - 2, 0) : position]}\0{skeleton[position : position + 3]}"
            meanings[position] = _meanings(gap[0], _lettered(around))
    for lowered in _LOWERED.finditer(text):
        meanings[len(text[: lowered.start()].translate(_FOLDS))] = {"lowered"}
    return meanings


def _meanings(gap: str, around: str) -> set[str]:
    if _LINE_END_HYPHEN.fullmatch(gap) and _BETWEEN_LETTERS.search(around):
        return {"", "-"}
    if _DASH.search(gap):
        # In "fell to -3" the dash is a sign, and in "fell — 3" it is not.
        if _BEFORE_AMOUNT.search(around) and re.search(rf"{_WORD}\0", around) and _SIGN.search(gap):
            return {"sign"}
        return {"-"}
    return {" "} if gap.strip(_INVISIBLE) and _SPACE_MATTERS.search(around) else {""}


def _lettered(text: str) -> str:
    """The text with accents and vowel signs as letters. They are part of a word, though `\\w` leaves them out."""
    if text.isascii():
        return text
    return "".join(
        "a" if unicodedata.category(each) in ("Mn", "Mc") and not _UNSPACED.match(each) else each for each in text
    )
