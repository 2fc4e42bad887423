"""Commands for stored runs: replaying them, moving them between databases, and removing old ones."""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Group

from roundtable.cli import status
from roundtable.cli.files import EXPORT, STDOUT
from roundtable.cli.opening import opened, opened_here
from roundtable.cli.options import DEFAULTS, Options, Out, OutFile, TableName, days
from roundtable.cli.text import styled, unbroken
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import counted

_CAUTION = "A run's table can name programs to start and addresses to call. Resume, answer or fork only what you trust."


async def replay(run: str, /, *, table: TableName = None, options: Options = DEFAULTS, out: Out) -> int:
    """Derive a run again from its journal, offline, and name the first call that differs.

    Args:
        run: The run's id.
        table: Replay it under this table, to see whether an edit would change it.
    """
    async with opened(options, out) as rt:
        found = await rt.replay(run, table=table)
    calls = counted(found.calls, "call")
    if found.matches:
        out.result(found, styled(("✓ ", "green"), f"Run {found.run_id} follows from its journal: {calls} alike."))
        return status.DONE
    out.result(found, styled(("✗ ", "red"), f"Run {found.run_id} differs, after {calls} alike. {found.reason}"))
    return status.FAILED


async def export(run: str, /, *, file: OutFile = None, options: Options = DEFAULTS, out: Out) -> None:
    """Write a whole run as one JSON document, with the text of its sources.

    Args:
        run: The run's id.
        file: Where to write it. By default stdout.
    """
    async with opened(options, out) as rt:
        text = json.dumps(await rt.export_run(run), indent=2) + "\n"
    if file is None or file == STDOUT:
        out.stdout.write(text)
    else:
        EXPORT.write(Path(file), text)
        out.result({"file": file}, Group(unbroken(file)))


async def import_(file: str, /, *, options: Options = DEFAULTS, out: Out) -> None:
    """Store an exported run, without working on it.

    Args:
        file: What export wrote.
    """
    document = _exported(file)
    async with opened_here(options, create=True) as rt:
        run = await rt.import_run(document)
    out.result(run, styled(f"Imported run {run.id} ({run.status})."))
    out.inform(styled(_CAUTION, style="yellow"), options.hints.to("To see it", "show", run.id))


async def prune(
    *,
    older_than: Annotated[str, Parameter(metavar="DAYS", show_default=True)] = "30",
    dry_run: bool = False,
    reviewed: bool = False,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Remove the sessions whose runs have all ended, long ago.

    Args:
        older_than: How long ago, such as 30 or 30d.
        dry_run: Count them, and remove nothing.
        reviewed: Also remove those with a person's review, which are otherwise kept.
    """
    age = days("--older-than", older_than)
    async with opened_here(options) as rt:
        pruned = await rt.prune(age, dry_run=dry_run, reviewed=reviewed)
    what = f"{counted(pruned.sessions, 'session')} with {counted(pruned.runs, 'run')}"
    out.result(pruned, styled(f"{'Would remove' if dry_run else 'Removed'} {what}."))


def _exported(file: str) -> dict[str, Any]:
    try:
        # From bytes, json sees a BOM, and the UTF-16 that PowerShell's > writes.
        document = json.loads(Path(file).read_bytes())
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{file} is not JSON: {error}. Give a file that export wrote.") from None
    if not isinstance(document, dict):
        raise InvalidInputError(f"{file} is not an exported run. Give a file that export wrote.")
    return document
