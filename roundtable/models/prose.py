"""Reading a Markdown reply: the text to show, and the closing lines such as `ANSWER: 42`.

Models decorate these lines, change their case, or run them into a paragraph, so the reading is lenient.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from roundtable.domain.text import excerpt
from roundtable.models.reasoning import without_reasoning_so_far

POSITION_CHARS = 200

_WORDS = ("answer", "dissent", "data", "final")
_DECORATION = " \t\r\n>#*_`-"
_LABEL = re.compile(r"(?<![A-Za-z0-9])(?:final[ _])?(answer|dissent|data)[*_` ]{0,4}\Z", re.IGNORECASE)
_VALUE = re.compile(r"[\s*_]*[^\n]*")
# A value that starts on the next line may be display maths, a fence or a list.
_BLOCK = re.compile(
    r"[ \t\r*_]*\n\s*(?:\\\[(.*?)\\\]|\$\$(.*?)\$\$|```\w*\n(.*?)```|((?:[ \t]*(?:[-*•]|\d+[.)]) [^\n]*\n?)+))",
    re.DOTALL,
)
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)]) ", re.MULTILINE)
# A model stuck in a loop may write thousands.
_LINES_READ = 60
_MARKS = " \t\r\n*_`"
_EMPHASIS = re.compile(r"\*\*|__|[*`]")
# Within a sentence, "answer:" gives the writer's own only after these. "A tempting answer: 12" does not.
_OWN_ANSWER = re.compile(r"(?:\A|[^\w\s]|\b(?:the|my|our|correct|right|short|best|so|thus))[\s*_]*\Z", re.IGNORECASE)
_EXAMPLE = re.compile(r"\b(?:example|form(?:at)?|template)\b[^\n]*\n\s*```\w*\s*\Z", re.IGNORECASE)
_AFTER_ANSWER_CHARS = 2000
# Users ask for these blocks by name, so they stay in the text, which reasoning does not.
_WORKING = re.compile(r"<(/?)(?:analysis|reason)>", re.IGNORECASE)


class Prose(NamedTuple):
    text: str
    answer: str | None = None
    dissent: str | None = None
    data: str | None = None
    # What the reply goes on to say after its answer line, which may take the answer back.
    after_answer: str = ""


@dataclass(slots=True)
class _Line:
    label: str
    shouted: bool
    starts_line: bool
    is_quoted: bool
    start: int
    value_start: int
    end: int = 0
    value: str = ""


def read_prose(raw: str, *, cut_off: bool = False, asked: bool = True) -> Prose:
    """`asked` is False if no closing line was asked for, so that an "Answer:" is more likely content."""
    values: dict[str, str] = {}
    hints: dict[str, str] = {}
    text = raw
    in_tail = True
    after_answer = ""
    lines = _closing_lines(raw)
    unquoted = {line.label for line in lines if line.shouted and line.starts_line and not line.is_quoted}
    for line in reversed(lines):
        in_tail = in_tail and not text[line.end :].strip(_DECORATION)
        if not in_tail and (raw.count("```", 0, line.start) % 2 or not (line.shouted or line.starts_line)):
            continue
        # A quoted line is another's, unless the reply closes with it and has none of its own.
        if line.is_quoted and (not in_tail or line.label in unquoted):
            continue
        # "ANSWER: 12" at the very end of a cut reply may have been on its way to 1200.
        value = "" if cut_off and line.end == len(raw) else line.value
        if line.label == "answer" and _is_provisional(text, line, cut_off=cut_off):
            value = ""
        is_closing = line.shouted or (asked and line.starts_line and in_tail)
        if line.label == "answer" and not values.get("answer") and (is_closing or "answer" not in hints):
            after_answer = (raw if cut_off else text)[line.end :].strip(_DECORATION)[-_AFTER_ANSWER_CHARS:]
        if not is_closing:
            if line.starts_line or _OWN_ANSWER.search(raw[max(0, line.start - 20) : line.start]):
                hints.setdefault(line.label, value)
        # Only the last of its label closes the reply. Other answers are content, as in a quiz, or repeats.
        elif not values.get(line.label) or (in_tail and (values[line.label] == value or line.label != "answer")):
            values[line.label] = values.get(line.label) or value
            # A long answer line is the reply itself, so only its label goes.
            is_content = line.label == "answer" and len(line.value) > POSITION_CHARS
            text = text[: line.start] + (raw[line.value_start : line.end] if is_content else "") + text[line.end :]
    values = hints | values
    answer = values.get("answer") or None
    if text != raw and "```" in text[-200:]:
        text = re.sub(r"(?:\A|\n\n)```\w*\s*```\s*\Z", "", text)
    return Prose(
        text=text.strip() or answer or values.get("data", ""),
        answer=answer and excerpt(answer, POSITION_CHARS),
        dissent=values.get("dissent") or None,
        data=values.get("data"),
        after_answer=after_answer,
    )


def settled_text(partial: str) -> str:
    """The start of a reply still being written that is safe to show: no reasoning and no closing line."""
    text = without_reasoning_so_far(partial).lstrip()
    if lines := _closing_lines(text):
        text = text[: lines[0].start]
    # The last words may be a label in the making, as in "**Final ans".
    for _ in range(2):
        text = text.rstrip(_DECORATION + ":：")
        word = re.search(r"(?<![A-Za-z])[A-Za-z]{1,7}\Z", text[-8:])
        if word and any(known.startswith(word[0].lower()) for known in _WORDS):
            text = text[: -len(word[0])]
    # A fence that has only just opened may be one around the closing lines.
    before, _, last = text.rstrip(_DECORATION).rpartition("\n")
    return (before if re.fullmatch(r"```\w+", last) else text).rstrip(_DECORATION)


def _is_provisional(text: str, line: _Line, *, cut_off: bool) -> bool:
    """Whether the line stands in a block of working that is not the reply's last word."""
    slashes = _WORKING.findall(text, 0, line.start)
    if not slashes or slashes[-1]:
        return False
    closing = _WORKING.search(text, line.start)
    return cut_off or bool(closing and text[closing.end() :].strip(_DECORATION))


