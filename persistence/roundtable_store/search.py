"""Finding a word whatever its case and its accents.

SQLite folds only ASCII, and PostgreSQL only as its locale says. Both have regular expressions, so the word becomes one
that lists each letter's forms.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache

# Accents, and the vowel marks of Hebrew and Arabic.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u0652"
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "’": "'"})
_WITH_FORMS = (range(0x20, 0x2200), range(0xFF21, 0xFF5B))


def pattern_for(word: str) -> str:
    return "".join(f"{_any_form(letters)}[{_MARKS}]*" for letters in re.findall("ss|.", _folded(word)))


def _any_form(letters: str) -> str:
    if letters == "ss":
        return f"(?:{_any_form('s') * 2}|[ßẞ])"
    forms = {letters, *_forms().get(letters, ())}
    return "[" + "".join(f"\\U{ord(form):08x}" for form in sorted(forms)) + "]"


def _folded(text: str) -> str:
    bare = re.sub(f"[{_MARKS}]", "", unicodedata.normalize("NFD", text.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


@cache
def _forms() -> dict[str, list[str]]:
    forms = defaultdict[str, list[str]](list)
    for codes in _WITH_FORMS:
        for character in map(chr, codes):
            forms[_folded(character)].append(character)
    return forms
