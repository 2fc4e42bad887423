"""A row as a reviewer sees it."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.rule import Rule
from rich.text import Text

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.layout import Facts
from roundtable.cli.views.outcome import evidence
from roundtable.domain.runs import Result, Run
from roundtable.domain.text import clip, excerpt
from roundtable.report import wording
from roundtable.workflow.fields.values import in_words

_TASK_CHARS = 3000
_REASON_CHARS = 400


def row_to_review(run: Run, result: Result, progress: str, *, whole: bool) -> list[RenderableType]:
    """The task, the seats' reasons and the quotes, and last what is to be decided."""
    facts = [(fact.label, str(fact)) for fact in [*wording.figures(result), *wording.qualifications(result)]]
    return [
        "",
        Rule(one_line(progress, "dim"), style="dim"),
        styled(clip(run.task, None if whole else _TASK_CHARS), style="bold"),
        "",
        *_reasons(result, None if whole else _REASON_CHARS),
        "",
        Facts([*evidence(result), *(fact for fact in facts if fact[0] not in ("Dissent", wording.AGREEMENT))]),
    ]


def numbered_verdicts(verdicts: Sequence[str]) -> Text:
    return keys([(str(number), excerpt(verdict, 40)) for number, verdict in enumerate(verdicts, 1)])


def numbered_fields(data: dict[str, object], changed: Sequence[str]) -> list[Text]:
    return [
        styled((f"{number}", "bold cyan"), f" {name} = ", (excerpt(in_words(value), 80), "yellow" * (name in changed)))
        for number, (name, value) in enumerate(data.items(), 1)
    ]


def keys(meanings: Sequence[tuple[str, str]]) -> Text:
    return Text("   ").join(styled((key, "bold cyan"), f" {meaning}") for key, meaning in meanings)


def _reasons(result: Result, chars: int | None) -> Iterator[Text]:
    positions = result.tally.positions if result.tally and not result.fields else {}
    voted = {seat: position for position, seats in positions.items() for seat in seats}
    for draft in result.drafts:
        position = f" ({excerpt(voted[draft.seat], 40)})" if draft.seat in voted else ""
        text = draft.text if chars is None else clip(" ".join(draft.text.split()), chars).replace("\n", " ")
        yield styled((f"{draft.seat}{position}: ", "cyan"), text)
    if not (result.drafts and (result.verdict or result.fields)):
        yield styled(("Answer: ", "cyan"), result.answer)
