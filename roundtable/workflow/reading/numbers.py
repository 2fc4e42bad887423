"""Reading a line as one number.

line     = [lead-in] {side "="} quantity [remark]
quantity = [sign] [currency] (decimal [exponent] | [whole] fraction | words) [scale] [units]
"""

import re
from decimal import Decimal, localcontext
from fractions import Fraction
from math import prod

from roundtable.workflow.reading.markup import bracketed
from roundtable.workflow.reading.number_words import (
    CHANGES_VALUE,
    CURRENCY,
    MAY_BE_FACTOR,
    MONEY_SCALES,
    SCALES,
    UNIT_LETTERS,
    with_digits,
)
from roundtable.workflow.reading.remarks import LEAD_IN, REMARK, casts_doubt, gives_reason, retracts

# More than a line can hold, so that only a fraction is ever rounded.
_DIGITS = 600
_FRACTION_DIGITS = 12
_ABOUT = (
    r"(?:about|approx(?:imately|\.)?|around|roughly|exactly|just|only|a total of|ca\.|etwa|environ|около) |[~≈约約] ?"
)
_VERB = (
    "is|are|was|were|be|equals?|has|have|had|needs?|makes?|made|earn(?:s|ed)?|costs?|pays?|paid|takes?|took|gets?|got"
    "|spends?|spent|saves?|sells?|sold|buys?|bought|weighs?|gives?|leaves?|totals?|comes to"
)
_SUBJECT = re.compile(rf"(?:[^\W\d_]+(?:'s)?,? ){{0,12}}(?:(?:{_VERB}):? |[^\W\d_]+: )|\(?(?-i:[A-J])[).] ", re.I)
_NOT_OWN = re.compile(
    r"\b(?:(?:previous|earlier|first|original|old|their) answer|says?|said|claims?)\b"
    r"|\A(?:confidence|certainty|sources?|page|step|(?:api |http )?error(?: code)?):",
    re.IGNORECASE,
)
_ASKS_FOR_MORE = re.compile(r"i(?:'d| \w+)? need\b", re.IGNORECASE)
_SIGN = r"(?:[-+] ?|negative |minus |负)"
_DECIMAL = r"(?:\d{1,3}(?:[ '_]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+)"
_QUANTITY = re.compile(
    rf"""(?:{_ABOUT.replace(" ", "[ ]")})?
    (?P<sign>{_SIGN.replace(" ", "[ ]")})? (?P<currency>{CURRENCY}[ ]?)? (?P<late_sign>-[ ]?)?
    (?: (?:(?P<whole>\d+)[ ](?:and[ ])?(?=\d+/))? (?P<above>{_DECIMAL}) [ ]?/[ ]? (?P<below>-?{_DECIMAL})
      | (?P<digits>{_DECIMAL}) (?:(?:e|[ ]?[×x*·][ ]?10[ ]?(?:\^|\*\*))(?P<exponent>[+-]?\d{{1,2}})(?!\d))? )
    (?P<scales>(?:[ ]?(?:{"|".join(sorted(SCALES, key=len, reverse=True))})(?![a-zà-ÿа-я]))*)
    (?P<rest>.*)""",
    re.IGNORECASE | re.VERBOSE,
)
_SCALE = re.compile("|".join(sorted(SCALES, key=len, reverse=True)))
_LETTER_SCALE = re.compile(rf" ?({'|'.join(MONEY_SCALES)})(?![^\W\d_]|[/^])", re.IGNORECASE)
_WORD = r"(?:[^\W\d_]+(?:['.-][^\W\d_]+)*+'?(?:\^-?[1-4](?!\d))?|[%‰°¢]|" + CURRENCY + ")"
_UNITS = re.compile(rf"(?:[ /·×]?(?!(?:because|since|as|given)\b)(?>{_WORD})){{0,12}}+")
_REMARK = re.compile(rf"\Z|{REMARK}")
_SAYS_MORE = re.compile(
    r"\b(?:and|not|never|cannot|neither|nor|no|than|(?:is|are|was|were)(?! (?:left|needed|required|remaining)))\b"
    r"|n't\b",
    re.IGNORECASE,
)
_ARITHMETIC = re.compile(r"[\d\s.,+×*/÷·x^-]+")
_LAST_NUMBER = re.compile(
    rf"(?<![^\W\d_])(?P<word>[^\W\d_]+)(?P<mark>[:;,.]?) ?{CURRENCY}?-?{_DECIMAL}(?: instead)?\W*\Z"
)
# After these, a number is something other than the answer. They are listed, since no list of corrections is complete.
_GIVES_ANOTHER_ROLE = re.compile(
    "of|in|on|at|by|for|from|per|with|and|than|since|until|after|before|times|plus|minus|x|not|was|previously|about"
    "|approx|approximately|roughly|confidence|certainty|sources?|step|page|pp?|table|figure|section|line|row|option"
    "|(?-i:ANSWER)",
    re.IGNORECASE,
)
_PRECISION = re.compile(r"\d+ ?(?:d\.?p\b|s\.?f\b|decimal|sig|places?|digits?)", re.IGNORECASE)
_GREEK_LETTERS = {
    "alpha": "α",
    "beta": "β",
    "gamma": "γ",
    "delta": "δ",
    "epsilon": "ε",
    "theta": "θ",
    "kappa": "κ",
    "lambda": "λ",
    "rho": "ρ",
    "sigma": "σ",
    "phi": "φ",
    "psi": "ψ",
    "omega": "ω",
}
_GREEK = re.compile(rf"\\(?:var)?({'|'.join(_GREEK_LETTERS)})\b")
# Statisticians ask for these, and not for their roots.
_SQUARE_AS_NAME = re.compile(r"\A(?:[Rσχ]|\\sigma|\\chi)\^\{?2\}?\Z")
_TIMES = re.compile(r"(?<![+×*/÷^-]) x (?=-?[$\d(.π]|\\(?:[dtc]?frac|sqrt|pi))")
_SUBSCRIPT_OR_ARGUMENTS = re.compile(r"_\{?\w+\}?|(?<=\w)(?<!abs)(?<!floor)(?<!ceil)\([^()]*\)")
_OPERATION = re.compile(
    r"""[|∣‖⌊⌈^+×*·÷]|[ ][/-][ ]|\b[^\W\d_][/-][^\W\d_]\b|\b(?:abs|floor|ceil|squared|cubed)\b|\b[bp]?mod\b
        |\\(?:[lr]?[vV]ert|mid|lfloor|lceil|[dtc]?frac|div)""",
    re.VERBOSE,
)
_NO_NAME = re.compile(r"\\[a-zA-Z]+|\b(?:abs|floor|ceil|squared|cubed|mod)\b")
# A letter on its own, unless it is an article, or a unit that stands apart from its number.
_UNKNOWN = re.compile(
    rf"(?<![^\W\d_])(?<!')(?!a \w|(?<=\d )[{''.join(sorted(UNIT_LETTERS))}]|(?<=[^\W\d_]/))[^\W\d_](?![^\W\d_])"
)


