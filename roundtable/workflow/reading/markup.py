"""Taking Markdown, LaTeX and Unicode's variant forms off a line, without changing what it says."""

import re
import unicodedata

_BRACKETS = dict(zip("([{<\"'“‘„«「『【", ")]}>\"'”’“»」』】", strict=True))
_MARKED = re.compile(r"[*_`~<]")
# Marks inside a word or a sum, as in snake_case or 2*3*4, are no emphasis.
_EMPHASIS = re.compile(r"(?<![A-Za-z0-9*_])(\*{1,3}|_{1,3})(?=[^\s*_])(.+?)(?<=[^\s*_])\1(?![A-Za-z0-9_])")
_MARKDOWN = [
    (re.compile(r"~~[^~]+~~|<(s|del)>[^<]*</\1>|<br ?/?>"), " "),
    # Alone, <B> is a choice in brackets.
    (re.compile(r"<([biu])>(?=.*</\1>)|<[biu]>(?=\w)|</[biu]>", re.IGNORECASE), ""),
    (re.compile(r"</?(?:em|strong|code|answer)>|<\|\w+\|>|</s>", re.IGNORECASE), ""),
    (re.compile(r"(`+)([^`]+)\1"), r"\2"),
    (_EMPHASIS, r"\2"),
    # Half of a pair, whose other half went with the label. Between two numbers, these would be a power.
    (re.compile(r"(?<![\w)\s])\*\*|(?<!\S)\*\*(?=\S)|(?<=\S)\*\*(?![A-Za-z0-9(-])"), ""),
    (_EMPHASIS, r"\2"),
]
# NFKC alone would turn 10² into 102, 101₂ into 1012, and 1¼ into 11/4.
_BEFORE_NFKC = [
    (re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff✅✔✓🎉🚀👍]"), ""),
    (re.compile(r"\A❌ ?(?=(?:no|false|reject)\b)", re.IGNORECASE), ""),
    (re.compile("[⁺⁻⁰¹²³⁴-⁹]+"), r"^\g<0>"),
    (re.compile("[₀-₉]+"), r"_\g<0>"),
    (re.compile("[¼-¾⅐-⅞]"), r" \g<0>"),
    (re.compile(r"、|，(?!\d{3})"), ", "),
    (re.compile("。"), ". "),
    (re.compile("º"), "°"),
]
_VARIANTS = str.maketrans("−–‐‒⁄∕٬٫٪’", "----//,.%'")
_LATEX = [
    (re.compile(r"\\[()\[\]!]|\\(?:left|right|displaystyle|bf|rm)(?![a-z])|\$\$"), ""),
    # A dollar sign before a digit closes nothing: it is the next price.
    (re.compile(r"(?<!\\)\$((?:\\.|[^$\\])+)\$(?!\d)"), r"\1"),
    (re.compile(r"\\[,;: ]|\\q?quad|(?<=[\d}])~(?!\d)"), " "),
    (re.compile(r"\\([$%&#_])|\{([,.])\}"), r"\1\2"),
    (re.compile(r"\^\{?\\circ\}?|\\degree"), "°"),
    (re.compile(r"\\times|\\cdot(?!s)"), "×"),
    (re.compile(r"\\approx|\\sim(?![a-z])"), "≈"),
    (re.compile(r"\\(?:mu|Omega)(?![a-z]) ?"), "μ"),
    (re.compile(r"\\(?:euro|pounds)(?![a-z])"), "¤"),
    (re.compile(r"\}\s*(?=\\boxed)"), "}, "),
]
_TERM = r"\s*(?:\{\s*(-?[\d.,]+)\s*\}|(\d))"
TYPE_STYLES = "boxed|fbox|mbox|text|(?:text|math)(?:bf|it|rm|tt|sf)|boldsymbol|bm|underline|num"
_LATEX_GROUPS = [
    (re.compile(rf"\\[dtc]?frac{_TERM}{_TERM}"), r" \1\2/\3\4 "),
    (re.compile(r"\^\{([+-]?\d+)\}"), r"^\1"),
    (re.compile(rf"\\(?:{TYPE_STYLES})\s*\{{([^{{}}]*)\}}"), r"\1"),
]
_LATEX_DEPTH = 4
_CITATION = re.compile(r' \[[^\[\]:]+: ["“][^\[\]]*\]')


def without_markdown(line: str) -> str:
    """The line without emphasis, code marks and what it strikes out."""
    return " ".join((_rewritten(line, _MARKDOWN) if _MARKED.search(line) else line).split())


def without_latex(line: str) -> str:
    """The line without the LaTeX that only sets type. What calculates, such as a root, stays."""
    if not any(mark in line for mark in "\\{~") and line.count("$") < 2:
        return line
    line = _rewritten(line, _LATEX)
    for _ in range(_LATEX_DEPTH):
        line = _rewritten(line, _LATEX_GROUPS)
    return " ".join(line.split())


def without_variants(line: str) -> str:
    """The line with one form of each character: no full-width letters, and one kind of minus."""
    if line.isascii():
        return line
    return unicodedata.normalize("NFKC", _rewritten(line, _BEFORE_NFKC)).translate(_VARIANTS)


def without_citations(line: str) -> str:
    return _CITATION.sub("", line)


def plain(line: str) -> str:
    """The line without any markup, or citations."""
    text = without_latex(without_markdown(without_variants(without_citations(line))))
    # The label may have stood inside a group, as in \text{ANSWER: 42}.
    return text.strip("} ") if "{" not in text else text


def bracketed(text: str) -> tuple[str, str] | None:
    """What is inside the brackets or quotes that the text begins with, and what follows them."""
    opener = text[:1]
    if not (closer := _BRACKETS.get(opener)):
        return None
    depth = 0
    for at, char in enumerate(text[1:], start=1):
        if char == closer and not depth:
            return text[1:at].strip(), text[at + 1 :]
        depth += (char == opener) - (char == closer)
    return None


def _rewritten(text: str, rules: list[tuple[re.Pattern[str], str]]) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text
