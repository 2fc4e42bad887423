"""A2A's methods, as operations on runs. No task is kept here, so a restart loses none."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from google.protobuf.json_format import MessageToDict

from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.errors import InvalidInputError, NotFoundError, RoundtableError, SetupError
from roundtable.domain.runs import ENDED, Run
from roundtable.domain.text import excerpt, fingerprint
from roundtable.doors.operations import DoorRequest, Doors
from roundtable.doors.replies import answer_in_words, fit_to_show
from roundtable.runtime.service import sessions
from roundtable.server.a2a import tasks

_DOOR = "a2a"
_TABLE = "a2a_table"
_PAGE = 50


@dataclass
class TableAgent(RequestHandler):
    """One table, for one caller."""

    doors: Doors
    who: Principal
    table: str

    @validate_request_params
    async def on_message_send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> a2a.Task:
        with _as_a2a_errors():
            run = await self._take(params)
            if not params.configuration.return_immediately:
                run = await self.doors.wait(run)
        return apply_history_length(tasks.task_of(run), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            async with aclosing(self._stream(await self._take(params))) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            run = await self._run(params.id)
            if run.status in ENDED:
                raise errors.UnsupportedOperationError("This task has ended. GetTask gives its result.")
            async with aclosing(self._stream(run)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        validate_history_length(params)
        with _as_a2a_errors():
            return apply_history_length(tasks.task_of(await self._run(params.id)), params)

    @validate_request_params
    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _as_a2a_errors():
            run = await self.doors.engine.cancel((await self._run(params.id)).id, self.who)
        if run.status != "cancelled":
            raise errors.TaskNotCancelableError(f"This task has already {run.status}.")
        return tasks.task_of(run)

    @validate_request_params
    async def on_list_tasks(self, params: a2a.ListTasksRequest, context: ServerCallContext) -> a2a.ListTasksResponse:
        validate_page_size(size := params.page_size or _PAGE)
        validate_history_length(params)
        if params.HasField("status_timestamp_after"):
            raise errors.UnsupportedOperationError("Tasks cannot be filtered by statusTimestampAfter.")
        statuses = [
            status for status, state in tasks.STATES.items() if params.status in (state, a2a.TASK_STATE_UNSPECIFIED)
        ]
        found: list[Run] = []
        with _as_a2a_errors():
            metadata = {_TABLE: self.table}
            session_id = await self._own_session(params.context_id)
            if params.context_id and not session_id:
                metadata[tasks.CONTEXT_ID] = params.context_id
            if statuses:
                filters = {"metadata": metadata, "session_id": session_id}
                after = params.page_token or None
                found = await self.doors.engine.runs(filters, self.who, status=statuses, after=after, limit=size + 1)
        return a2a.ListTasksResponse(
            tasks=[apply_history_length(tasks.task_of(run), params) for run in found[:size]],
            next_page_token=found[size - 1].id if len(found) > size else "",
            page_size=size,
            total_size=len(found),
        )

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("There is no extended card.")

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _no_push
    on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = _no_push
    on_delete_task_push_notification_config = _no_push

    async def _stream(self, run: Run) -> AsyncGenerator[Event]:
        yield tasks.task_of(run)
        if run.status in ENDED:
            return
        async with aclosing(self.doors.follow(run)) as steps:
            async for step in steps:
                for update in tasks.last_updates(step) if isinstance(step, Run) else [tasks.progress_update(run, step)]:
                    yield update

    async def _take(self, params: a2a.SendMessageRequest) -> Run:
        """Launch the message, or give it to its task. The same message again changes nothing."""
        message = params.message
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if any(part.HasField("url") for part in message.parts):
            raise errors.ContentTypeNotSupportedError("No address is fetched. Send the file's bytes.")
        key = f"{_DOOR}-{fingerprint([self.table, MessageToDict(message)])}"
        if message.task_id:
            return await self._go_on(await self._run(message.task_id), message, key)
        metadata = {_TABLE: self.table}
        session_id = await self._own_session(message.context_id)
        if message.context_id and not session_id:
            metadata[tasks.CONTEXT_ID] = inputs.text("contextId", message.context_id)
            async with self.doors.engine.open() as store:
                session_id = await sessions.open_session(store, self.who, fingerprint([_DOOR, message.context_id]))
        files = [part for part in message.parts if part.HasField("raw")]
        asked = DoorRequest(
            door=_DOOR,
            table=self.table,
            task=_text_of(message),
            files=[(part.filename or "file", part.raw) for part in files if not part.media_type.startswith("image/")],
            images=[(part.filename or "image", part.raw) for part in files if part.media_type.startswith("image/")],
            session_id=session_id,
            metadata=metadata,
            request_id=key,
        )
        return await self.doors.launch(self.who, asked)

    async def _go_on(self, run: Run, message: a2a.Message, key: str) -> Run:
        engine = self.doors.engine
        if message.context_id not in ("", tasks.context_id_of(run)):
            raise errors.InvalidParamsError("This task has another contextId.")
        if any(part.HasField("raw") for part in message.parts):
            raise errors.ContentTypeNotSupportedError("Only a task's first message may have files.")
        if await engine.has_answer(run.id, key):
            return run
        if run.status in ENDED:
            raise errors.UnsupportedOperationError("This task has ended. For a follow-up, send only its contextId.")
        if run.pauses:
            return await self.doors.answer(
                self.who, run.pauses[0], answer_in_words(run.pauses[0], _text_of(message)), key
            )
        return await engine.interject(run.id, _text_of(message), self.who, key=key)

    async def _run(self, task_id: str) -> Run:
        """The run with just this id, since a client does not mean a short one as a prefix."""
        with suppress(NotFoundError, InvalidInputError):
            run = await self.doors.engine.get(task_id, self.who)
            if (run.id, run.table) == (task_id, self.table):
                return run
        raise errors.TaskNotFoundError(f"There is no task '{excerpt(task_id, 80)}'.")

    async def _own_session(self, context_id: str) -> str | None:
        """The id, if it is that of one of the caller's sessions. Any other is a name that the client made up."""
        if context_id:
            with suppress(NotFoundError, InvalidInputError):
                filters = {"session_id": context_id, "user_id": self.who.user_id}
                runs = await self.doors.engine.runs(filters, self.who, status=None, after=None, limit=1)
                return next((context_id for run in runs if run.session_id == context_id), None)
        return None


def _text_of(message: a2a.Message) -> str:
    """The text parts, and the data parts as JSON."""
    texts = (
        json.dumps(MessageToDict(part.data), ensure_ascii=False) if part.HasField("data") else part.text
        for part in message.parts
    )
    return "\n\n".join(filter(None, texts))


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    try:
        yield
    except RoundtableError as error:
        is_ours = isinstance(error, SetupError) or error.status >= 424
        kind = errors.InternalError if is_ours else errors.InvalidParamsError
        raise kind(fit_to_show(error).message, {"code": error.code}) from None
