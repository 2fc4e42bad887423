r"""Finding where a reply states its answer in words, or in a last \boxed{}."""

import re
from typing import NamedTuple

from roundtable.workflow.reading.markup import TYPE_STYLES, bracketed
from roundtable.workflow.reading.remarks import casts_doubt, retracts

# Only the end of a reply closes it. This also bounds the work on a very long one.
_CLOSING_CHARS = 1500
_BOX = "\\boxed"
_BOXES_APART = 60

_ANSWER = r"(?:(?:final|correct|right|best|most likely|only correct) )?[*_]*(?:answer|option|choice)[*_]*"
# Each of these ends where the value begins.
_OPENINGS = (
    rf"\b(?:the|my|our) {_ANSWER}(?: to (?:the|this|your) (?:question|problem))?,? (?:(?:therefore|thus|then),? )?"
    r"(?:is|(?:must|should|would|will) be)\b(?: (?:therefore|thus|then))?",
    r"\b(?:final|correct) answer is\b|^answer is\b|\bthe (?:final )?result is\b(?=[^\n]*\Z)",
    r"\bi(?:['’]ll|['’]d| will| would)? (?:choose|pick|select|vote(?: for)?|go with)\b",
    r"(?<![^\s])(?=(?:option )?[^\s,]{1,20} is (?:the (?:correct|right|best) (?:answer|option|choice)|correct)\W*\Z)",
    r"\bla respuesta(?: correcta| final)? es\b|\ba resposta(?: correta| final)? é|\bla risposta è",
    r"\bla (?:bonne )?réponse(?: correcte| finale)? est\b|\bdie (?:richtige )?antwort (?:ist|lautet)\b",
    r"(?:正确|最终)?答案(?:[是为為]|\**[:：])|(?:故|所以|因此)选|答えは|正解は|정답은",
    r"^[#*_ ]*(?:antwort|respuesta(?: final)?|réponse(?: finale)?|resposta|risposta|ответ|答え?|回答|정답|ａｎｓｗｅｒ"
    r"|(?:my |final |correct )?(?:verdict|vote|position)|(?:my|final|correct) (?:choice|option))[*_ ]*[:：]",
    r"^[#*_ ]*(?:final )?answer[*_]*(?: ?=| [-–—](?= )| *$| (?=\S+\Z))",
    r'<answer>|"answer":',
    # How sets of worked problems mark the result on their last line, and a last paragraph that is one bold word.
    r"^(?:####|(?-i:A):) (?=\W{0,2}\d[^\n]*\Z)",
    r"(?<=[^:]\n\n)(?=\*\*[^*\s]+\*\*\.?\Z)",
)
_STATEMENT = re.compile("|".join(_OPENINGS), re.IGNORECASE | re.MULTILINE)
_BEFORE_VALUE = re.compile(r"[:：]?(?:\*\*(?=\s))?[:：\s]*(?:(?:\\\[|\$\$)\s*)?")
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。\n]")
_DELIMITERS = re.compile(r"\\[()\[\]]|\$(?!\d)|\*\*")
_STYLED_BOX = re.compile(rf"\\(?:{TYPE_STYLES})\{{(\\boxed\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}})\}}")
_COURTESY = re.compile(r"\b(?:let me know|feel free|if you (?:have|need|want)|would you like)\b[^\d\n]*", re.IGNORECASE)

_OWN_CLAIM = re.compile(
    r"(?:\A|[,:;，—]|\b(?:so|thus|therefore|hence|then|and|means|in (?:conclusion|summary|short)|overall"
    r"|(?:i|we) (?:think|believe|conclude|find|see|get))(?: that)?"
    r"|所以|因此|故|donc|also)[\W_]*\Z",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:if|unless|whether|suppos\w+|assum\w+|may|could|si|wenn|falls)\b|如果|若", re.IGNORECASE)
_DISOWNED = re.compile(
    r"\b(?:otherwise|might|maybe|perhaps|either|according|drafts?|says?|said|claims?|at first|initially|naively|guess"
    r"|tempting|wrong(?:ly)?|incorrect|mistake|example|format)\b|\A\s*>",
    re.IGNORECASE,
)
# What makes a box after it a part of something larger.
_OPERATOR = re.compile(
    r"(?:[-−+×*/^_<>≤≥≠±√{\d]|\d,|(?<![a-z])(?:not|n?or|and|than|least|most)|n't|不是|或|和"
    r"|\\(?!q?quad|displaystyle|therefore|implies|approx)[a-z]+)\Z"
)
_SENTENCE_GOES_ON = re.compile(r" (?:is|are|was|were|in|for|after|over|on|at)\b(?! (?:not|thousand|[mb]illion))")


class Statement(NamedTuple):
    """A stated value: the `line` from where it begins, the text `after` that line, and its `box` if it has one."""

    line: str
    after: str
    box: str | None = None


def last_statement(text: str) -> Statement | None:
    """The last statement of an answer, if the writer makes it in earnest: not as a condition, or as another's view."""
    text = _COURTESY.sub("", _STYLED_BOX.sub(r"\1", text[-_CLOSING_CHARS:])).rstrip()
    stated = max(_STATEMENT.finditer(text), key=re.Match.start, default=None)
    box = text.rfind(_BOX)
    if box >= (stated.start() if stated else 0):
        return _boxed(text, box)
    if not stated or text.count("```", 0, stated.start()) % 2:
        return None
    before = last_sentence(text[: stated.start()]).removesuffix("Option ").removesuffix("option ")
    if _CONDITION.search(before) or _DISOWNED.search(before) or not _OWN_CLAIM.search(before):
        return None
    line, _, after = _BEFORE_VALUE.sub("", text[stated.end() :], count=1).partition("\n")
    return Statement(line.strip(), after)


def last_sentence(text: str) -> str:
    return _SENTENCE_END.split(text)[-1]


def _boxed(text: str, start: int) -> Statement | None:
    if not (parts := bracketed(text[start + len(_BOX) :].lstrip())):
        return None
    inside, following = parts
    before = last_sentence(text[:start])
    rest, _, after = _DELIMITERS.sub("", following).lstrip(']"”`').partition("\n")
    leading = _DELIMITERS.sub("", before.removeprefix("- ").removeprefix("* "))
    is_part = _OPERATOR.search(leading.rstrip(" ([\"'“`"))
    if is_part or _DISOWNED.search(f"{before} {rest}") or casts_doubt(rest) or _has_rival(text[:start], inside):
        return None
    box = f"{_BOX}{{{' '.join(inside.split())}}}"
    # A box marks off the value, so its sentence may go on. Only the next words could still scale it.
    sentence, *others = _SENTENCE_END.split(rest)
    return Statement(box + _SENTENCE_GOES_ON.split(sentence)[0], " ".join([*others, after]), box)


def _has_rival(before: str, inside: str) -> bool:
    """Whether another box comes close before this one, and is not corrected by it."""
    _, found, earlier = before.rpartition(_BOX)
    if not (found and (parts := bracketed(earlier))):
        return False
    other, between = parts
    is_close = len(between) < _BOXES_APART or not _SENTENCE_END.search(between)
    return other != inside and is_close and not (retracts(between) or "answer" in between.lower())
