"""The prompt templates: the built-in ones with a user's overrides, compiled once in a sandbox."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError, meta

from roundtable.domain.bundled import PROMPTS
from roundtable.domain.errors import InvalidTableError, nearest
from roundtable.domain.table_file import read_config
from roundtable.workflow.sandbox import Sandbox, sandbox_for
from roundtable.workflow.turns import StepFailedError

# docs/prompts.md says what each holds.
SYSTEM_VARIABLES = frozenset(("agent", "seats", "mode", "vote", "max_rounds", "output_schema"))
VARIABLES = SYSTEM_VARIABLES.union(
    ("task", "clarifications", "assumptions", "notes", "history", "round", "own_draft", "drafts"),
    ("sources", "passages", "workspace", "expected_files", "tools", "actions"),
    ("decisions", "absent", "brief", "verdict", "backers", "voters", "ranking", "answer", "problems"),
)


def prompt_texts(*, short: bool, overrides: Path | None) -> dict[str, str]:
    """Every template by its file name. `short` prefers those written for small models."""
    texts = _built_in(PROMPTS) | (_built_in(PROMPTS / "short") if short else {})
    if overrides is not None:
        texts |= _overrides(overrides, texts)
    return texts


class Prompts:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._sandbox = sandbox_for(frozenset(texts.items()))

    def render(self, name: str, variables: Mapping[str, Any]) -> str:
        try:
            return self._sandbox.compiled(f"{name}.jinja").render(variables).strip()
        except Exception as error:
            raise StepFailedError("invalid_table", f"The prompt {name}.jinja failed: {error}.") from error


@cache
def _built_in(folder: Path) -> dict[str, str]:
    return {path.name: read_config(path) for path in sorted(folder.glob("*.jinja"))}


def _overrides(folder: Path, known: Mapping[str, str]) -> dict[str, str]:
    if not folder.is_dir():
        raise InvalidTableError(f"prompts_dir: there is no folder {folder}.")
    texts = {}
    for path in sorted(folder.glob("[!.]*.jinja")):
        # A misspelt name would otherwise change nothing, silently.
        if path.name not in known and not path.name.startswith("_"):
            raise InvalidTableError(f"{path} overrides no prompt. {nearest(path.name, known)}")
        texts[path.name] = text = read_config(path)
        if problem := _problem(path.name, text):
            raise InvalidTableError(f"{path}{problem}")
    if not texts:
        raise InvalidTableError(f"prompts_dir: {folder} holds no .jinja file.")
    return texts


@cache
def _problem(name: str, text: str) -> str | None:
    known = SYSTEM_VARIABLES if name.endswith("_system.jinja") else VARIABLES
    try:
        unknown = meta.find_undeclared_variables(Sandbox({}).parse(text)) - known
    except TemplateSyntaxError as error:
        return f", line {error.lineno}: {error.message}"
    if unknown and not name.startswith("_"):
        return f": unknown variable '{min(unknown)}'. {nearest(min(unknown), known)}"
    return None
