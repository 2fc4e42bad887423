"""Reading a line as one of a table's choices.

line = [lead-in] choice [remark]
"""

import re
from functools import lru_cache

from roundtable.workflow.reading.markup import bracketed, plain
from roundtable.workflow.reading.numbers import read_number
from roundtable.workflow.reading.remarks import LEAD_IN, REMARK, casts_doubt, gives_reason, retracts

_FILLER = r"(?: it| this| is (?:correct|right|best|(?:the|my) (?:\w+ ){0,2}(?:answer|choice|option|one))|です|选项)?"
_AFTER_CHOICE = re.compile(rf"{_FILLER}(?=\Z|\)(?:[ .,]|\Z)|{REMARK})", re.IGNORECASE)
# As the article and the pronoun, these are followed by a word that would not follow a choice.
_NOT_A_WORD = r"(?!'| (?!(?:or|and|is|was|if|too|also|instead|could|might|may|would|seems|works|fits)\b)[a-z])"
_DENIAL = re.compile(r"\W*(?:no|not|never|false|not (?:yet|now|recommended))\W*", re.IGNORECASE)
_RULES_OUT = re.compile(r"\W*(?:and |but )?(?:not|do not|don't|rather than|instead of)\b[^.;]*\W*", re.IGNORECASE)
# A choice that a remark names only to set it aside, as in "exclude: does not include adults".
_SET_ASIDE = re.compile(
    r"(?:\b(?:do|does|did)(?: not|n't)|\b(?:nothing|no reason) to|\b(?:changed|switched) from) \w+(?! to\b)\b"
    r"|\b[A-Z](?:(?:,|,? and) [A-Z])* (?:is|are) (?:wrong|incorrect)\b"
)
# The text of an option that is made of others, as in "D) Both A and B".
_COMBINES = re.compile(r"[).:] (?:(?i:both|neither|all of|none of)\b|[A-Z](?:, [A-Z])*,? and [A-Z]\b)")
# After these, a capital is part of a name, as in "C) Vitamin D".
_LETTERED = (
    "vitamin|hepatitis|influenza|type|group|class|grade|phase|protein|cytochrome|factor|point|line|curve|figure|region"
    "|plan|company|firm|country|city|patient|student|person|team|sample|compound|gene|block|object|car|train|node"
)
_LETTERED_NAME = re.compile(rf"\A([).:] [^.;()]*?\b(?i:{_LETTERED})) [A-Z]\b")


