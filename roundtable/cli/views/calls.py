"""Tool calls: whole and exact for the person who approves them, and brief for one who watches."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import chop_cells
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from roundtable.cli.text import styled, visible
from roundtable.domain.runs import ProposedCall
from roundtable.domain.text import excerpt

_BRIEF_CHARS = 100
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim", "[": "yellow"}


@dataclass(frozen=True, slots=True)
class _Verbatim:
    """A line that breaks at the edge rather than between words, where a space would be lost."""

    margin: str
    text: str
    style: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        margin = self.margin
        for piece in chop_cells(self.text, max(2, options.max_width - len(margin))) or [""]:
            yield Text.assemble((margin, "dim"), (piece, self.style), no_wrap=True, overflow="ignore")
            # So that the rest of a long line cannot pass for a line of its own.
            margin = "… ".rjust(len(margin))


def proposals(calls: Sequence[ProposedCall]) -> Iterator[RenderableType]:
    for number, call in enumerate(calls, start=1):
        place = f"{number} of {len(calls)}: " if len(calls) > 1 else ""
        title = styled(place, (visible(call.tool), "bold cyan"), (f"  {call.call_id}", "dim"))
        yield Group(title, *arguments(call.arguments), *_diff(call.diff))


def arguments(given: Mapping[str, Any]) -> Iterator[RenderableType]:
    """Every value as JSON, so that no two look alike. A text of several lines is one string for each."""
    if not given:
        yield styled("  no arguments", style="dim")
    for name, value in given.items():
        label = f"  {name if name.isascii() and name.isidentifier() else _literal(name)}:"
        if isinstance(value, str) and "\n" in value[:-1]:
            *ended, last = value.split("\n")
            lines = [_literal(f"{line}\n") for line in ended] + ([_literal(last)] if last else [])
        else:
            lines = [_literal(value)]
        if len(lines) == 1 and len(label) < 20 and label.isascii():
            yield _Verbatim(f"{label} ", lines[0])
        else:
            yield styled(label, style="dim")
            yield from (_Verbatim("    ", line) for line in lines)


def brief_call(call: Mapping[str, Any]) -> str:
    """A call in a few words, from the data of its `tool.started`."""
    values = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in call["arguments"].values()
        if value is not None
    )
    said = excerpt(", ".join(value[: 4 * _BRIEF_CHARS] for value in values), _BRIEF_CHARS)
    return f"{call['tool']}({said})"


def call_outcome(call: Mapping[str, Any]) -> str:
    """How a call went, from the data of its `tool.completed`."""
    said = excerpt(call["result"][: 4 * _BRIEF_CHARS], _BRIEF_CHARS)
    return f"{call_status(call)}: {said}" if said else call_status(call)


def call_status(call: Mapping[str, Any]) -> str:
    return "outcome unknown" if call["status"] == "unknown" else str(call["status"])


def _diff(diff: str | None) -> Iterator[RenderableType]:
    if not diff:
        return
    yield ""
    for number, line in enumerate(diff.removesuffix("\n").split("\n")):
        style = "bold" if number < 2 else _DIFF_STYLES.get(line[:1], "")
        yield _Verbatim("  │ ", visible(line.replace("\t", "    ")), style)


def _literal(value: Any) -> str:
    return visible(json.dumps(value, ensure_ascii=False))
