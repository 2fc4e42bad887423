"""Numbers as a spreadsheet shows them."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import NamedTuple

DIGITS = 15  # Excel's precision, which also hides binary rounding.

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.DOTALL)
_PLACES = ("0", "#", "?")
_UNSUPPORTED = re.compile(r"general|e[-+]|[@/]|,(?![0#?])|\[[<>=]", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d)(?=(?:\d{3})+$)")


class _Shape(NamedTuple):
    """What a format does to a number of one sign. `mask` is for the whole part, and `scale` is a power of ten."""

    sign: str
    before: str
    mask: list[str]
    has_text_among_digits: bool
    decimals: int
    least_decimals: int
    after: str
    scale: int


def plain(number: float) -> str:
    if isinstance(number, int):
        return str(number)
    text = f"{number:.{DIGITS}g}"
    return f"{Decimal(text):f}" if 1e-10 < abs(number) < 1e21 else text


def formatted(number: float, number_format: str) -> str:
    """The number with the format's zeros, decimals, thousands, percent signs and text. Other formats are ignored."""
    if not (shape := _shape(number_format, is_negative=number < 0)):
        return plain(number)
    scaled = abs(Decimal(f"{number:.{DIGITS}g}" if isinstance(number, float) else number)).scaleb(
        shape.scale + shape.decimals
    )
    digits = f"{scaled.to_integral_value(ROUND_HALF_UP):f}".lstrip("0").zfill(shape.decimals)
    point = len(digits) - shape.decimals
    whole = digits[:point].zfill(shape.mask.count("0"))
    fraction = digits[point:].rstrip("0").ljust(shape.least_decimals, "0")
    if "," in shape.mask:
        whole = _THOUSANDS.sub(",", whole)
    elif shape.has_text_among_digits:
        whole = _masked(whole, shape.mask)
    return shape.sign + f"{shape.before}{whole}{'.' if fraction else ''}{fraction}{shape.after}".strip()


@lru_cache(1024)
def _shape(number_format: str, *, is_negative: bool) -> _Shape | None:
    sections = number_format.split(";")
    own_sign = is_negative and len(sections) > 1
    tokens = _TOKEN.findall(sections[own_sign])
    places = [index for index, token in enumerate(tokens) if token in _PLACES]
    codes = "".join(token for token in tokens if len(token) == 1 or token.startswith(("[<", "[>", "[=")))
    if not places or _UNSUPPORTED.search(codes) or codes.count(".") > 1:
        return None

    start = places[0] - (tokens[places[0] - 1 : places[0]] == ["."])
    body = tokens[start : places[-1] + 1]
    point = body.index(".") if "." in body else len(body)
    # A format may tell negative numbers by their colour alone, which text does not have.
    signed = own_sign and any(_literal(token) in ("-", "(") for token in tokens)
    return _Shape(
        sign="-" if is_negative and not signed else "",
        before="".join(map(_literal, tokens[:start])),
        mask=body[:point],
        has_text_among_digits=any(token not in _PLACES for token in body[:point]),
        decimals=sum(token in _PLACES for token in body[point + 1 :]),
        least_decimals=body[point + 1 :].count("0"),
        after="".join(map(_literal, tokens[places[-1] + 1 :])),
        scale=2 * tokens.count("%"),
    )


def _masked(digits: str, mask: list[str]) -> str:
    """Fills a mask such as 000-0000 from the right."""
    text = ""
    for token in reversed(mask):
        if token in _PLACES:
            digits, text = digits[:-1], digits[-1:] + text
        else:
            text = _literal(token) + text
    return digits + text


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency and its locale, as in [$€-407].
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):  # Colours and padding.
        return ""
    return token.strip('"').removeprefix("\\")
