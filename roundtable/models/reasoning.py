"""Dropping the private reasoning that models write between tags."""

import re

_NAMES = r"(?:\w{1,8}:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|scratch_pad|inner_monologue)"
_OPENING = (
    rf"<(?P<name>{_NAMES})(?: \w+=[^<>\n]{{0,80}})? ?>|(?-i:\[THINK(?:ING)?\])|◁think▷"
    r"|<\|(?:begin_of_thought|start_thinking|think)\|>|<\|channel>thought"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis"
)
_OTHER_CLOSING = (
    r"\[/THINK(?:ING)?\]|◁/think▷|<\|(?:end_of_thought|end_thinking|/think)\|>|<channel\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>final(?: <\|constrain\|>\w+)?<\|message\|>|assistantfinal"
)
_TAGS = rf"(?P<opening>{_OPENING})|(?P<closing></{_NAMES} ?>|{_OTHER_CLOSING})"
_TAG = re.compile(_TAGS, re.IGNORECASE)
# A tag in code or in a JSON string is something that the reply talks about.
_TAG_OR_QUOTED = re.compile(rf"""(?s:```.*?```)|`[^`\n]+`|(?<=["\]}}]:) ?"(?:[^"\\\n]|\\.)*+"|{_TAGS}""", re.IGNORECASE)
_AFTER_REASONING = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:start|end)_response|return|end)\|>", re.IGNORECASE)
_TAG_IN_THE_MAKING = re.compile(rf"(?:<\|\S*|<[/\w:|]*|<{_NAMES} [^<>\n]*|\[/?[A-Z]*|◁[/\w]*)\Z")
_LONGEST_TAG = 120


def without_reasoning(text: str, *, cut_off: bool = False) -> str:
    """The reply without its reasoning, wherever that stands, and whether or not it is closed."""
    has_bracket = "[" in text and ("[/" in text or "[T" in text)  # One character is found far more quickly than two.
    may_have_tag = "<" in text or has_bracket or "◁" in text or "assistantfinal" in text
    if not (may_have_tag and _TAG.search(text)):
        return text
    kept: list[str] = []
    start = 0
    position = 0
    never_closed: set[str | None] = set()
    while tag := _TAG_OR_QUOTED.search(text, position):
        position = tag.end()
        if tag["opening"]:
            closing = None if tag["name"] in never_closed else _closing(text, tag)
            if not closing:
                never_closed.add(tag["name"])
            if _is_mentioned(text, tag) and (_is_named_pair(text, tag, closing) if closing else not cut_off):
                position = closing.end() if closing else position
                continue
            kept.append(text[start : tag.start()])
            start = position = closing.end() if closing else len(text)
        elif tag["closing"] and not _is_mentioned(text, tag, both_sides=True):
            # Some chat templates write the opening tag themselves. A spare tag at the very end closes nothing.
            is_spare = bool(kept) and not text[position : position + _LONGEST_TAG].strip()
            kept = [*kept, text[start : tag.start()]] if is_spare else [""]
            start = position
    if not kept:
        return text
    return _AFTER_REASONING.sub("", "".join([*kept, text[start:]])).lstrip()


def without_reasoning_so_far(partial: str) -> str:
    """The same for a reply that is still being written, and may end in half a tag."""
    text = without_reasoning(partial, cut_off=True)
    half = _TAG_IN_THE_MAKING.search(text, max(0, len(text) - _LONGEST_TAG))
    return text[: half.start()] if half else text


def _closing(text: str, opening: re.Match[str]) -> re.Match[str] | None:
    # Models mix up `think` and `thinking`, but one kind of block may hold another.
    name = (opening["name"] or "").lower()
    pattern = "</(?:\\w{1,8}:)?think(?:ing)? ?>" if "think" in name else f"</{name} ?>" if name else _OTHER_CLOSING
    return re.compile(pattern, re.IGNORECASE).search(text, opening.end())


def _is_mentioned(text: str, tag: re.Match[str], *, both_sides: bool = False) -> bool:
    """Whether the tag stands within a sentence, as a word would."""
    before = text[max(0, tag.start() - 2) : tag.start()]
    after = text[tag.end() : tag.end() + 2]
    goes_on = r" [a-z]|[.,)\"']" if both_sides else r" |[.,)\"']|\Z"
    return bool(re.search(r"[\w,] \Z|[(\"']\Z", before) and re.match(goes_on, after))


def _is_named_pair(text: str, opening: re.Match[str], closing: re.Match[str]) -> bool:
    """Whether two tags are only named together, as in "between <think> and </think>"."""
    is_short = closing.start() - opening.end() < _LONGEST_TAG
    return is_short and bool(re.fullmatch(r"\W*|.* (?:and|or|to|with) ", text[opening.end() : closing.start()]))
