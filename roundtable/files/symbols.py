"""Fonts that draw other characters than their codes name, so that an "m" in Symbol is seen as μ."""

import re

UNKNOWN = "\ufffd"

# From the space, code 0x20, to 0x7E, and from 0xA0 to 0xFE.
_SYMBOL = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\ufffd⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭",
)
_FONTS = {
    "symbol": dict(enumerate(_SYMBOL[0], 0x20)) | dict(enumerate(_SYMBOL[1], 0xA0)),
    # Of the picture fonts, only the signs that stand in sentences and forms.
    "wingdings": dict(zip(b"(*JKLlnopqx\x9f\xa7\xa8\xfb\xfc\xfd\xfe", "☎✉☺😐☹●■☐☐☐☒•▪☐✗✓☒☑", strict=True))
    | dict(zip(b"\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\xef\xf0\xf3", "➢←→↑↓←→↑↓⇦⇨⇔", strict=True)),
    "wingdings2": dict(zip(b"OPQRST\xa3", "✗✓☒☑☒☒☐", strict=True)),
    "wingdings3": {},
    "webdings": dict(zip(b"acr", "✓☐✗", strict=True)),
    "zapfdingbats": dict(zip(b"345678ln", "✓✔✕✖✗✘●■", strict=True)),
    "mtextra": {},
    "marlett": {},
}
# Office also stores such a font's codes in this private range.
_PRIVATE = 0xF000


def is_symbolic(font: str) -> bool:
    return _family(font) in _FONTS


def as_drawn(text: str, font: str) -> str:
    """The characters that a person sees when the text is set in this font."""
    if (signs := _FONTS.get(_family(font))) is None:
        return text
    return "".join(_sign(character, signs) for character in text)


def _sign(character: str, signs: dict[int, str]) -> str:
    code = ord(character) - _PRIVATE if ord(character) & 0xFF00 == _PRIVATE else ord(character)
    if code > 0xFF or code <= 0x20:
        return chr(code)
    return signs.get(code, UNKNOWN)


def _family(font: str) -> str:
    """The name without what a PDF adds to it, as in "ABCDEF+SymbolMT"."""
    return re.sub(r"^\w{6}\+|(?:mt|[-,]\w+)$| ", "", font.lower())
