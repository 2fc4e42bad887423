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
    archive,
    ask,
    batches,
    calibrations,
    mcp,
    questions,
    reports,
    reviews,
    runs,
    server,
    show,
    tables,
    workers,
)
from roundtable.cli.logs import showing_warnings
from roundtable.cli.output import Output
from roundtable.cli.spans import exporting
from roundtable.cli.stopping import Stopped, run_until_stopped
from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.domain.urls import without_password

_OPTION = re.compile(r"--?[a-zA-Z][\w-]*(=\S*)?")

# Each returns its exit status, or nothing if it can only succeed or raise.
COMMANDS: list[Callable[..., Any]] = [
    runs.run,
    ask.ask,
    batches.batch,
    calibrations.calibrate,
    questions.inbox,
    questions.answer,
    questions.approve,
    questions.reject,
    runs.resume,
    runs.cancel,
    show.show,
    show.runs,
    batches.batches,
    show.events,
    reviews.review,
    reports.report,
    server.serve,
    mcp.mcp,
    workers.worker,
    workers.queue,
    runs.interject,
    runs.fork,
    archive.replay,
    archive.export,
    archive.import_,
    archive.prune,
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
app["queue"].command(workers.recover)
app.command(App(name="keys", help="Make, list and revoke a server's keys.", sort_key=COMMANDS.index(server.serve)))
app["keys"].command(server.create_key, name="create")
app["keys"].command(server.list_keys, name="list")
app["keys"].command(server.revoke_key, name="revoke")
app["keys"].command(server.link)


def execute(words: list[str]) -> int:
    # What follows `--` is text, whatever it looks like.
    flags = list(takewhile(lambda word: word != "--", words))
    out = Output(as_json="--json" in flags)
    try:
        with showing_warnings(out):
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
        return run_until_stopped(command(*bound.args, **bound.kwargs, out=out), out.stopped_by_force) or status.DONE


def _mistyped_option(arguments: Iterable[object], flags: list[str]) -> str | None:
    """Find a word such as `--jsno`, which the parser took for a task, since a task may start with a hyphen."""
    return next((word for word in flags if word in arguments and _OPTION.fullmatch(word)), None)


def _misuse(problem: str, words: list[str]) -> InvalidInputError:
    command = f"{words[0]} " if words and words[0] in app else ""
    problem = re.sub(r"^Unused Tokens: (.*)", r"Too many arguments: \1 Put a text in quotes.", problem)
    return InvalidInputError(f"{without_password(problem)} See `roundtable {command}--help`.")
