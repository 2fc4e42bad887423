"""Numbering the lines of code and of diffs, so that a model can name a place without counting."""

import re
from bisect import bisect
from pathlib import PurePosixPath

_CODE_SUFFIXES = (
    "asm bash bat c cc cjs clj cmake cpp cs css cxx dart do erl ex exs f90 fs go gradle groovy h hpp hs ini java jinja"
    " jl js json jsx kt kts lua m mjs ml nim php pl proto ps1 py pyi r rb rs sas scala scss sh sol sql svelte swift tf"
    " toml ts tsx v vb vue xml yaml yml zig zsh"
)
_CODE_NAMES = frozenset(("dockerfile", "makefile", *(f".{suffix}" for suffix in _CODE_SUFFIXES.split())))
_NUMBER = re.compile(r"(?<!\S)\d+\|(?!\S)")
_NUMBER_CHARS = len("1234567| ")
_HUNK = re.compile(r"@@ -\d+(?:,(?P<old>\d{1,9}))? \+(?P<start>\d{1,9})(?:,(?P<new>\d{1,9}))? @@")
_FENCE = re.compile(r" {0,3}(?P<marks>`{3,}|~{3,})\s*(?P<language>[^\s`]*)[^`]*")
# Lines that only a program has: a definition or an import, an assignment, or the opening of a block.
_STATEMENT = re.compile(
    r"\s*(?:(?:async )?(?:def|function|func|fn) \w+\(|class \w+[:(]|import [\w.]+(?: as \w+|;)?\s*\Z"
    r"|from [\w.]+ import |#include\b|(?:const |let |var )?[a-z_][\w.]* (?:=|<-) \S|.*\{\s*\Z)"
)
# Lines that belong to a program when they stand next to one.
_CONTINUES = re.compile(r"\s|[@#)\]}]|//|(?:if|for|while|with|try|else|elif|except)\b.*:|[\w.]+\(|.*;\s*\Z")
_PROSE = ("text", "txt", "markdown", "md", "csv", "tsv")
# In a shorter block, a model finds a line without help.
_FEWEST_LINES = 6


def is_code(name: str) -> bool:
    """Whether a file's name is that of a program or its configuration."""
    path = PurePosixPath(name.lower())
    return (path.suffix or path.name) in _CODE_NAMES


def numbered(text: str, first: int = 1) -> str:
    """The text with its number before each line, as in `12| x = 1`."""
    return "".join(f"{number}| {line}" for number, line in enumerate(re.findall(r".*\n|.+", text), start=first))


def numbered_if_code(source: str, locator: str, text: str) -> str:
    """A part of a source that begins at the locator, numbered if the source is code."""
    first = re.fullmatch(r"line (\d+)", locator)
    return numbered(text, int(first[1])) if first and is_code(source) else text


def fitting_chars(text: str, room: int) -> int:
    """How many characters, from the start of this text, fit in the room once they are numbered."""
    lengths = range(1, room + 1)
    return max(bisect(lengths, room, key=lambda chars: chars + _NUMBER_CHARS * (text.count("\n", 0, chars) + 1)), 1)


def without_numbers(quote: str) -> str:
    """A quote from numbered code, without the numbers that were copied with it."""
    return _NUMBER.sub("", quote)


def with_code_numbered(text: str) -> str:
    """A text in which diffs have the line numbers of the new file, and longer code its own."""
    lines = text.split("\n")
    if not any(_HUNK.match(line) or _FENCE.fullmatch(line) for line in lines):
        _number_unfenced(lines)
        return "\n".join(lines)
    at = 0
    while at < len(lines):
        if hunk := _HUNK.match(lines[at]):
            at = _number_hunk(lines, at + 1, hunk)
        elif fence := _FENCE.fullmatch(lines[at]):
            at = _number_block(lines, at + 1, fence)
        else:
            at += 1
    return "\n".join(lines)


def _number_unfenced(lines: list[str]) -> None:
    """Number the lines from the first statement to the last, and those next to them, if they are mostly code."""
    statements = [at for at, line in enumerate(lines) if _STATEMENT.match(line)]
    if not statements:
        return
    start = statements[0]
    end = statements[-1] + 1
    while start and _may_be_code(lines[start - 1]):
        start -= 1
    while end < len(lines) and _may_be_code(lines[end]):
        end += 1
    written = [at for at in range(start, end) if lines[at].strip()]
    if len(written) >= _FEWEST_LINES and 2 * sum(_may_be_code(lines[at]) for at in written) > len(written):
        for number, at in enumerate(range(written[0], written[-1] + 1), start=1):
            lines[at] = f"{number}| {lines[at]}"


def _may_be_code(line: str) -> bool:
    return not line or bool(_STATEMENT.match(line) or _CONTINUES.match(line))


def _number_hunk(lines: list[str], at: int, hunk: re.Match[str]) -> int:
    """Number the hunk that begins at this index, and return the index after it."""
    number = int(hunk["start"])
    old_left = int(hunk["old"] or 1)
    new_left = int(hunk["new"] or 1)
    while at < len(lines) and (old_left > 0 or new_left > 0) and (sign := lines[at][:1]) in " +-\\\r":
        if sign not in ("-", "\\"):
            lines[at] = f"{number}| {lines[at]}"
            number += 1
            new_left -= 1
        if sign not in ("+", "\\"):
            old_left -= 1
        at += 1
    return at


def _number_block(lines: list[str], start: int, fence: re.Match[str]) -> int:
    """Number the fenced block that begins at this index, and return the index after its closing fence."""
    closings = (at for at in range(start, len(lines)) if lines[at].strip().startswith(fence["marks"]))
    end = next(closings, len(lines))
    if any(map(_HUNK.match, lines[start:end])):
        at = start
        while at < end:
            at = _number_hunk(lines, at + 1, hunk) if (hunk := _HUNK.match(lines[at])) else at + 1
    elif end - start >= _FEWEST_LINES and fence["language"].lower() not in _PROSE:
        lines[start:end] = (f"{number}| {line}" for number, line in enumerate(lines[start:end], start=1))
    return end + 1
