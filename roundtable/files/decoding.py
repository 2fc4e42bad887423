"""Bytes as text."""

import codecs
import re
from contextlib import suppress

from roundtable.domain.text import clean_text
from roundtable.files.errors import UnreadableError

_SAMPLE_CHARS = 65_536
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1e]")
_SIGN_OF_OTHER_CODE = re.compile(r"[\x00-\x08\x0e-\x1f]")
# One or two accents fit many code pages about equally, so how common each is counts too. A lone "à" or times sign is a
# whole word in the Cyrillic and Hebrew ones, which chardet finds very likely.
_WEIGHTS: dict[str | None, float] = {
    "Windows-1252": 3,
    **dict.fromkeys(("Windows-1251", "Windows-1255", "Windows-1257", "ISO-8859-13"), 0.5),
    **dict.fromkeys(("KOI8-R", "koi8-u"), 0.25),
}
# As in browsers, these labels stand for the larger encodings that pages really use.
_SUPERSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined"}


def decode(content: bytes, declared: str | None = None) -> str:
    """Storable text with "\\n" line ends. Raises `UnreadableError` for binary data.

    `declared` is the charset that a server or a page names. It is often wrong, so Unicode overrules it.
    """
    encoding = _detected(content)
    if not encoding.lower().startswith("utf"):
        encoding = "utf-8" if _is_mostly_utf8(content) else _codec(declared) or encoding
    text = content.decode(encoding, "replace")
    sample = text[:_SAMPLE_CHARS]
    if len(_CONTROL.findall(sample)) > 1 + len(sample) // 100:
        raise UnreadableError("it is binary, or in a format that is not supported")
    text = text.removeprefix("\ufeff").rstrip("\x00\x1a")
    return clean_text(text.replace("\r\n", "\n").replace("\r", "\n"))


def _detected(content: bytes) -> str:
    if _is_plain_utf8(content):
        return "utf-8"
    from chardet import MINIMUM_THRESHOLD, EncodingEra, detect_all  # It takes a tenth of a second and 25 MB to load.

    guesses = detect_all(
        content,
        ignore_threshold=True,
        encoding_era=EncodingEra.MODERN_WEB,
        prefer_superset=True,
        max_bytes=len(content) + 1,
    )
    for guess in sorted(guesses, key=lambda guess: -guess["confidence"] * _WEIGHTS.get(guess["encoding"], 1)):
        encoding = guess["encoding"] or "cp1252"  # chardet names none for a log with colour codes.
        # It allows for a file that was cut, so it can take a last accent for half of a Korean character.
        if guess["confidence"] > MINIMUM_THRESHOLD or not content.decode(encoding, "replace").endswith("\ufffd"):
            break
    return encoding


def _is_plain_utf8(content: bytes) -> bool:
    """Whether it can only be UTF-8. With control characters, it might also be UTF-16 or a code with escapes."""
    try:
        return not _SIGN_OF_OTHER_CODE.search(content.decode())
    except UnicodeDecodeError:
        return False


def _is_mostly_utf8(content: bytes) -> bool:
    """Whether this is UTF-8 with a few stray bytes. Read as a code page, all its accents would be garbled."""
    text = content.decode("utf-8", "replace")
    stray = text.count("\ufffd") - content.count("\ufffd".encode())
    return not content.isascii() and stray * 10 <= len(text) - len(text.encode("ascii", "ignore"))


def _codec(label: str | None) -> str | None:
    """Python's name for a declared charset other than Unicode."""
    with suppress(LookupError):
        name = codecs.lookup(label or "").name
        # This fails for codecs such as "zlib". A page whose label could be read as ASCII is not UTF-16.
        if name != "utf-8" and name not in _NOT_CHARSETS and b"a".decode(name, "replace") == "a":
            return _SUPERSETS.get(name, name)
    return None
