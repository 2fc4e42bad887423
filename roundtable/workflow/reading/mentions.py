"""Finding the labels of drafts in a line."""

import re
from collections.abc import Collection

from roundtable.workflow.reading.markup import plain

_LINE_CHARS = 1000
_NOUN = re.compile(r"\b(?:drafts?|responses?|seats?|entwurf|borrador) (?=\W?\w{1,2}\b)|草稿", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z]+\d*")
_JOINING = {"and", "then", "only", "draft", "drafts"}
# "A" is the article before any word but a verb or a joining word, and "I" is the pronoun.
_IN_A_SENTENCE = (
    r"(?!'[a-rt-z]| (?!(?:and|or|then|on|in|over|about|for|with|to|by|as|but|because|since|only|also|too|alone"
    r"|regarding|first|second|third|last|next|best|worst|did|had|would|und|et|y"
    r"|[a-z]+ly|[a-z]*(?:[^su\W]s|ed))\b)[a-z])"
)


def split_at_labels(line: str, labels: Collection[str]) -> tuple[list[str], list[str]]:
    """The labels in a line, known or not, and the text around them: before the first, between, and after the last."""
    text = plain(line[:_LINE_CHARS])
    # In a bare list case does not matter. In a sentence, "a" is only an article.
    words = _WORD.findall(text)
    if all(word.upper() in labels or word.lower() in _JOINING for word in words):
        text = _WORD.sub(lambda word: word[0].upper() if word[0].upper() in labels else word[0], text)
    known = "".join(f"{re.escape(label)}|" for label in labels if label not in ("A", "I"))
    letter = rf"(?<=§)[A-Za-z]|A{_IN_A_SENTENCE}|I(?!'| [a-z])|[B-HJ-Z]"
    parts = re.split(rf"(?<![A-Za-z0-9])({known}{letter})(?![A-Za-z0-9+#])", _NOUN.sub("§", text))
    return [label if label in labels else label.upper() for label in parts[1::2]], [
        gap.replace("§", "") for gap in parts[::2]
    ]


def without_asides(line: str) -> str:
    """The line without remarks in brackets. A label in brackets stays."""
    return re.sub(r"\((?!(?:Draft )?\w\w?\d?\))[^()]*\)", " ", line)
