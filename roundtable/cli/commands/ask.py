"""The command that makes a panel of the models that it is given."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

import roundtable
from roundtable.cli import keyboard
from roundtable.cli.commands.tables import write_table
from roundtable.cli.following import KEPT, drive
from roundtable.cli.opening import engine_of, opened_here
from roundtable.cli.options import DEFAULTS, Count, Id, Options, Out, Prose, given, repeatable
from roundtable.cli.progress import watcher_for
from roundtable.cli.text import one_line
from roundtable.cli.views.outcome import tell_outcome
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Run

_PIPED = "stdin"


async def ask(
    task: Annotated[str, Prose],
    /,
    *,
    model: Annotated[list[str] | None, repeatable("MODEL"), Parameter(alias="-m")] = None,
    chair: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    vote: Annotated[list[str] | None, repeatable("KIND|CHOICES")] = None,
    rounds: Count = None,
    source: Annotated[list[str] | None, repeatable("PATH")] = None,
    attach: Annotated[list[str] | None, repeatable("PATH")] = None,
    save: Annotated[str | None, Parameter(metavar="FILE")] = None,
    request_id: Id = None,
    max_cost: Annotated[float | None, Parameter(metavar="USD")] = None,
    max_tokens: Annotated[int | None, Parameter(metavar="N")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Ask several models, with no table file, and print their drafts, the answer and the tally.

    Args:
        task: The question or task. Piped input is a source, or with - the task itself.
        model: A seat's model, such as openai:gpt-6-luna. Repeat it for each seat.
        chair: The model that writes the answer, by default the first.
        vote: Count the answers by code: number, text, or choices such as yes,no.
        rounds: Let seats that disagree debate for up to this many rounds. By default there is one.
        source: A file, folder or URL to search and quote. It may be repeated.
        attach: An image or a PDF for the models to look at. It may be repeated.
        save: Also write the table to this file, for `run --table`.
        request_id: Your name for this request. Repeating it gives the same run, and costs nothing more.
        max_cost: Stop and ask before the run could cost more than this.
        max_tokens: The same in tokens, for models with no known price.
    """
    from roundtable.runtime.requests import LaunchRequest

    if not model:
        raise InvalidInputError("Name each seat's model with -m, as in: -m openai:gpt-6-luna -m ollama:qwen3.")
    table = roundtable.Table.of(*model, chair=chair, **given(vote=_vote(vote), max_rounds=rounds))
    piped = b""
    if task == "-":
        task = keyboard.read_all()
    else:
        piped = keyboard.read_piped()
        if keyboard.is_pipe() and not piped.strip():  # As after `git diff` with no changes.
            out.inform(one_line("The piped input is empty, so the seats have nothing from it to read.", "yellow"))
    if save is not None:
        write_table(save, table)
        out.inform(one_line(f"Wrote {save}.", "dim"))

    async def start() -> Run:
        engine = engine_of(rt)
        request = LaunchRequest(
            table,
            task,
            request_id,
            sources=source,
            attachments=attach,
            max_cost_usd=max_cost,
            max_total_tokens=max_tokens,
            whole_sources=bool(piped or source),
        )
        async with watcher_for(out).busy("Reading the sources") if piped or source else nullcontext():
            if piped.strip():
                async with engine.open():
                    stored = engine.services.sources
                    sources = (await stored.read(source or (), table.web)).with_more(
                        await stored.keep_file(_PIPED, piped)
                    )
                request = replace(request, source_list=sources, sources_key=sources.digest)
            started = await engine.start(request, will_drive=True)
        out.inform(one_line(f"Run {started.id} · {', '.join(model)}", "dim"))
        return started

    async with opened_here(options, create=True) as rt:
        tell = partial(tell_outcome, with_drafts=True)
        return await drive(rt, start(), out, options.hints, kept=KEPT, slow=bool(piped or source or attach), tell=tell)


def _vote(words: list[str] | None) -> Any:
    """A kind of vote, or choices, which come with commas between them or one to an option."""
    if not words:
        return None
    if len(words) > 1:
        return words
    if "," not in words[0] and words[0] not in ("number", "text"):
        raise InvalidInputError("--vote takes number, text, or choices with commas between them, such as yes,no.")
    return words[0].split(",") if "," in words[0] else words[0]