def read_number(text: str) -> str | None:
    """The number that a plain line states, in one canonical form."""
    number = None if _ASKS_FOR_MORE.match(text) else _line(text)
    if number is None:
        return None
    with localcontext(prec=_DIGITS):
        return f"{(number + 0).normalize():f}"


def ends_on_a_rival(text: str, number: Decimal) -> bool:
    """Whether plain words leave this number out and end on another, as "really 42" does and "out of 50" does not."""
    if not (last := _LAST_NUMBER.search(text)) or number.copy_abs() in _figures(text):
        return False
    is_name = last["word"][0].isupper() and not last["mark"]  # As in "Smith 2020".
    return not (is_name or _GIVES_ANOTHER_ROLE.fullmatch(last["word"]))


def _figures(text: str) -> list[Decimal]:
    return [figure for digits in re.findall(_DECIMAL, text) if (figure := _decimal(digits)) is not None]


def _line(text: str) -> Decimal | None:
    while lead_in := LEAD_IN.match(text):
        text = text[lead_in.end() :]
    text = with_digits(text)
    if (number := _quantity(text)) is not None:
        return number
    if parts := bracketed(text):
        inside, after = parts
        # These may be a pair, an accountant's loss, or the number of an item in a list.
        is_pair = text[0] in "([{" and re.fullmatch(r"-?\d+,\d+", inside) and not re.match(r"\[\S+,\d{3}\]", text)
        is_loss = text[0] == "(" and re.match(rf"{CURRENCY}|\d+,[\d,]+\.\d\d\Z", inside)
        if not (is_pair or is_loss or re.match(r"\s*\d", after)):
            return _line(inside + after)
    if (subject := _SUBJECT.match(text)) and _only_introduces(subject[0]):
        return _line(text[subject.end() :])
    return _equation(text)