def _closing_lines(raw: str) -> list[_Line]:
    lines: list[_Line] = []
    for label in _labels(raw)[-_LINES_READ:]:
        value_start = label.end() + 1
        before = raw[raw.rfind("\n", 0, label.start()) + 1 : label.start()]
        starts_line = not before.strip(_DECORATION)
        start = label.start() - len(before) + (0 if starts_line else len(before.rstrip("*_`")))
        is_quoted = before.lstrip().startswith(">") or (not starts_line and before.endswith(('"', "“", "'", "`")))
        is_quoted = is_quoted or _opens_an_example(raw[max(0, start - 120) : start])
        line = _Line(label[1].lower(), label[1].isupper(), starts_line, is_quoted, start, value_start)
        after_label = lines and lines[-1].value_start > label.start() - len(before)
        if line.label == "data":
            is_json = re.match(r'[\s*]*(?:[\[{"]|```)', raw[value_start : value_start + 20])
            if not (line.shouted and starts_line and is_json):
                continue
        elif (after_label and not line.shouted) or (lines and lines[-1].label == "data" and not starts_line):
            continue  # It is part of the value before it.
        lines.append(line)
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        limit = following.start if following else len(raw)
        line.end, line.value = _value(raw, line, limit)
    return lines


def _opens_an_example(before: str) -> bool:
    return "```" in before and bool(_EXAMPLE.search(before))


def _labels(raw: str) -> list[re.Match[str]]:
    """The labels that stand before a colon. Looking for the colons first is many times quicker than one pattern."""
    text = raw.replace("：", ":")
    labels = []
    colon = -1
    while (colon := text.find(":", colon + 1)) >= 0:
        if label := _LABEL.search(raw, max(0, colon - 20), colon):
            labels.append(label)
    return labels


def _value(raw: str, line: _Line, limit: int) -> tuple[int, str]:
    """Where a line's value ends, and what it says."""
    if line.label != "data" and (block := _BLOCK.match(raw, line.value_start, limit)):
        items = _BULLET.sub("", block[block.lastindex or 0]).strip().split("\n")
        return block.end(), ", ".join(item.strip() for item in items)
    rest = None if line.label == "data" else _VALUE.match(raw, line.value_start, limit)
    end = rest.end() if rest else limit
    written = raw[line.value_start : end]
    if line.label != "answer":
        return end, written.strip(_MARKS)
    return end, _without_outer_marks(written, is_label_marked="*" in raw[line.start : line.value_start])


def _without_outer_marks(written: str, *, is_label_marked: bool) -> str:
    """A value without the emphasis around it or its label. Marks that pair with one inside it stay."""
    value = written.strip(_MARKS)
    if not _EMPHASIS.search(written):
        return value
    before, _, after = written.partition(value) if value else ("", "", "")
    if "*" not in before + value and after.rstrip() == "*" and not is_label_marked:
        return value + "*"  # As in the grade A*.
    if not (marks := list(_EMPHASIS.finditer(value))):
        return value
    first = marks[0]
    last = marks[-1]
    closes = before.endswith(first[0]) and not value[first.start() - 1].isspace()
    opens = after.startswith(last[0]) and not (value[last.end()].isspace() or value[last.start() - 1].isalnum())
    return f"{first[0] if closes else ''}{value}{last[0] if opens else ''}"
