"""Bytes as text, when nobody says which encoding they are in."""

import codecs
import re
from contextlib import suppress

from roundtable.domain.text import clean_text
from roundtable.files.errors import UnreadableError

_SAMPLE = 65_536
_BOMS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose mark it begins with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    "\ufeff".encode("gb18030"): "gb18030",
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
_GUESSES = [
    *("gb18030", "big5", "cp932", "euc_jp", "cp949"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "koi8_r"),
]
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1e]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# Signs that cp1252 is wrong: a long run of accented letters, or a symbol inside a word.
_NOT_WESTERN = re.compile(r"[À-ÿ]{4}|[^\x00-\x7f\xa0]{6}|[^\W\d_][¡-¬¯-³¶¸-¿ƒ‚†‡ˆ‰][^\W\d_]|[ƒ\ufffd]")
# Two accented letters, the first a capital, can look like one Chinese character: "AÇÃO", "Ääni".
_NOT_IN_A_LATIN_WORD = re.compile(r"[^\x00-\x7f]{2}|(?<![A-Z])[\u4e00-\u9fff](?![a-z]|[A-Z](?![a-z]))")


def decode(content: bytes, declared: str | None = None) -> str:
    """Storable text with "\\n" line ends. Raises `UnreadableError` for binary data."""
    sample = content[:_SAMPLE]
    encoding = next((name for mark, name in _BOMS.items() if sample.startswith(mark)), None)
    if encoding is None and (encoding := _bare_utf16(sample)) is None:
        _refuse_binary(sample.decode("latin-1"))
        encoding = _encoding(content, _known(declared))
    text = content.decode(encoding, "replace")
    _refuse_binary(text[:_SAMPLE])
    text = text.removeprefix("\ufeff").rstrip("\x00\x1a")
    return clean_text(text.replace("\r\n", "\n").replace("\r", "\n"))


def _refuse_binary(sample: str) -> None:
    if len(_CONTROL.findall(sample)) > 1 + len(sample) // 100:
        raise UnreadableError("it is binary, or in a format that is not supported")


def _bare_utf16(sample: bytes) -> str | None:
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > max(len(sample) // 4, 10 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _known(label: str | None) -> str | None:
    with suppress(LookupError):
        name = codecs.lookup(label or "").name
        # This fails for codecs such as "zlib". A page whose label could be read as ASCII is not UTF-16.
        if name not in _NOT_CHARSETS and b"a".decode(name, "replace") == "a":
            return _SUPERSETS.get(name, name)
    return None


def _encoding(content: bytes, declared: str | None) -> str:
    if content.isascii():
        return declared or "utf-8"
    # Other encodings hardly ever pass for UTF-8, whereas labels are often wrong. A few bad bytes are let by.
    as_utf8 = content.decode("utf-8", "replace")
    bad = as_utf8.count("\ufffd") - content.count("\ufffd".encode())
    if bad * 10 <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore")):
        return "utf-8"
    if declared and declared != "utf-8":
        return declared
    first = next(re.finditer(rb"[\x80-\xff]", content)).start()
    start = max(first - 100, 0)
    return _guess(content[start : start + _SAMPLE])


def _guess(sample: bytes) -> str:
    """The two commonest cases come first, since charset-normalizer needs more text than short files have."""
    if _is_simplified_chinese(sample.decode("gb18030", "replace")):
        return "gb18030"
    western = sample.decode("cp1252", "replace")
    unusual = len(_NOT_ASCII.findall(western))
    if len(_NOT_WESTERN.findall(western)) * 50 <= unusual <= max(len(sample) // 2, 3):
        return "cp1252"

    from charset_normalizer import from_bytes

    whole_lines = sample.rpartition(b"\n")[0] if len(sample) == _SAMPLE else sample
    best = from_bytes(whole_lines or sample, cp_isolation=_GUESSES).best()
    return best.encoding if best else "cp1252"


def _is_simplified_chinese(text: str) -> bool:
    if not _NOT_IN_A_LATIN_WORD.search(text):
        return False
    rows = [character.encode("gb2312", "replace")[0] for character in _NOT_ASCII.findall(text)]
    # GB2312 has punctuation in rows A1 to A3, and the everyday characters in B0 to D7.
    common = sum(0xA1 <= row <= 0xA3 or 0xB0 <= row <= 0xD7 for row in rows)
    # Korean shares the rows up to C8, and has nothing common beyond them.
    korean = len(rows) >= 12 and max(rows) <= 0xC8
    return common >= 0.7 * len(rows) and not korean
