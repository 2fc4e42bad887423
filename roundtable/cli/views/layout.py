"""What several views share: labelled lines, lists in columns, Markdown, and short forms of times and costs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from roundtable.cli.text import safe, styled
from roundtable.domain.runs import Usage
from roundtable.domain.text import counted
from roundtable.report import wording

if TYPE_CHECKING:
    from markdown_it.token import Token

_STYLES = {
    "Verdict": "bold",
    "Absent": "yellow",
    "Warning": "yellow",
    "Disputed": "yellow",
    "Doubtful": "red",
    "Blocked": "yellow",
    "Stopped": "bold yellow",
    "UNVERIFIED": "red",
    "Usage": "dim",
}
_LABEL_STYLES = {"Verified": "green", "UNVERIFIED": "bold red"}
_LABEL_WIDTH = 11
SHORT_ID = 8
# The mark of an estimate, in a form that every terminal has.
_ABOUT = "~"
_STAGES = {
    "flow": "Steps",
    "manager_dispatch": "Decision",
    "position": "Asked for its position",
    "peer_ranking": "Ranking",
    "synthesis": "Answer",
    "validation": "Data",
    "code_task": "Code task",
}


@dataclass(frozen=True)
class Facts:
    """Labelled lines, with the values in one column. A fact with no value is left out."""

    rows: Iterable[tuple[str, str | None]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = max(1, options.max_width - _LABEL_WIDTH)
        for label, value in self.rows:
            lines = styled(value, style=_STYLES.get(label, "")).wrap(console, width) if value else ()
            for number, line in enumerate(lines):
                line.rstrip()
                margin = ("" if number else label).ljust(_LABEL_WIDTH)
                yield styled((margin, _LABEL_STYLES.get(label, "dim"))).append(line)


def listing(
    rows: Sequence[Mapping[str, Text]],
    width: int | None = None,
    optional: Mapping[str, int] = {},
    numbers: Collection[str] = (),
    stretched: str | None = None,
) -> Table:
    """Rows in columns, under their keys. An `optional` column is shown only from its width of terminal on."""
    shown = [name for name in rows[0] if not width or width >= optional.get(name, 0)]
    table = Table(box=None, pad_edge=False, header_style="dim", expand=bool(stretched and width))
    for name in shown:
        table.add_column(
            name,
            justify="right" if name in numbers else "left",
            no_wrap=bool(stretched) or name in numbers,
            ratio=1 if name == stretched else None,
        )
    for row in rows:
        table.add_row(*(row[name] for name in shown))
    return table


def prose(text: str, *, rendered: bool) -> RenderableType:
    """A model's Markdown, rendered at a terminal and left as it is anywhere else."""
    if not rendered:
        # Not a `Text`, which would turn the tabs in code into spaces.
        return Segments([Segment(safe(text) + "\n")])

    # Slow to import, and most commands have no need of them.
    from markdown_it import MarkdownIt
    from rich.markdown import Markdown

    from roundtable.report.syntax import keep_meaning

    # Without hyperlinks, a link's address is printed beside its text.
    markdown = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    # Rich drops HTML, and with it the end of `List<int>`. This parser takes it for text.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
    markdown.parsed = keep_meaning(parser).parse(safe(text))
    _make_safe(markdown.parsed)
    return markdown


def _make_safe(tokens: Iterable["Token"]) -> None:
    """Check the text again, since parsing decodes entities such as `&#x202E;`."""
    for token in tokens:
        token.content = safe(token.content)
        _make_safe(token.children or ())


def cost(usage: Usage) -> str:
    return wording.cost(usage, about=_ABOUT)


def brief_usage(usage: Usage) -> str:
    return f"{wording.tokens(usage, about=_ABOUT)} tokens · cost {cost(usage)}"


def full_usage(usage: Usage) -> str:
    about = _ABOUT if usage.estimated else ""
    tokens = f"{about}{usage.input_tokens:,} tokens in, {about}{usage.output_tokens:,} out{about and ' (estimated)'}"
    return f"{counted(usage.model_calls, 'model call')}, {tokens}, cost {cost(usage)}"


def duration(seconds: float) -> str:
    whole = max(0, int(seconds))
    for size, unit, part_size, part_unit in ((86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            return f"{whole // size}{unit} {whole % size // part_size}{part_unit}"
    return f"{whole}s"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def deadline(moment: datetime) -> str:
    left = (moment - datetime.now(UTC)).total_seconds()
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S} (in {duration(left)})"


def stage_title(stage: str, round_number: int) -> str:
    return f"Round {round_number}" if stage == "seat_round" else _STAGES.get(stage, stage)
