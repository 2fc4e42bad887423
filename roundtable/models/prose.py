"""Reading a Markdown reply: the text to show, and the closing lines such as `ANSWER: 42`.

Models decorate these lines, change their case, or run them into a paragraph, so the reading is lenient.
"""

import re
from dataclasses import dataclass

from roundtable.domain.text import excerpt

POSITION_CHARS = 200

_WORDS = ("answer", "dissent", "data", "final")
_DECORATION = " \t\r\n>#*_`-"
_COLON = re.compile("[:：]")
_LABEL = re.compile(r"(?<![A-Za-z0-9])(?:final[ _])?(answer|dissent|data)[*_` ]{0,4}\Z", re.IGNORECASE)
_VALUE = re.compile(r"[\s*_]*[^\n]*")
_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Prose:
    text: str
    answer: str | None = None
    dissent: str | None = None
    data: str | None = None


@dataclass(slots=True)
class _Line:
    label: str
    shouted: bool
    starts_line: bool
    start: int
    value_start: int
    end: int = 0


def without_thinking(text: str) -> str:
    """Drop the private reasoning that some models put before their reply."""
    while thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    # Some chat templates write the opening tag themselves, so only the closing one comes back.
    before, closed, after = text.partition("</think>\n")
    return after if closed and "<think>" not in before else text


def read_prose(raw: str, *, cut_off: bool = False) -> Prose:
    values: dict[str, str] = {}
    text, in_tail = raw, True
    for line in reversed(_closing_lines(raw)):
        in_tail = in_tail and not text[line.end :].strip(_DECORATION)
        fenced = raw.count("```", 0, line.start) % 2
        if not in_tail and (fenced or not (line.shouted or line.starts_line)):
            continue
        last = line.label not in values
        value = raw[line.value_start : line.end].strip(" \t\r\n*_`")
        # "ANSWER: 12" at the very end of a cut reply may have been on its way to 1200.
        if value and not (cut_off and line.end == len(raw)):
            values.setdefault(line.label, value)
        if (line.starts_line and (line.shouted or in_tail)) or (line.shouted and last):
            # A long answer line is the reply itself, so only its label goes.
            kept = value if line.label == "answer" and len(value) > POSITION_CHARS else ""
            text = text[: line.start] + kept + text[line.end :]
    answer = values.get("answer")
    if text != raw:
        text = re.sub(r"(?:\A|\n\n)```\w*\s*```\s*\Z", "", text)
    return Prose(
        text=text.strip() or answer or "",
        answer=answer and excerpt(answer, POSITION_CHARS),
        dissent=values.get("dissent"),
        data=values.get("data"),
    )


def settled_text(partial: str) -> str:
    """The start of a reply still being written that is safe to show: no reasoning and no closing line."""
    text = without_thinking(partial).lstrip()
    if re.fullmatch(r"<\w*", text):
        return ""
    if lines := _closing_lines(text):
        text = text[: lines[0].start]
    # The last words may be a label in the making, as in "**Final ans".
    for _ in range(2):
        text = text.rstrip(_DECORATION + ":：")
        word = re.search(r"(?<![A-Za-z])[A-Za-z]{1,7}\Z", text[-8:])
        if word and any(known.startswith(word[0].lower()) for known in _WORDS):
            text = text[: -len(word[0])]
    return text.rstrip(_DECORATION)


def _closing_lines(raw: str) -> list[_Line]:
    lines: list[_Line] = []
    for colon in _COLON.finditer(raw):
        label = _LABEL.search(raw, max(0, colon.start() - 20), colon.start())
        if not label:
            continue
        before = raw[raw.rfind("\n", 0, label.start()) + 1 : label.start()]
        starts_line = not before.strip(_DECORATION)
        start = label.start() - len(before) + (0 if starts_line else len(before.rstrip("*_`")))
        line = _Line(label[1].lower(), label[1].isupper(), starts_line, start, colon.end())
        after_label = lines and lines[-1].value_start > label.start() - len(before)
        if line.label == "data":
            is_json = re.match(r'[\s*]*(?:[\[{"]|```)', raw[colon.end() : colon.end() + 20])
            if not (line.shouted and starts_line and is_json):
                continue
        elif (after_label and not line.shouted) or (lines and lines[-1].label == "data" and not starts_line):
            continue  # It is part of the value before it.
        lines.append(line)
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        limit = following.start if following else len(raw)
        value = None if line.label == "data" else _VALUE.match(raw, line.value_start, limit)
        line.end = value.end() if value else limit
    return lines
