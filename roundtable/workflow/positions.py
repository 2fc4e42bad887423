"""From an `ANSWER` line to a position that code can compare."""

import re
import unicodedata
from decimal import Decimal, localcontext

from roundtable.domain.table import Vote

_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "bn": 9, "trillion": 12, "万": 4, "亿": 8}
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])-\s?)?[$€£¥]?"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+)"
    r"(?:e(?P<exponent>[+-]?\d{1,2})(?!\d))?"
    r"(?:\s*/\s*(?P<divisor>\d+))?"
    r"(?:\s*(?P<scale>(?:k|thousand|[mb]illion|bn|trillion)\b|万|亿))?"
)
# In order, each a way to write a number and its plainer form.
_NOTATIONS = [
    (r"[−–]|\b(?:negative|minus) ", "-"),
    (r"\\[,;! ]|\\(?=[$%])", ""),
    (r"\{,\}|٬", ","),
    ("٫", "."),
    ("⁄", "/"),
    (r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r" \1/\2"),
    (r"\s*(?:[×x*·]|\\times|\\cdot)\s*10\s*\^\s*\{?(-?\d+)\}?", r"e\1"),
    (r"(?<=[a-z}])\^\{?[23]\}?|\^\{?\\circ\}?", ""),  # A unit, such as cm^2.
    (r"([$€£][\d.,]+) ?m\b", r"\1 million"),
    (r"([$€£][\d.,]+) ?b\b", r"\1 billion"),
]
_NOT_JUST_A_NUMBER = re.compile(r"[\d^√π<>≤≥]|sqrt|\bpi\b|\bnot\b|n['’]t\b|\bthan\b")
# What may stand around a choice without changing it. No list of negations would ever be complete.
_BEFORE_CHOICE = r"[\W_]*(?:(?:i|we|would|should|choose|vote|recommend|for|to|option|choice|my|the|answer|is)[ :]+)*"
_AFTER_CHOICE = r"(?: it| this)?(?:\Z|[,.:;)!\"”}。]| [(—–-]| (?:because|since|as) )"


def position_of(answer: str | None, vote: Vote) -> str | None:
    """A canonical vote, or the line as written if the table does not vote. None abstains."""
    if not answer or vote is None:
        return answer or None
    return _number(answer) if vote == "number" else _choice(answer, vote)


def normalised(position: str) -> str:
    """The form in which positions are compared: without case, spacing, emphasis or a full stop."""
    text = unicodedata.normalize("NFKC", position).casefold()
    return " ".join(text.replace("*", "").replace("`", "").split()).strip("\"'“”‘’«»_ ").rstrip(".!。\"'” ")


def _number(answer: str) -> str | None:
    if answer.isascii() and answer.isdigit():
        return answer.lstrip("0") or "0"
    text = _plainly(answer)
    aside = re.sub(r"\([^()]*\)", "", text)
    text = (aside if re.search(r"\d", aside) else text).rpartition("=")[2]
    if mixed := re.search(r"(-?)(\d+) +(\d+)/(\d+)", text):
        whole, numerator, divisor = map(int, mixed.groups()[1:])
        text = text.replace(mixed[0], f"{mixed[1]}{whole * divisor + numerator}/{divisor}")
    match = _NUMBER.search(text)
    # A range, a power or "12 or 13" is not one number, and a wrong vote is worse than none.
    if not match or _NOT_JUST_A_NUMBER.search(f"{text[: match.start()]} {text[match.end() :]}"):
        return None
    if not (digits := _plain_digits(match["digits"])):
        return None
    with localcontext(prec=250) as context:
        number = Decimal(digits).scaleb(int(match["exponent"] or 0) + _SCALES.get(match["scale"], 0))
        if match["divisor"]:
            if not int(match["divisor"]):
                return None
            context.prec = 12
            number /= int(match["divisor"])
        return f"{(-number if match['minus'] else number).normalize():f}"


def _plainly(answer: str) -> str:
    # Normalising would turn 10² into 102, and 1¼ into 11/4.
    text = re.sub("(?=[¼-¾⅐-⅞])", " ", re.sub("([⁻⁰¹²³⁴-⁹]+)", r"^\1", answer))
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, plain in _NOTATIONS:
        text = re.sub(pattern, plain, text)
    return text


def _plain_digits(digits: str) -> str | None:
    digits = digits.replace(" ", "").replace("'", "")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{2})*(,\d{3})+(\.\d+)?", digits):
        return digits.replace(",", "")
    if re.fullmatch(r"\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,}", digits):
        digits = digits.replace(".", "")
    digits = digits.replace(",", ".")
    return digits if digits.count(".") <= 1 else None


def _choice(answer: str, choices: list[str]) -> str | None:
    text = normalised(answer)
    known = {normalised(choice): choice for choice in choices}
    if text in known:
        return known[text]
    # The longest first, so that "approve with changes" is not read as "approve".
    any_choice = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    match = re.match(f"{_BEFORE_CHOICE}({any_choice}){_AFTER_CHOICE}", text)
    if not match or re.fullmatch(rf"\s*(?:or |and )?(?:{any_choice})", text[match.end() :]):
        return None
    return known[match[1]]
