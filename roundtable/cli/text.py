"""Text from users and models is data. All of it passes through `safe` on its way to the screen or a pipe."""

import json
import re

from rich.text import Text

# C0 and C1 controls but for tab and newline, bidi embeddings, overrides and isolates, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Printable by Unicode's categories, yet blank on a screen: fillers, variation selectors and their like.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def safe(text: str) -> str:
    """The text with anything that a terminal would obey spelled out, such as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def visible(line: str) -> str:
    """Stricter than `safe`: all that cannot be seen, such as a zero-width space, is spelled as in JSON."""
    if line.isprintable() and not _BLANK.search(line):
        return line
    return "".join(c if c.isprintable() and not _BLANK.match(c) else json.dumps(c)[1:-1] for c in line)


def styled(*parts: str | tuple[str, str], style: str = "") -> Text:
    """Safe text, from strings and (string, style) pairs. Rich reads no markup or emoji codes in a `Text`."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((safe(text), look) for text, look in pairs), style=style, overflow="fold")


def one_line(text: str, style: str = "") -> Text:
    """Safe text that is cut where its space ends."""
    return Text(safe(" ".join(text.split())), style=style, no_wrap=True, overflow="ellipsis")


def unbroken(text: str, style: str = "") -> Text:
    """Safe text that only the terminal may wrap, so that it can be copied whole."""
    return Text(safe(text), style=style, no_wrap=True, overflow="ignore")