class Choices:
    """A table's choices, ready to be looked for."""

    def __init__(self, choices: tuple[str, ...]) -> None:
        # The longest first, so that "approve with changes" is not read as "approve".
        self._plain = {choice: plain(choice) or choice for choice in sorted(choices, key=len, reverse=True)}
        self._starts = {choice: _start(text) for choice, text in self._plain.items()}
        self._mentions = {choice: _mention(text) for choice, text in self._plain.items()}
        self._numbers = {choice: read_number(text) for choice, text in self._plain.items() if _is_numeral(text)}

    def read(self, text: str) -> str | None:
        """The choice that a plain line states."""
        exact = [choice for choice, own in self._plain.items() if _bare(own) == _bare(text)]
        if exact:
            return _only(exact)
        for choice, start in self._starts.items():
            if (match := start.match(text)) and not re.match(r"[A-Za-z0-9]", text[match.end() :]):
                if filler := _AFTER_CHOICE.match(text, match.end()):
                    return choice if self._only_explains(text[filler.end() :], choice) else None
                break
        if lead_in := LEAD_IN.match(text):
            return self.read(text[lead_in.end() :])
        if parts := bracketed(text):
            inside, after = parts
            # In "(B) Paris" the bracket sets the remark apart.
            return self.read(inside + (f":{after}" if re.match(r" (?!is )\w", after) else after))
        number = read_number(self._without_top(text)) if self._numbers else None
        return _only([choice for choice, value in self._numbers.items() if number and value == number])

    def names_other_than(self, choice: str, text: str) -> bool:
        """Whether the text mentions another choice."""
        text = self._mentions[choice].sub(" ", text) if self._is_longest(choice) else text
        return any(mention.search(text) for other, mention in self._mentions.items() if other != choice)

    def _without_top(self, text: str) -> str:
        """A rating without "out of 5", if that is the top of the scale."""
        rating, _, top = text.removesuffix(".").partition(" out of ")
        return rating if top and top == max(filter(None, self._numbers.values()), key=float, default=None) else text

    def _is_longest(self, choice: str) -> bool:
        return not any(self._mentions[choice].search(text) for other, text in self._plain.items() if other != choice)

    def _only_explains(self, remark: str, choice: str) -> bool:
        is_letter = len(choice) == 1
        denies = not is_letter and _DENIAL.fullmatch(remark) and not _DENIAL.fullmatch(choice)
        if retracts(remark) or denies or self._extends(choice, remark):
            return False
        if re.match(r"\W*(?:or|and/or)\b|\W*is (?:not|wrong|incorrect|false)\b", remark):
            return False
        if gives_reason(remark):
            return True
        if choice in self._numbers and re.match(r"\W*\d", remark):
            return False
        if not self.names_other_than(choice, _LETTERED_NAME.sub(r"\1", remark)):
            return True
        offered = _SET_ASIDE.sub(lambda aside: aside[0] if self._mentions[choice].search(aside[0]) else " ", remark)
        if not casts_doubt(remark) and not self.names_other_than(choice, offered):
            return True
        is_options_text = is_letter and _COMBINES.match(remark)
        return bool(is_options_text or _RULES_OUT.fullmatch(remark)) and not casts_doubt(remark)

    def _extends(self, choice: str, remark: str) -> bool:
        """Whether the remark may make a longer choice of this one, as "with small changes" does of "approve"."""
        own = set(_words(self._plain[choice]))
        longer = (words for text in self._plain.values() if own < set(words := _words(text)))
        return any(set(words[-1:]) - own & set(_words(remark)) for words in longer)


@lru_cache(maxsize=256)
def prepared(choices: tuple[str, ...]) -> Choices:
    return Choices(choices)


def _spellings(text: str) -> str:
    """A pattern for a choice, whatever stands between its words: `no_error` is also "no error"."""
    words = re.split(r"(?<=[^\W\d_]),?[ _-](?=[^\W\d_])", text.rstrip(".") or text)
    return r"(?:[ _-]|[,:] | \(| - )".join(map(re.escape, words))


def _start(text: str) -> re.Pattern[str]:
    """A pattern for a choice that begins a line. A verb may be in the past, as in "Excluded"."""
    past = "d?" if text.endswith("e") else "(?:ed)?"
    return re.compile(_spellings(text) + (past if text.isalpha() and len(text) > 3 else ""), re.IGNORECASE)


def _mention(text: str) -> re.Pattern[str]:
    if len(text) == 1 and text.isascii() and text.isalpha():
        # In the midst of words, only a capital is a choice.
        capital = text.upper() + (_NOT_A_WORD if text in "AaIi" else "")
        return re.compile(rf"(?<![A-Za-z0-9'°])(?:{capital}|{text.lower()}(?=\W*\Z|[,)]| or\b))(?![A-Za-z0-9])")
    # Before a noun, "no" is not the opposite of "yes".
    after = r"(?! (?!or\b|if\b|and\b|for\b|otherwise\b|in\b|on\b|when\b)[a-z])" if text.lower() == "no" else ""
    return re.compile(rf"(?<![A-Za-z0-9]){_spellings(text)}(?![A-Za-z0-9]){after}", re.IGNORECASE)


def _is_numeral(text: str) -> bool:
    return bool(re.fullmatch(r"\W{0,2}\d[\d.,/ ]*%?", text)) and text[0] not in "<>≤≥~"


def _bare(text: str) -> str:
    return text.casefold().removesuffix(".")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _only(choices: list[str]) -> str | None:
    return choices[0] if len(choices) == 1 else None
