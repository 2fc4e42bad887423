"""Commands that go back over a run, or step into one."""

from typing import Annotated

from cyclopts import Parameter

from roundtable.cli import status
from roundtable.cli.following import KEPT, drive
from roundtable.cli.opening import hints_for, opened
from roundtable.cli.options import DEFAULTS, Id, Model, Options, Out, Prose, TableName
from roundtable.cli.text import one_line, styled
from roundtable.cli.views.wording import SHORT_ID
from roundtable.domain.runs import Run
from roundtable.domain.text import counted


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


async def fork(
    run: str,
    /,
    *,
    round: Annotated[int | None, Parameter(metavar="N")] = None,  # noqa: A002
    pause: Id = None,
    answer: Annotated[str | None, Prose, Parameter(metavar="TEXT")] = None,
    model: Model = None,
    table: TableName = None,
    options: Options = DEFAULTS,
    out: Out,
) -> int:
    """Start a new run from a round or a question of another, and pay only from there.

    Args:
        run: The id of the run to start from. It is not changed.
        round: Start from this round, by default the first.
        pause: Start from this question.
        answer: Another answer to that question. If the run asked only one, --pause is not needed.
        table: Go on with this table.
    """

    async def start() -> Run:
        new = await rt.fork(run, round=round, pause_id=pause, answer=answer, table=table, model=model)
        parent = (new.forked_from or run)[:SHORT_ID]
        out.note(one_line(f"Run {new.id} · fork of {parent} · table {new.table} · {new.model}", "dim"))
        return new

    async with opened(options, out) as rt:
        return await drive(rt, start(), out, hints_for(options), kept=KEPT)


async def interject(run: str, text: Annotated[str, Prose], /, *, options: Options = DEFAULTS, out: Out) -> int:
    """Give the manager of an unfinished run a note, in whichever process the run is.

    Args:
        run: The run's id.
        text: The note. It is read from the run's next step on.
    """
    async with opened(options, out) as rt:
        noted = await rt.interject(run, text)
    out.result(noted, styled(f"The note is stored. Run {noted.id} reads it from its next step on."))
    return status.DONE