def _only_introduces(subject: str) -> bool:
    """Whether the words before a number give it as the writer's answer, and leave it as it is."""
    return not _NOT_OWN.search(subject) and _is_neutral(re.sub(rf"(?i)\b(?:{_VERB})\b", "", subject))


def _equation(text: str) -> Decimal | None:
    """The last side of `x = 9 * 2 = 18`, if the others only lead to it."""
    *sides, last = (side.strip() for side in re.split("[=≈]", text))
    if not sides or (number := _quantity(last)) is None:
        return None
    for place, side in enumerate(sides):
        if (stated := _quantity(side)) is not None:
            # An exact fraction beats its own rounding. Any other two values are two answers.
            if not _rounds_to(stated, number):
                return None
            number = stated if "/" in side else number
        elif not _leads_to_value(side, last, is_first=not place):
            return None
    return number


def _leads_to_value(side: str, last: str, *, is_first: bool) -> bool:
    """Whether a side is a sum to work out, the answer's name, or a formula such as `m + n`.

    `|x|` and `2x + 1` are none of these, since they leave x open.
    """
    if not _is_neutral(side):
        return False
    side = _TIMES.sub(" × ", _GREEK.sub(lambda name: _GREEK_LETTERS[name[1]], _SQUARE_AS_NAME.sub("N", side)))
    bare = _SUBSCRIPT_OR_ARGUMENTS.sub("", side)
    if re.search(r"[<>≤≥≠;±]|(?<!\d)!|\A-[^\W\d_]\Z", side) or ", " in bare:
        return False
    if not re.search(r"[^\W\d_]", re.sub(r"\\[a-z]+|π|sqrt", "", side)):
        return True
    if not re.search(r"\d", bare):
        return not _has_one_unknown(side) if _OPERATION.search(bare) else is_first
    unknowns = set(_UNKNOWN.findall(side)) - set(re.findall(r"(?<=\d) ?([^\W\d_])(?![^\W\d_])", last))
    return is_first and not unknowns and bool(re.search(r"\d.* [×*+/÷-] \$?\d", side))


def _has_one_unknown(formula: str) -> bool:
    """Whether it is all about one small letter. A capital is more likely a set or a matrix, as in `|S|`."""
    names = set(re.findall(r"[^\W\d_]+(?:_\{?\w+)?", _NO_NAME.sub(" ", formula)))
    return len(names) == 1 and bool(re.fullmatch(r"[^\W\d_A-Z](?:_.+)?", names.pop()))


def _quantity(text: str) -> Decimal | None:
    if not (match := _QUANTITY.fullmatch(text)) or (match["sign"] and match["late_sign"]):
        return None
    with localcontext(prec=_DIGITS):
        number = _fraction(match) if match["above"] else _decimal(match["digits"])
        scaled = _letter_scale(match["rest"], is_money=bool(match["currency"]))
        if number is None or scaled is None:
            return None
        power, rest = scaled
        if not match["currency"] and MAY_BE_FACTOR.match(rest):
            return None
        # Where the euro follows the number, a point may well group thousands.
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", match["digits"] or "") and re.match(r" ?(?:€|(?i:euro?\b))", rest):
            return None
        power += int(match["exponent"] or 0) + sum(SCALES[word] for word in _SCALE.findall(match["scales"].lower()))
        is_negative = match["late_sign"] or (match["sign"] and match["sign"].strip() != "+")
        number = (-number if is_negative else number).scaleb(power)
    return number if _keeps_value(rest, number) else None


def _decimal(digits: str) -> Decimal | None:
    digits = re.sub("[ '_]", "", digits)
    if re.fullmatch(r"(?!0)\d{1,3}(,\d{2})*(,\d{3})+(\.\d+)?", digits):
        digits = digits.replace(",", "")
    elif re.fullmatch(r"\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\.\d{3}){2,}", digits):
        digits = digits.replace(".", "")
    digits = digits.replace(",", ".")
    return Decimal(digits) if digits.count(".") <= 1 else None


def _fraction(match: re.Match[str]) -> Decimal | None:
    above = _decimal(match["above"])
    below = _decimal(match["below"])
    if above is None or not below or (match["whole"] and not above < below) or _may_be_no_fraction(match):
        return None
    above += int(match["whole"] or 0) * below
    if not above % below:
        return above / below
    with localcontext(prec=_FRACTION_DIGITS):
        return above / below


