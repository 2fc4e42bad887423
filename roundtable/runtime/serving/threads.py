"""A conversation that a frontend names by itself, and carries on in stretches: each up to a question or an end."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.events import Event
from roundtable.domain.runs import ENDED, Pause, Run
from roundtable.domain.text import fingerprint
from roundtable.runtime import answer_forms, answers, queries, transitions
from roundtable.runtime.orders import options_of
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.services import Services
from roundtable.runtime.serving import access, sessions
from roundtable.runtime.serving.catalog import Catalog
from roundtable.runtime.serving.streams import Streams
from roundtable.runtime.views import asker_of, pause_view
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunFilter, RunRow

_MESSAGE_ID = "ag_ui_message_id"


class Said(NamedTuple):
    """A user's message. It is the latest if nothing at all has come after it."""

    id: str
    text: str
    is_latest: bool


class Reply(NamedTuple):
    """`read` gives `decisions`, or `text` and `data`. Without it, the question is declined."""

    pause_id: str
    read: Callable[[Pause], Mapping[str, Any]] | None


class Stretch(NamedTuple):
    row: RunRow
    after: int = 0


class Thread:
    """Its session is derived from its user and its name, so no name leads to another user's."""

    def __init__(self, services: Services, catalog: Catalog, who: Principal, name: str, request: str) -> None:
        """`request` names this stretch. Repeating it changes nothing."""
        self._services, self._store, self._catalog, self._who = services, services.store, catalog, who
        self._name = inputs.name("threadId", name)
        self._session_key = fingerprint(["ag-ui", self._name])
        self._session_id = sessions.id_for(who, self._session_key)
        self._request = f"ag-ui-{fingerprint([self._name, inputs.name('runId', request)])}"

    async def go_on(self, said: Said | None, replies: Sequence[Reply], launch: Mapping[str, Any]) -> Stretch:
        """`launch` is what the catalog needs for a new run, but for its task and its session."""
        if not replies:
            return await self._launch(said, launch) if said else await self._latest()
        row, pauses = await self._asked(replies)
        if said and (self._moves_on(said, replies, row, pauses) or await self._has_launched(row)):
            # A question that was left out is not given up, so it refuses the launch.
            waiting = {pause.pk for pause in await self._store.pauses.of_runs([row.head.pk]) if pause.status == "open"}
            gives_up = waiting and waiting <= {pause.pk for pause in pauses}
            return await self._launch(said, launch, instead_of=row if gives_up else None)
        await self._answer(row, pauses, replies)
        return Stretch(await self._store.runs.get(row.head.pk), min(pause.request["seq"] for pause in pauses))

    async def _launch(self, said: Said, launch: Mapping[str, Any], instead_of: RunRow | None = None) -> Stretch:
        task = inputs.text("task", said.text, limits.TASK_CHARS)
        ours = {"ag_ui_thread_id": self._name, _MESSAGE_ID: inputs.name("message's id", said.id)}
        asked = {**launch, "task": task, "session_id": self._session_id, "request_id": self._request}
        asked["metadata"] = inputs.metadata((launch["metadata"] or {}) | ours)
        await sessions.open_session(self._store, self._who, self._session_key)
        if instead_of:
            # A launch that is refused must not cost the user the run that waits.
            options_of(await self._catalog.order(self._services, self._who, asked), None)
            await transitions.cancel(self._store, instead_of.head.pk)
        return Stretch(await self._catalog.launch(self._services, self._who, asked))

    async def _latest(self) -> Stretch:
        session = await self._store.sessions.by_id(self._session_id)
        if session and (rows := await self._store.runs.last_active(session["pk"], limit=1)):
            return Stretch(rows[0])
        raise InvalidInputError("This thread has no run yet. Send a message with the role 'user'.")

    async def _asked(self, replies: Sequence[Reply]) -> tuple[RunRow, list[PauseRow]]:
        await expire_overdue(self._store)
        pauses = [await access.own_pause(self._store, self._who, reply.pause_id) for reply in replies]
        if len({pause.pk for pause in pauses}) < len(pauses) or len({pause.run_pk for pause in pauses}) > 1:
            raise InvalidInputError("Resume the interrupts of one run, each of them once.")
        row = await self._store.runs.get(pauses[0].run_pk)
        if row.launch.session_id != self._session_id:
            raise NotFoundError(f"This thread has no interrupt '{pauses[0].id}'.")
        return row, pauses

    def _moves_on(self, said: Said, replies: Sequence[Reply], row: RunRow, pauses: Sequence[PauseRow]) -> bool:
        """Whether a new message takes the place of the questions. A client must reply even to those that are over."""
        is_new = said.is_latest and said.id != row.launch.metadata.get(_MESSAGE_ID)
        is_repeat = any(pause.idempotency_key == self._request for pause in pauses)
        return is_new and not is_repeat and (row.head.status in ENDED or not any(reply.read for reply in replies))

    async def _has_launched(self, row: RunRow) -> bool:
        by_this_request = RunFilter(session_pk=row.head.session_pk, request_id=self._request)
        return any(other.head.pk != row.head.pk for other in await self._store.runs.newest(by_this_request, limit=1))

    async def _answer(self, row: RunRow, pauses: Sequence[PauseRow], replies: Sequence[Reply]) -> None:
        """All are checked before any is stored. Declining a question that has closed does nothing."""
        contents = [
            (pause, _content(pause, reply.read(pause_view(pause, asker_of(row))) if reply.read else None))
            for pause, reply in zip(pauses, replies, strict=True)
            if reply.read or pause.status == "open"
        ]
        for pause, content in sorted(contents, key=lambda item: item[0].status == "open"):
            await answers.answer(self._services, pause, content, self._request, None, self._who.via)


def _content(pause: PauseRow, given: Mapping[str, Any] | None) -> answer_forms.Content:
    if given is None:
        return answer_forms.answer_content(pause, None, "decline", None)
    if "decisions" in given:
        return answer_forms.decisions_content(pause, given["decisions"])
    return answer_forms.answer_content(pause, given.get("text"), "accept", given.get("data"))


async def follow(services: Services, streams: Streams, stretch: Stretch) -> AsyncGenerator[Event | Run]:
    """The events, and last the run, once it waits or has ended. Questions that have closed since are passed by."""
    row, after = stretch
    while True:
        async with aclosing(streams.of_run(row, after)) as events:
            async for event in events:
                after = event.seq or after
                yield event
                if event.type == "run.waiting":
                    run = await queries.current(services.store, row)
                    if any(pause.id in event.data["pause_ids"] for pause in run.pauses):
                        yield run
                        return
        row = await services.store.runs.get(row.head.pk)
        if row.head.last_seq == after:  # Or else it failed, and was resumed just now.
            yield await queries.view(services.store, row)
            return
