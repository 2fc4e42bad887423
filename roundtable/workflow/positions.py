"""From an `ANSWER` line to a position that code can compare."""

import re
import unicodedata
from decimal import Decimal, localcontext

from roundtable.domain.table import Vote

_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "万": 4, "亿": 8}
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)])-\s?)?[$€£¥]?"
    r"(?P<digits>\d{1,3}(?:[ ']\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+)"
    r"(?:e(?P<exponent>[+-]?\d{1,2})(?!\d))?"
    r"(?:\s*/\s*(?P<divisor>\d+))?"
    r"(?:\s*(?P<scale>(?:k|thousand|[mb]illion|trillion)\b|万|亿))?"
)
_ANOTHER = re.compile(r"\s*(?:%\s*)?(?:[-–+*×x:]|or\b|to\b|and\b)\s*[$€£¥]?\d")
_NEGATED = r"(?:\b(?:not|no|never|against)|n't)\s+(?:\w+\s+)?"


def position_of(answer: str | None, vote: Vote) -> str | None:
    """A canonical vote, or the line as written if the table does not vote. None abstains."""
    if not answer or vote is None:
        return answer or None
    return _number(answer) if vote == "number" else _choice(answer, vote)


def normalised(position: str) -> str:
    """Equal for positions that differ only in case, spacing, emphasis or their full stop."""
    text = unicodedata.normalize("NFKC", position).casefold()
    return " ".join(text.replace("*", "").replace("`", "").split()).strip("\"'“”‘’«»_ ").rstrip(".!。\"'” ")


def _number(answer: str) -> str | None:
    text = unicodedata.normalize("NFKC", answer.replace("½", " 1/2")).lower()
    text = text.replace("−", "-").replace("⁄", "/").replace("٫", ".").replace("٬", ",").replace("{,}", ",")
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text).replace("\\$", "$")
    aside = re.sub(r"\([^()]*\)", "", text)
    text = (aside if re.search(r"\d", aside) else text).rpartition("=")[2]
    if mixed := re.search(r"(-?)(\d+) +(\d+)/(\d+)", text):
        whole, numerator, divisor = map(int, mixed.groups()[1:])
        text = f"{mixed[1]}{whole * divisor + numerator}/{divisor}"
    match = _NUMBER.search(text)
    # A range, a sum or "12 or 13" is not one number.
    if not match or _ANOTHER.match(text, match.end()) or not (digits := _plain_digits(match["digits"])):
        return None
    with localcontext(prec=250) as context:
        number = Decimal(digits).scaleb(int(match["exponent"] or 0) + _SCALES.get(match["scale"], 0))
        if match["divisor"]:
            if not int(match["divisor"]):
                return None
            context.prec = 12
            number /= int(match["divisor"])
        return f"{(-number if match['minus'] else number).normalize():f}"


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
    # The longest first, so that "approve with changes" is not read as "approve".
    by_length = sorted(choices, key=len, reverse=True)
    found: list[tuple[int, str]] = []
    for choice in by_length:
        plain = normalised(choice)
        if plain == text:
            return choice
        pattern = rf"(?<![a-z0-9]){re.escape(plain)}(?![a-z0-9])"
        if match := re.search(pattern, text):
            if not re.search(_NEGATED + pattern, text):
                found.append((match.start(), choice))
            text = re.sub(pattern, "\0" * len(plain), text)
    if len(found) > 1:
        # "Yes, there is no risk" names two choices, but leads with one.
        found = [(at, choice) for at, choice in found if at == 0 and re.match(r"\0+\s*[,.:;(—–-]", text)]
    return found[0][1] if len(found) == 1 else None
