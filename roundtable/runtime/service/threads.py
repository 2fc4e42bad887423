"""A conversation that a frontend names by itself, and carries on in requests, each up to a question or an end."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.events import Event
from roundtable.domain.runs import ENDED, Pause, Run
from roundtable.domain.text import fingerprint
from roundtable.runtime import access, queries
from roundtable.runtime.answer_forms import Decisions, Reply, content_of
from roundtable.runtime.engine import Engine
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.requests import options_of
from roundtable.runtime.service import sessions
from roundtable.runtime.service.catalog import Catalog
from roundtable.runtime.service.streams import Streams
from roundtable.runtime.services import Services
from roundtable.runtime.views import asking_run_of, pause_view
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunFilter, RunRow

_MESSAGE_ID = "ag_ui_message_id"


class UserMessage(NamedTuple):
    """A user's message. It is the latest if nothing at all has come after it."""

    id: str
    text: str
    is_latest: bool


class PauseReply(NamedTuple):
    """A frontend's reply to a question. `read` makes the answer of it. Without that, the question is declined."""

    pause_id: str
    read: Callable[[Pause], Reply | Decisions] | None


class RunPosition(NamedTuple):
    """The run to stream, and the last of its events that the frontend has."""

    row: RunRow
    after: int = 0


class Thread:
    """A conversation. Its session is derived from its user and its name, so no name leads to another user's."""

    def __init__(self, engine: Engine, catalog: Catalog, who: Principal, name: str, request: str) -> None:
        """The thread for one request, which `request` names. Repeating it changes nothing."""
        self._engine = engine
        self._store = engine.services.store
        self._catalog = catalog
        self._who = who
        self._name = inputs.name("threadId", name)
        self._session_key = fingerprint(["ag-ui", self._name])
        self._session_id = sessions.id_for(who, self._session_key)
        self._request = f"ag-ui-{fingerprint([self._name, inputs.name('runId', request)])}"

    async def go_on(
        self, message: UserMessage | None, replies: Sequence[PauseReply], launch: Mapping[str, Any]
    ) -> RunPosition:
        """Launch a run or answer its questions. `launch` has a new run's options, but not its task or session."""
        if not replies:
            return await self._launch(message, launch) if message else await self._latest()
        row, pauses = await self._asked(replies)
        if message and (self._moves_on(message, replies, row, pauses) or await self._has_launched(row)):
            # A question that was left out is not given up, so it refuses the launch.
            waiting = {pause.pk for pause in await self._store.pauses.of_runs([row.head.pk]) if pause.status == "open"}
            gives_up = waiting and waiting <= {pause.pk for pause in pauses}
            return await self._launch(message, launch, instead_of=row if gives_up else None)
        await self._answer(row, pauses, replies)
        return RunPosition(await self._store.runs.get(row.head.pk), min(pause.request["seq"] for pause in pauses))

    async def _launch(
        self, message: UserMessage, launch: Mapping[str, Any], instead_of: RunRow | None = None
    ) -> RunPosition:
        task = inputs.text("task", message.text, limits.TASK_CHARS)
        ours = {"ag_ui_thread_id": self._name, _MESSAGE_ID: inputs.name("message's id", message.id)}
        asked = {**launch, "task": task, "session_id": self._session_id, "request_id": self._request}
        asked["metadata"] = inputs.metadata((launch["metadata"] or {}) | ours)
        await sessions.open_session(self._store, self._who, self._session_key)
        request = await self._catalog.launch_request(self._who, asked)
        if instead_of:
            options_of(request, None)  # A launch that is refused must not cost the user the run that waits.
            await self._engine.cancel(instead_of.head.id)
        return RunPosition(await queries.find_run(self._store, (await self._engine.start(request)).id))

    async def _latest(self) -> RunPosition:
        session = await self._store.sessions.by_id(self._session_id)
        if session and (rows := await self._store.runs.last_active(session["pk"], limit=1)):
            return RunPosition(rows[0])
        raise InvalidInputError("This thread has no run yet. Send a message with the role 'user'.")

    async def _asked(self, replies: Sequence[PauseReply]) -> tuple[RunRow, list[PauseRow]]:
        await expire_overdue(self._store)
        pauses = [await access.own_pause(self._store, self._who, reply.pause_id) for reply in replies]
        if len({pause.pk for pause in pauses}) < len(pauses) or len({pause.run_pk for pause in pauses}) > 1:
            raise InvalidInputError("Resume the interrupts of one run, each of them once.")
        row = await self._store.runs.get(pauses[0].run_pk)
        if row.launch.session_id != self._session_id:
            raise NotFoundError(f"This thread has no interrupt '{pauses[0].id}'.")
        return row, pauses

    def _moves_on(
        self, message: UserMessage, replies: Sequence[PauseReply], row: RunRow, pauses: Sequence[PauseRow]
    ) -> bool:
        """Whether a new message takes the place of the questions. A client must reply even to those that are over."""
        is_new = message.is_latest and message.id != row.launch.metadata.get(_MESSAGE_ID)
        is_repeat = any(pause.idempotency_key == self._request for pause in pauses)
        return is_new and not is_repeat and (row.head.status in ENDED or not any(reply.read for reply in replies))

    async def _has_launched(self, row: RunRow) -> bool:
        by_this_request = RunFilter(session_pk=row.head.session_pk, request_id=self._request)
        return any(other.head.pk != row.head.pk for other in await self._store.runs.newest(by_this_request, limit=1))

    async def _answer(self, row: RunRow, pauses: Sequence[PauseRow], replies: Sequence[PauseReply]) -> None:
        """Check all the replies, and only then store them. Declining a question that has closed does nothing."""
        given = [
            (pause, reply.read(pause_view(pause, asking_run_of(row))) if reply.read else Reply(action="decline"))
            for pause, reply in zip(pauses, replies, strict=True)
            if reply.read or pause.status == "open"
        ]
        for pause, answer in given:
            content_of(pause, answer)
        for pause, answer in sorted(given, key=lambda item: item[0].status == "open"):
            await self._engine.answer(pause.id, answer, self._who, key=self._request)


async def follow(services: Services, streams: Streams, position: RunPosition) -> AsyncGenerator[Event | Run]:
    """The events, and last the run, once it waits or has ended. Questions that have closed since are passed by."""
    row, after = position
    while True:
        async with aclosing(streams.until_the_end(row, after)) as events:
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
