"""The prompt templates: the built-in ones with a user's overrides, compiled once in a sandbox."""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError, meta, nodes

from roundtable.domain.bundled import PROMPTS
from roundtable.domain.errors import InvalidTableError, nearest
from roundtable.domain.table_file import read_config
from roundtable.workflow.sandbox import Sandbox, sandbox_for
from roundtable.workflow.turns import StepFailedError

# docs/prompts.md says what each holds.
SYSTEM_VARIABLES = frozenset(("agent", "instructions", "seats", "mode", "vote", "max_rounds", "output_schema"))
VARIABLES = SYSTEM_VARIABLES.union(
    ("task", "date", "clarifications", "assumptions", "notes", "history", "round", "own_draft", "drafts", "critiques"),
    ("sources", "passages", "brief_passages", "workspace", "expected_files", "tools", "actions", "seat_tools"),
    ("decisions", "absent", "brief", "verdict", "backers", "voters", "ranking", "answer", "problems"),
    ("disputes", "outweighs"),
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

    def names_in(self, name: str) -> frozenset[str]:
        """The variables that a template and its parts may read, and the keys that it may look up, as in ".id"."""
        return _names_in(self._sandbox, f"{name}.jinja")


@lru_cache(maxsize=256)
def _names_in(sandbox: Sandbox, name: str) -> frozenset[str]:
    names: set[str] = set()
    files = [name]
    for file in files:
        tree = sandbox.parse(sandbox.texts.get(file, ""))
        names |= meta.find_undeclared_variables(tree)
        for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
            match node:
                case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=key)):
                    names.add(f".{key}")
        files += {part for part in meta.find_referenced_templates(tree) if part and part not in files}
    return frozenset(names)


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
