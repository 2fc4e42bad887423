"""From the words on the command line to an exit status."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from importlib.metadata import version
from itertools import takewhile
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from roundtable.cli import status
from roundtable.cli.commands import (
    answering,
    batches,
    driving,
    inbox,
    keeping,
    keys,
    operating,
    reading,
    reporting,
    revisiting,
    serving,
    tables,
)
from roundtable.cli.output import Output
from roundtable.cli.stopping import Stopped, run_until_stopped
from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.domain.passwords import without_password
from roundtable.telemetry.export import exporting

COMMANDS: list[Callable[..., Any]] = [
    driving.run,
    batches.batch,
    inbox.inbox,
    answering.answer,
    answering.approve,
    answering.reject,
    driving.resume,
    driving.cancel,
    reading.show,
    reading.runs,
    batches.batches,
    reading.events,
    reporting.report,
    serving.serve,
    operating.worker,
    operating.queue,
    revisiting.interject,
    revisiting.fork,
    revisiting.replay,
    keeping.export,
    keeping.import_,
    keeping.prune,
    tables.init,
    tables.check,
    tables.prompts,
]

app = App(
    name="roundtable",
    help="Put a task before a panel of language models, and get one answer with its agreement and dissent.",
    help_format="plaintext",
    version=lambda: version("roundtable-orchestrator"),
    default_parameter=Parameter(negative=(), show_default=False),
)
for place, function in enumerate(COMMANDS):
    app.command(function, sort_key=place)
app["queue"].command(operating.recover)
app.command(App(name="keys", help="Make, list and revoke a server's keys.", sort_key=COMMANDS.index(serving.serve)))
app["keys"].command(keys.create)
app["keys"].command(keys.list_keys, name="list")
app["keys"].command(keys.revoke)
app["keys"].command(keys.link)


def execute(words: list[str]) -> int:
    # What follows `--` is text, whatever it looks like.
    flags = list(takewhile(lambda word: word != "--", words))
    out = Output(as_json="--json" in flags)
    try:
        with out.noting_warnings():
            return _dispatch(words, flags, out)
    except Stopped as stop:
        out.stopped()
        return status.SIGNALLED + stop.signal
    except RoundtableError as error:
        out.refuse(error.code, error.message)
        return status.BAD_INPUT if isinstance(error, InvalidInputError) else status.FAILED
    except Exception as error:
        out.stderr.write(traceback.format_exc())
        out.refuse("internal_error", f"{type(error).__name__}: {error}")
        return status.FAILED


def _dispatch(words: list[str], flags: list[str], out: Output) -> int:
    try:
        command, bound, _ = app.parse_args(words, console=out.stdout.console, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise _misuse(str(error), words) from None
    if not inspect.iscoroutinefunction(command):  # --help or --version
        command(*bound.args, **bound.kwargs)
        return status.DONE
    if option := _mistyped_option(bound.args, flags):
        raise _misuse(f"Unknown option: {option}. If it is text, put -- before it.", words)
    out.as_json = "options" in bound.kwargs and bound.kwargs["options"].json
    # What an --app prints must not get into the results.
    with redirect_stdout(sys.stderr), exporting():
        return run_until_stopped(command(*bound.args, **bound.kwargs, out=out), out.abandon)


def _mistyped_option(arguments: Iterable[object], flags: list[str]) -> str | None:
    """A task may start with a hyphen, so the parser would take `--jsno` for one."""
    return next(
        (word for word in flags if word in arguments and re.fullmatch(r"--?[a-zA-Z][\w-]*(=\S*)?", word)),
        None,
    )


def _misuse(problem: str, words: list[str]) -> InvalidInputError:
    command = f"{words[0]} " if words and words[0] in app else ""
    problem = re.sub(r"^Unused Tokens: (.*)", r"Too many arguments: \1 Put a text in quotes.", problem)
    return InvalidInputError(f"{without_password(problem)} See `roundtable {command}--help`.")