def _may_be_no_fraction(match: re.Match[str]) -> bool:
    """Whether the slash may as well part a date, two years, a blood pressure, "50/50" or "24/7 support"."""
    above = match["above"]
    below = match["below"]
    is_date = any(re.fullmatch(r"0\d+", part) for part in (above, below))
    is_season = re.fullmatch(r"(?:19|20)\d\d", above) and below == str(int(above) + 1)[2:]
    is_always = (above, below) == ("24", "7") and re.match(r" [^\W\d_]", match["rest"])
    is_idiom = above == below and above in ("20", "50")
    return bool(is_date or is_season or is_always or is_idiom or re.match(r"(?i) ?mm ?hg", match["rest"]))


def _letter_scale(rest: str, *, is_money: bool) -> tuple[int, str] | None:
    """The power of ten that a letter stands for, and what follows it. None if it may as well be a unit."""
    if not (match := _LETTER_SCALE.match(rest)):
        return 0, rest
    letter = match[1]
    after = rest[match.end() :]
    if is_money or match[0] == "k" or re.match(rf" ?(?:{CURRENCY}|dollars|euros)", after):
        return MONEY_SCALES[letter.lower()], after
    is_unit = letter in ("m", "mm", "t", "T") and not (match[0] == "m" and re.match(r" \w", after))
    return (0, rest) if is_unit else None


def _keeps_value(rest: str, number: Decimal) -> bool:
    """Whether what follows a number is only its units and a remark."""
    rest = re.sub(r"(?i) is (?:correct|right|(?:the|my) (?:\w+ )?answer)\b|です", "", rest, count=1)
    units = _UNITS.match(rest)
    assert units
    remark = rest[units.end() :]
    first = re.match(r" ?([A-Za-zα-ω])(?![^\W\d_])", rest)
    is_variable = first and first[1] not in UNIT_LETTERS and not re.match(r" a \w", rest)
    is_factorial_or_endless = re.match(r" ?!|\.\.", rest)
    if is_variable or is_factorial_or_endless or re.match(r" ?[×·]| (?:squared|cubed)", rest):
        return False
    return _is_neutral(units[0]) and bool(_REMARK.match(remark)) and _only_explains(remark, number)


def _only_explains(remark: str, number: Decimal) -> bool:
    if not remark:
        return True
    if retracts(remark) or _rounds_off(remark, number):
        return False
    if gives_reason(remark):
        return True
    remark = with_digits(remark)
    if not re.search(r"\d", remark):
        return not CHANGES_VALUE.search(remark)
    aside = bracketed(remark.strip())
    if not aside or casts_doubt(remark) or re.search(r"\d", aside[1]) or CHANGES_VALUE.match(aside[0]):
        return False
    # Bare figures in brackets are the working only if they give the number. Else they may be a factor or a rival.
    working = aside[0].lstrip("=≈~ ")
    is_working = _works_out(working, number) or _works_out(working, number / 100)  # As in "25% (1/4)".
    return is_working or not (_ARITHMETIC.fullmatch(working) or ends_on_a_rival(working, number))


def _rounds_off(remark: str, number: Decimal) -> bool:
    """Whether the remark's only figure is the number made whole, as in "41.6, so 42 buses". Either may be meant."""
    figures = _figures(_PRECISION.sub("", remark))
    return len(figures) == 1 and figures[0] == int(figures[0]) != 0 and 0 < abs(figures[0] - abs(number)) < 1


def _works_out(working: str, number: Decimal) -> bool:
    """Whether a sum of products, such as `3 * 8 + 1`, gives the number."""
    terms = re.findall(r"[+-]?[^+-]+", re.sub(r"[\s,]", "", working).replace("÷", "/"))
    try:
        total = sum(prod(map(Fraction, re.split("[×*·x]", term.replace("/", "*1/")))) for term in terms)
    except (ValueError, ZeroDivisionError):
        return False
    exact = Decimal(total.numerator) / total.denominator
    return _rounds_to(exact, number) or _rounds_to(number, exact)


def _rounds_to(exact: Decimal, rounded: Decimal) -> bool:
    places = int(rounded.as_tuple().exponent)
    return exact == rounded or (places < 0 and abs(exact - rounded) < Decimal(1).scaleb(places))


def _is_neutral(words: str) -> bool:
    """Whether words next to a number leave it as it is."""
    return not (_SAYS_MORE.search(words) or CHANGES_VALUE.search(words) or casts_doubt(words))
