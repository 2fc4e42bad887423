"""What all dialogues share."""

from typing import Any

from roundtable.cli import keyboard
from roundtable.cli.output import Output
from roundtable.cli.text import styled

# The keywords of `Roundtable.answer`, or of `Roundtable.decide`.
Reply = dict[str, Any]


async def typed(out: Output) -> str:
    """The next line. Raises EOFError at the end of input."""
    out.stderr.console.print(styled("› ", style="bold cyan"), end="")
    if (line := await keyboard.read_line()) is None:
        raise EOFError
    return line


def advise(out: Output, advice: str) -> None:
    out.note(styled(advice, style="dim"))


def object_to(out: Output, problem: str) -> None:
    out.note(styled(problem, style="red"))
