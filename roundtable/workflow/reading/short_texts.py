"""Reading a line as a short free answer."""

import re

from roundtable.workflow.reading.markup import bracketed, without_citations, without_latex, without_markdown

_QUOTES = "\"'“‘„«「『"
# The brackets of <div> and [0, 1] belong to the answer.
_NAME_IN_BRACKETS = re.compile(r"[<\[][A-Z][a-z][\w .'’-]*[>\]]")
_LEAD_IN = re.compile(r"(?:the|my) (?:final |correct )?answer is:? ", re.IGNORECASE)
_NO_ANSWER = re.compile(
    r"""(?:i|we)\ (?:do(?:n['’]t|\ not)\ know|can(?:['’]t|not)\ (?:tell|say|answer|determine|decide))\b.*
        |(?:i['’]m\ |i\ am\ )?(?:not\ sure|unsure)|no\ idea|\?+|\.\.\.|…|<(?:(?:the|your|a)\ .*|position)>|.{150,}…""",
    re.IGNORECASE | re.VERBOSE,
)


def read_short_text(line: str) -> str | None:
    """The answer without Markdown, quotes and a full stop. None if it says that it has none, or is not short."""
    text = without_markdown(without_citations(line))
    if "\\boxed" in text or "\\text" in text or re.fullmatch(r"(?:\$.+\$|\\\(.+\\\))\.?", text):
        text = without_latex(text)
    if lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    text = _without_full_stop(text)
    is_wrapped = text[:1] in _QUOTES or _NAME_IN_BRACKETS.fullmatch(text)
    if is_wrapped and (parts := bracketed(text)) and parts[0] and not parts[1]:
        text = _without_full_stop(parts[0])
    return None if _NO_ANSWER.fullmatch(text) else text or None


def looks_like_a_name(line: str) -> bool:
    """Whether words that no label marks as the answer are set off as one, or are a name or a figure."""
    line = _without_full_stop(line.strip())
    if re.fullmatch(r"\*\*[^*]+\*\*|`[^`]+`|\"[^\"]+\"|“[^”]+”|\$?\\boxed\{.+\}\$?", line):
        return True
    words = line.split()
    is_capitalised = all(re.fullmatch(r"(?![a-z])[\w'’-]+|of|the|de|da|van|von", word) for word in words)
    return 0 < len(words) <= 5 and len(line) <= 40 and is_capitalised and all(len(word) < 20 for word in words)


def _without_full_stop(text: str) -> str:
    """The point of an abbreviation such as "D.C." stays, and so does an ellipsis."""
    return text if re.search(r"\.\w?\.\Z", text) and not text[-2].isdigit() else re.sub(r"(?<=.)[.。]\Z", "", text)
