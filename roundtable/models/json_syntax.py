"""Mending the syntax of a model's JSON. Whatever would take a guess at a value raises ValueError.

Libraries for this are built to return something: they drop a typographic minus, and read `12 500` as 12.
"""

import json
import re

_STRING = r'"(?:[^"\\]|\\.)*+"'
# A quote ends a string only before punctuation, so quotes within it need no escape.
_STRING_END = r"""(?=\s*(?:[,:}\]]|\Z|```|//|/\*)|[ \t]+\#|[ \t\r]*\n\s*["'])"""
_TOKEN = re.compile(
    rf"""(?P<skipped>\s+|(?://|\#)[^\n]*|/\*.*?\*/)
    |(?P<mark>[{{}}\[\]:,])
    |(?P<string>"(?:[^\\]|\\.)*?"{_STRING_END}|'(?:[^\\]|\\.)*?'{_STRING_END}|“[^“”]*”)
    |(?P<number>[-−]?\d[\d.]*(?:[eE][-+]?\d+)?)
    |(?P<word>[^\W\d][\w-]*)
    |(?P<ellipsis>\.\.\.|…)""",
    re.DOTALL | re.VERBOSE,
)
_CONSTANTS = {"true": "true", "false": "false", "null": "null", "True": "true", "False": "false", "None": "null"}
_NO_VALUE = ("nan", "infinity", "inf", "undefined", "none", "nil", "null", "true", "false", "na")
_CLOSERS = {"{": "}", "[": "]"}

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[A-Za-z]+|.)|\"", re.DOTALL)
_MAYBE_LATEX = re.compile(r"\\[bfnrt][A-Za-z]")
# LaTeX's commands that begin like a tab or a line break, and would leave no word if they were one.
_COMMAND = re.compile(
    "times|theta|tfrac|tilde|triangle|therefore|tanh|nabla|neq|notin|neg|nleq|ngeq|newline"
    "|text(?:bf|it|rm|tt|sf|sc|style|mu|pm|degree|less|greater|normal|color|su(?:per|b)script)"
    "|rho|right|rightarrow|rangle|rceil|rfloor"
)
_SHORT_COMMANDS = ("to", "top", "tan", "tau", "text", "nu", "ne", "ni", "not", "rm")


def repaired(text: str, *, may_elide: bool) -> tuple[str, int]:
    """The value that the text begins with as strict JSON, and where it ends. `may_elide` drops a "..." in a list."""
    tokens: list[str] = []
    closers: list[str] = []
    position = 0
    on_new_line = False
    is_whole = False
    while match := _TOKEN.match(text, position):
        position = match.end()
        token = match[0]
        if match["skipped"]:
            on_new_line = on_new_line or "\n" in token
            continue
        if match["ellipsis"] and may_elide and closers[-1] == "]":
            continue
        if token in ("}", "]"):
            closers.pop()
            if tokens[-1] == ",":
                tokens.pop()
        elif on_new_line and token not in (",", ":") and tokens[-1] not in ("{", "[", ",", ":"):
            tokens.append(",")
        if token in _CLOSERS:
            closers.append(_CLOSERS[token])
        tokens.append(_strict(match, is_key=bool(re.match(r"\s*:", text[position : position + 20])), tokens=tokens))
        on_new_line = False
        is_whole = bool(match["string"]) or token in ("}", "]", *_CONSTANTS)
        if not closers:
            return " ".join(tokens), position
    # Only the last brace may be missing, and only after a value that is surely whole.
    if closers == ["}"] and is_whole and not text[position:].strip("`\n "):
        return " ".join([*tokens, "}"]), len(text)
    raise ValueError("it cannot be mended without a guess")


def with_backslashes_kept(text: str) -> str:
    r"""Valid JSON in which `\frac` is LaTeX again, and not a form feed before "rac"."""
    if not _MAYBE_LATEX.search(text):
        return text
    return re.sub(_STRING, lambda string: _string(string[0][1:-1]), text, flags=re.DOTALL)


def _strict(match: re.Match[str], *, is_key: bool, tokens: list[str]) -> str:
    token = match[0]
    if match["string"]:
        # Quotes within a string come in pairs. Else a comma or a quote is missing, and two values ran together.
        if token[0] != "“" and re.search(rf"""(?<!\\){token[0]}\s+{token[0]}""", token[1:-1]):
            raise ValueError("two strings run together")
        if token[0] == '"' and len(re.findall(r'(?<!\\)"', token[1:-1])) % 2:
            raise ValueError("a string's end is not certain")
        return _string(token[1:-1])
    if match["word"] and token in _CONSTANTS and not is_key:
        return _CONSTANTS[token]
    if match["word"] and (is_key or (tokens[-1] == ":" and token.lower() not in _NO_VALUE)):
        return json.dumps(token)
    return token.replace("−", "-")


def _string(written: str) -> str:
    """A strict string for what stands between two quotes."""
    escapes = [escape for escape in _ESCAPE.findall(written) if escape]
    is_raw = any(map(_is_backslash, escapes)) or bool(re.match(r"[C-H]:\\[a-z]", written))

    def strict(match: re.Match[str]) -> str:
        escape = match[1]
        if escape is None or escape == "'":
            return '\\"' if escape is None else "'"
        if _is_backslash(escape) or (escape == "text" and written.startswith("{", match.end())):
            return "\\" + match[0]
        is_maths = (
            escape in _SHORT_COMMANDS and written.count("$", 0, match.start()) % 2 and "$" in written[match.end() :]
        )
        if is_maths or (is_raw and re.match("[nrt][a-z]", escape)):
            raise ValueError("a backslash may or may not begin an escape")
        return match[0]

    return f'"{_ESCAPE.sub(strict, written)}"'


def _is_backslash(escape: str) -> bool:
    """Whether a backslash before these characters can only be meant as itself."""
    if re.fullmatch(r"u[0-9a-fA-F]{4}", escape) or escape in ('"', "'", "\\", "/", "b", "f"):
        return False
    return escape[0] not in "nrt" or bool(_COMMAND.fullmatch(escape))
