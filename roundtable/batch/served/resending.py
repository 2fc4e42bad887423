"""A sheet that is sent to a batch which has results: one that lacks some of them, a download of them, or a copy."""

import asyncio
from collections import Counter
from contextlib import suppress

from roundtable.batch.cells import UNUSED
from roundtable.batch.corrections import correction_in, take
from roundtable.batch.jobs import pass_on_reply
from roundtable.batch.plan import Plan
from roundtable.batch.reviewing import unused_corrections
from roundtable.batch.sheets.excel import text_in
from roundtable.batch.sheets.reading import parse_sheet
from roundtable.batch.sheets.sheet import Sheet, named_rows
from roundtable.domain.access import Principal
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.text import counted
from roundtable.runtime.engine import Engine
from roundtable.runtime.service import sheets
from roundtable.runtime.service.sheets import SheetRow


async def dropped_answers(engine: Engine, plan: Plan) -> int:
    """How many of the rows that the batch has now are answered, and are not in this sheet."""
    return len(set(plan.rowless_answers) - await engine.services.store.batches.replaced_ids(plan.name))


def loss_of(dropped: int, name: str) -> str:
    return (
        f"The batch '{name}' has answers for {counted(dropped, 'row')} that this sheet lacks. "
        "They will no longer be in its results."
    )


async def run_before(engine: Engine, who: Principal, content: bytes, table: str) -> list[str]:
    """A warning for a new batch, if another of the caller's has run the same sheet with the same table."""
    return [
        f"This sheet has been run with this table before, as the batch '{name}'. A new batch pays for every row again. "
        f"To go on with that one instead, give the name '{name}'."
        for name in (await sheets.own_copies(engine.services.store, who, content, table))[:1]
    ]


def paid_again(home: SheetRow) -> str:
    """A warning for a new batch whose sheet is a download of another."""
    order = home.order
    return (
        f"This is a download of the batch '{order['name']}'. As a new batch it pays for every row again. To go on with "
        f"that one instead, give no name, and choose its table '{order['table']}' and its options."
    )


def require_same_work(plan: Plan, dropped: int, name: str) -> None:
    """Refuse a sheet that is no mere correction: one that drops more answers than it keeps, or than it adds rows."""
    kept = sum(item.status == "succeeded" for item in plan.items)
    new = sum(item.status == "pending" for item in plan.items)
    if dropped > min(kept, new):
        raise ConflictError(loss_of(dropped, name), code="results_dropped")


async def as_download(content: bytes, file_name: str, worksheet: str | None) -> Sheet | None:
    """The sheet, if it is a download of results."""
    # A JSON Lines or CSV file without these bytes need not be read twice. The other formats are compressed.
    if not (b"rt_run_id" in content.replace(b"\0", b"").lower() or file_name.lower().endswith((".xlsx", ".parquet"))):
        return None
    with suppress(InvalidInputError):  # Planning the batch names the mistake.
        sheet = await asyncio.to_thread(parse_sheet, content, file_name, sheet=worksheet, hints=["rt_run_id"])
        if any(map(text_in(sheet, "rt_run_id"), sheet.rows)):
            return sheet
    return None


async def home_of(engine: Engine, who: Principal, download: Sheet) -> SheetRow | None:
    """The caller's batch that the download is of."""
    store = engine.services.store
    run_ids = set(filter(None, map(text_in(download, "rt_run_id"), download.rows)))
    homes = Counter(filter(None, (await store.runs.batches_of(list(run_ids))).values()))
    return await sheets.own_sheet(store, who, homes.most_common(1)[0][0]) if homes else None


def read_typed(plan: Plan, download: Sheet, now: float) -> list[str]:
    """Give each row what was typed beside its run. Returns what to tell the user."""
    reply, question, run_id = (text_in(download, name) for name in ("rt_reply", "rt_question", "rt_run_id"))
    by_run = {item.run.id: item for item in plan.items if item.run}
    used = set()
    for row in download.rows:
        if item := by_run.get(run_id(row)):
            item.reply = reply(row)
            item.replied_to = question(row)
            item.correction = correction_in(download, row, now)
            if not item.has_stray_reply:
                used.add(row.number)
    replies = sum(item.has_reply for item in plan.items)
    corrections = sum(item.correction is not None for item in plan.items)
    unused = [number for number in typed_rows(download) if number not in used]
    news = [
        replies and f"The sheet answers the questions of {counted(replies, 'row')}.",
        corrections and f"The sheet has reviews of {counted(corrections, 'row')}.",
        unused
        and f"What is typed in row {named_rows(unused)} is not used: this batch has no such open question or run.",
    ]
    return [text for text in news if isinstance(text, str)]


async def take_typed(engine: Engine, plan: Plan) -> list[str]:
    """Store the replies and corrections that `read_typed` has found. Returns warnings."""
    for item in plan.items:
        await pass_on_reply(engine, item)
        if item.correction and await take(engine, item.correction):
            item.correction = None
    return unused_corrections(plan.items)


def typed_rows(sheet: Sheet) -> list[int]:
    """The numbers of the rows in which somebody has typed a reply or a correction."""
    reply = text_in(sheet, "rt_reply")
    return [
        row.number
        for row in sheet.rows
        if (reply(row) and not reply(row).startswith(UNUSED)) or correction_in(sheet, row, 0)
    ]
