"""What a follow-up run is told of its session's earlier runs: a bounded tail."""

import json
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from roundtable.domain.runs import ENDED
from roundtable.domain.text import clip
from roundtable.runtime import entries
from roundtable.runtime.execution.closed_pauses import ClosedPauses
from roundtable.workflow.messages import Exchange
from roundtable_store import Store
from roundtable_store.runs import RunFilter, RunRow

MAX_RUNS = 6
MAX_TEXT_CHARS = 16_000


@dataclass(frozen=True, slots=True)
class History:
    exchanges: list[Exchange] = field(default_factory=list)
    threads: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The run that gave the session's latest answer, if the manager gave it alone.
    direct_run_id: str | None = None


async def load_history(store: Store, row: RunRow) -> History:
    options = row.launch.options
    last = row
    # An imported run brought its history along, and so did one from a chat client.
    if "history" in options:
        return TypeAdapter(History).validate_python(options["history"])
    # A fork has a session of its own, and remembers what its original did.
    if original := options.get("history_of"):
        last = await store.runs.by_id(original) or row
    elif not options.get("joins_session"):
        return History()
    where = RunFilter(session_pk=last.head.session_pk)
    earlier = await store.runs.newest(where, statuses=ENDED, before_pk=last.head.pk, limit=MAX_RUNS + 1)
    whole = [await _exchange(store, run) for run in reversed(earlier[:MAX_RUNS])]
    exchanges = [_clipped(exchange) for exchange in whole]
    warnings = []
    if len(earlier) > MAX_RUNS:
        warnings.append(f"The panel saw only the last {MAX_RUNS} earlier runs of this session.")
    if exchanges != whole:
        warnings.append("Long texts from earlier runs of this session were shortened.")
    participants = await store.participants.list_participants(row.launch.session_id)
    threads = {agent["agent_id"]: agent["thread_id"] for agent in participants if agent["thread_id"]}
    answered = next((run.head for run in earlier if run.head.result), None)
    was_direct = answered and (answered.result or {}).get("stop_reason") == "direct"
    return History(exchanges, threads, warnings, answered.id if answered and was_direct else None)


async def _exchange(store: Store, run: RunRow) -> Exchange:
    drafts = _draft_keys(await store.runs.checkpoint(run.head.pk))
    notes = [entries.interjection_key(number) for number in range(1, run.head.notes + 1)]
    said = await store.journal.load(run.head.pk, [*drafts.values(), *notes])
    pauses = await store.pauses.of_runs([run.head.pk])
    return Exchange(
        task=run.launch.task,
        answer=run.answer and entries.shown(run.answer).text,
        clarifications=list(ClosedPauses.of(pauses).clarifications.values()),
        replies={seat: entries.shown(said[key]).text for seat, key in drafts.items() if key in said},
        notes=[said[key].text for key in notes if key in said],
    )


def _draft_keys(checkpoint: str | None) -> dict[str, str]:
    try:
        return {seat: draft["key"] for seat, draft in json.loads(checkpoint or "")["drafts"].items()}
    except (ValueError, KeyError, TypeError):
        return {}  # It ended before its first step, or is damaged. Neither should block the session.


def _clipped(exchange: Exchange) -> Exchange:
    return Exchange(
        clip(exchange.task, MAX_TEXT_CHARS),
        exchange.answer and clip(exchange.answer, MAX_TEXT_CHARS),
        exchange.clarifications,
        {seat: clip(text, MAX_TEXT_CHARS) for seat, text in exchange.replies.items()},
        [clip(text, MAX_TEXT_CHARS) for text in exchange.notes],
    )
