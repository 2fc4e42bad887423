"""Text as the words that a search matches."""

import re
import unicodedata
from operator import add

# Scripts in which spaces do not mark off words: Thai, Lao, Burmese, Khmer, kana, Han and Hangul.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
)

_RUN = re.compile(f"[{UNSPACED}]+")
# Indic vowel signs belong to their word, though `\w` leaves them out.
_WORD = re.compile(f"[\\w\u0900-\u0963\u0966-\u0dff{UNSPACED}]+")
_IGNORED = re.compile("\u00ad\\s*|[\u0300-\u036f\u0591-\u05bd\u064b-\u0652\u200c\u200d\u2060]")
_BROKEN = re.compile(r"\b([^\W\d]{1,40})[-‐]\n([^\W\d]{1,40})")


def terms(text: str) -> list[str]:
    """Words without case or accents. Unspaced scripts give each character and each pair of neighbours."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text)))
        text = _RUN.sub(_grams, text)
    if "-\n" in text or "‐\n" in text:
        # One word or two: there is no telling, so both are kept.
        text = _BROKEN.sub(r"\1 \2 \1\2", text)
    return _WORD.findall(text.casefold().replace("_", " "))


def _grams(found: re.Match[str]) -> str:
    run = found[0]
    return " ".join(["", *run, *map(add, run, run[1:]), ""])
