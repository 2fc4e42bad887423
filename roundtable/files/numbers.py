"""Numbers as a spreadsheet shows them."""

import re
from decimal import ROUND_HALF_UP, Decimal

DIGITS = 15  # Excel's precision, which also hides binary rounding.

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.DOTALL)
_PLACES = ("0", "#", "?")
_UNSUPPORTED = re.compile(r"general|e[-+]|[@/]|,(?![0#?])|\[[<>=]", re.IGNORECASE)


def plain(number: float) -> str:
    if isinstance(number, int):
        return str(number)
    text = f"{number:.{DIGITS}g}"
    return f"{Decimal(text):f}" if 1e-10 < abs(number) < 1e21 else text


def formatted(number: float, number_format: str) -> str:
    """The number with the format's zeros, decimals, thousands, percent signs and text. Other formats are ignored."""
    sections = number_format.split(";")
    own_sign = number < 0 and len(sections) > 1
    tokens = _TOKEN.findall(sections[own_sign])
    places = [index for index, token in enumerate(tokens) if token in _PLACES]
    codes = "".join(token for token in tokens if len(token) == 1 or token.startswith(("[<", "[>", "[=")))
    if not places or _UNSUPPORTED.search(codes) or codes.count(".") > 1:
        return plain(number)

    start = places[0] - (tokens[places[0] - 1 : places[0]] == ["."])
    before = tokens[:start]
    body = tokens[start : places[-1] + 1]
    after = tokens[places[-1] + 1 :]
    digits = _digits(abs(Decimal(plain(number))) * 100 ** tokens.count("%"), body)
    # A format may tell negative numbers by their colour alone, which text does not have.
    signed = own_sign and any(_literal(token) in ("-", "(") for token in tokens)
    sign = "-" if number < 0 and not signed else ""
    return sign + "".join([*map(_literal, before), digits, *map(_literal, after)]).strip()


def _digits(number: Decimal, body: list[str]) -> str:
    point = body.index(".") if "." in body else len(body)
    left = body[:point]
    right = body[point + 1 :]
    decimals = sum(token in _PLACES for token in right)
    rounded = number.scaleb(decimals).to_integral_value(ROUND_HALF_UP).scaleb(-decimals)
    whole, _, fraction = f"{rounded:f}".partition(".")
    whole = whole.lstrip("0").zfill(left.count("0"))
    fraction = fraction.rstrip("0").ljust(right.count("0"), "0")
    whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole) if "," in left else _masked(whole, left)
    return f"{whole}.{fraction}" if fraction else whole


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
