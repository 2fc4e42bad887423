"""`RemoteRoundtable`: the calls of `Roundtable`, answered by a server."""

import asyncio
import copy
import json
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing
from os import PathLike
from pathlib import PurePath
from typing import Any, Literal, NoReturn, Self, Unpack, get_args

from pydantic import BaseModel, RootModel

from roundtable.client import batches, following, wire
from roundtable.client.api import Api
from roundtable.client.connection import Connection
from roundtable.client.following import path_of
from roundtable.client.launching import Overrides, launch
from roundtable.client.problems import M, not_remote, parsed
from roundtable.client.subscription import Subscription
from roundtable.domain import inputs, limits
from roundtable.domain.access import Grant, Key, NewKey, Role
from roundtable.domain.batches import Batch, BatchSummary, ReviewQueue, ServedBatch
from roundtable.domain.calibration import ACCURACY, RISK, Calibration
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.events import Event
from roundtable.domain.frames import Frame, RowFormat
from roundtable.domain.inbox import PauseGroup, reference_to
from roundtable.domain.keywords import BatchOptions, Filters, RemoteLaunchOptions, known
from roundtable.domain.offers import McpPrompt, TableInfo
from roundtable.domain.queue import QueueStatus
from roundtable.domain.runs import Pause, PauseStatus, Receipt, Replay, ReviewOrder, Run
from roundtable.domain.sessions import Session


class _Receipts(BaseModel):
    items: list[Receipt]


class _Prompt(BaseModel):
    text: str


class RemoteRoundtable:
    """Use it with `async with`, or call `close`. Tables and models are names that the server knows.

    `user_id` acts for that user, with a key that may. `timeout` is for one request. What fails on the way
    is tried again for `retry_seconds`, and is never done twice. Calls without a docstring are as `Roundtable`'s.
    """

    def __init__(
        self, url: str, *, api_key: str, user_id: str | None = None, timeout: float = 300, retry_seconds: float = 30
    ) -> None:
        self._api = Api(Connection(url, api_key, timeout, retry_seconds)).acting_for(user_id)
        self._overrides = Overrides()
        self._subscriptions: dict[tuple[str | None, str], Subscription] = {}

    def __repr__(self) -> str:
        user = f", user_id={self._api.user_id!r}" if self._api.user_id else ""
        return f"RemoteRoundtable({self._api.connection.url!r}{user})"

    async def __aenter__(self) -> Self:
        self._api.connection.is_closed = False
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """End the subscriptions and the connections. The runs go on."""
        try:
            await asyncio.gather(*[subscription.close() for subscription in self._subscriptions.values()])
        finally:
            await self._api.connection.close()

    def acting_for(self, user_id: str) -> Self:
        """This client, for one user. They share their connections, so closing either closes both."""
        other = copy.copy(self)
        other._api = self._api.acting_for(inputs.text("user_id", user_id))
        return other

    async def start(self, table: str | None, task: str, **options: Unpack[RemoteLaunchOptions]) -> Run:
        """Store a run, which the server's workers take. `sources` are files and folders of this machine."""
        return await launch(self._api.acting_for(options.get("user_id")), self._overrides, table, task, options)

    async def run(self, table: str | None, task: str, **options: Unpack[RemoteLaunchOptions]) -> Run:
        run = await self.start(table, task, **options)
        return await following.wait_for(self._api.acting_for(options.get("user_id")), run)

    async def wait(self, run_id: str, timeout: float | None = None) -> Run:
        return await following.wait_within(self._api, await self.get(run_id), timeout)

    async def get(self, run_id: str) -> Run:
        return await following.current(self._api, run_id)

    async def runs(
        self,
        *,
        status: str | Sequence[str] | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Run]:
        return await self._list(Run, "runs", filters, status=status, limit=limit, after=after)

    async def pauses(
        self,
        *,
        status: str | Sequence[str] | None = "open",
        run_id: str | None = None,
        limit: int = 100,
        after: str | None = None,
        **filters: Unpack[Filters],
    ) -> list[Pause]:
        status = get_args(PauseStatus) if status is None else status
        return await self._list(Pause, "pauses", filters, status=status, run_id=run_id, limit=limit, after=after)

    async def pause(self, pause_id: str) -> Pause:
        return await self._api.get(Pause, f"pauses/{wire.segment('pause', pause_id)}")

    async def inbox(self, **filters: Unpack[Filters]) -> list[PauseGroup]:
        return await self._list(PauseGroup, "inbox", filters)

    async def events(self, run_id: str, after: int = 0, follow: bool = False) -> AsyncIterator[Event]:
        after = inputs.whole_number("after", after, 0, 2**62)
        run = await self.get(run_id)
        api = self._api
        events = following.follow(api, run, after) if follow else following.history(api, run.id, after, run.last_seq)
        async with aclosing(events):
            async for event in events:
                yield event

    async def answer(
        self,
        pause_id: str,
        text: str | None = None,
        *,
        action: Literal["accept", "decline"] = "accept",
        data: Any = None,
        idempotency_key: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        return await self._reply(pause_id, idempotency_key, expected_version, text=text, action=action or "", data=data)

    async def answer_all(
        self,
        question: str | Pause | PauseGroup,
        text: str | None = None,
        *,
        batch: str | None = None,
        standing: bool = False,
        action: Literal["accept", "decline"] = "accept",
        data: Any = None,
    ) -> list[Receipt]:
        served = None if batch is None else (await batches.require(self._api, inputs.text("batch", batch))).id
        which = {"question": reference_to(question), "batch": served, "standing": standing}
        reply = {"text": text, "action": action or "", "data": data}
        return (await self._api.post(_Receipts, "pauses/answer", which | reply)).items

    async def decide(
        self,
        pause_id: str,
        decisions: Sequence[Mapping[str, Any]],
        *,
        idempotency_key: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        # Without its decisions, the request would be a plain answer.
        return await self._reply(pause_id, idempotency_key, expected_version, decisions=inputs.decisions(decisions))

    async def cancel(self, run_id: str) -> Run:
        return await self._api.post(Run, path_of(run_id, "cancel"))

    async def resume(self, run_id: str) -> Run:
        return await following.wait_for(self._api, await self._requeue(run_id))

    async def interject(self, run_id: str, text: str) -> Run:
        return await self._api.post(Run, path_of(run_id, "interject"), {"text": text})

    async def review(
        self, run_id: str, *, verdict: str | float | None = None, data: Any = None, note: str | None = None
    ) -> Run:
        return await self._api.post(Run, path_of(run_id, "review"), {"verdict": verdict, "data": data, "note": note})

    async def undo_review(self, run_id: str) -> Run:
        return parsed(Run, (await self._api.send("DELETE", path_of(run_id, "review"))).content)

    async def to_review(
        self,
        batch: str | PathLike[str],
        *,
        order: ReviewOrder = "random",
        limit: int = 10,
        reviewer: str | None = None,
        skip: Sequence[str] = (),
    ) -> ReviewQueue:
        path = batches.path_of(await batches.require(self._api, inputs.target("batch", batch)), "to-review")
        wanted = {"order": order, "limit": limit, "reviewer": reviewer, "skip": inputs.one_or_many("skip", skip)}
        return await self._api.post(ReviewQueue, path, wanted)

    async def fork(
        self,
        run_id: str,
        *,
        round: int | None = None,  # noqa: A002
        pause_id: str | None = None,
        answer: str | None = None,
        table: str | None = None,
        model: str | None = None,
        request_id: str | None = None,
        key: str | None = None,
        note: str | None = None,
    ) -> Run:
        fields = {"round": round, "pause_id": pause_id, "answer": answer, "model": model, "request_id": request_id}
        return await self._api.post(
            Run, path_of(run_id, "fork"), fields | {"table": wire.table_name(table), "key": key, "note": note}
        )

    async def replay(self, run_id: str, *, table: str | None = None) -> Replay:
        return await self._api.post(Replay, path_of(run_id, "replay"), {"table": wire.table_name(table)})

    async def export_run(self, run_id: str) -> dict[str, Any]:
        return (await self._api.get(RootModel[dict[str, Any]], path_of(run_id, "export"))).root

    async def artifact(self, run_id: str, path: str) -> bytes:
        """The content of one of `result.artifacts`, as the run left it."""
        return (await self._api.send("GET", path_of(run_id, "artifacts", wire.file_path(path)))).content

    async def batch(
        self,
        file: str | PathLike[str] | Iterable[str | Mapping[str, Any]] | Frame,
        table: str | None = None,
        *,
        out: str | PathLike[str] | None = None,
        **options: Unpack[BatchOptions],
    ) -> BatchSummary:
        """Send a sheet, wait for its rows, and write their results to any `out`. If this stops, the server goes on."""
        return await batches.run_batch(self._api, file, table, out, options)

    async def rows(self, batch: str | PathLike[str], format: RowFormat = "dicts") -> Any:  # noqa: A002
        return await batches.rows(self._api, inputs.target("batch", batch), format)

    async def calibrate(
        self,
        batch: str | PathLike[str],
        *,
        expected_column: str | None = None,
        accuracy: float = ACCURACY,
        risk: float = RISK,
        recall: Mapping[str, float] | None = None,
    ) -> Calibration:
        served = await batches.require(self._api, inputs.target("batch", batch))
        wanted = {"expected_column": expected_column, "accuracy": accuracy, "risk": risk, "recall": recall}
        return await self._api.post(Calibration, batches.path_of(served, "calibrate"), wanted)

    async def batches(self) -> list[Batch]:
        return await batches.list_batches(self._api)

    async def _stop_batch(self, name: str) -> ServedBatch:
        return await batches.stop(self._api, inputs.target("batch", name))

    async def report(
        self,
        target: str | PathLike[str],
        other: str | PathLike[str] | None = None,
        *,
        format: Literal["html", "markdown"] = "html",  # noqa: A002
        expected_column: str | None = None,
    ) -> str:
        name = inputs.target("run or batch", target)
        params = wire.body({"format": format, "expected_column": expected_column})
        if other is not None:
            name = (await batches.require(self._api, name)).id
            params["against"] = (await batches.require(self._api, inputs.target("batch", other))).id
        if batch := await batches.find(self._api, name, PurePath(name).stem):
            return (await self._api.send("GET", batches.path_of(batch, "report"), params=params)).text
        try:
            run = await self.get(name)
        except NotFoundError:
            raise NotFoundError(f"There is no run or batch '{name}' on this server.") from None
        if expected_column is not None:
            raise InvalidInputError("An expected column goes with a batch, not with one run.")
        return (await self._api.send("GET", path_of(run.id, "report"), params=params)).text

    async def queue(self, *, tenant_id: str | None = None) -> QueueStatus:
        await self._api.require_tenant(tenant_id)
        return await self._api.get(QueueStatus, "queue")

    async def create_key(
        self,
        user_id: str,
        *,
        tenant_id: str | None = None,
        role: Role = "user",
        grants: Sequence[Grant] = (),
        name: str | None = None,
    ) -> NewKey:
        await self._api.require_tenant(tenant_id)
        body = wire.body({"user_id": user_id, "role": role, "grants": grants, "name": name})
        # The server keeps no secret to send again, so a repeat would make a second key.
        return parsed(NewKey, (await self._api.send("POST", "keys", json=body, repeatable=False)).content)

    async def keys(self, *, tenant_id: str | None = None) -> list[Key]:
        return await self._api.all(Key, "keys") if await self._api.is_own_tenant(tenant_id) else []

    async def revoke_key(self, key_id: str) -> Key:
        return parsed(Key, (await self._api.send("DELETE", f"keys/{wire.segment('key', key_id)}")).content)

    async def tables(self) -> list[TableInfo]:
        """What the server offers. The first is the default."""
        return await self._api.all(TableInfo, "tables")

    async def prompts(self, table: str | None) -> list[McpPrompt]:
        return await self._api.all(McpPrompt, await self._prompts_of(table))

    async def render_prompt(self, table: str | None, name: str, arguments: Mapping[str, str] | None = None) -> str:
        path = f"{await self._prompts_of(table)}/render"
        return (await self._api.post(_Prompt, path, {"name": name, "arguments": arguments})).text

    async def subscribe(self, session_id: str | None = None, *, after: int | None = None) -> Subscription:
        """What happens in a session from now on, or `after` that cursor. Without an id, it opens a new session.

        It replaces this client's earlier subscription to the session.
        """
        api = self._api
        after = None if after is None else inputs.whole_number("after", after, 0, 2**53)
        if session_id is None:
            snapshot = await api.post(Session, "sessions")
        else:
            snapshot = await api.get(Session, f"sessions/{wire.segment('session', session_id)}")
        key = (api.user_id, snapshot.id)
        while earlier := self._subscriptions.get(key):
            await earlier.close()

        def forget(closed: Subscription) -> None:
            if self._subscriptions.get(key) is closed:
                del self._subscriptions[key]

        api.connection.check_open()
        self._subscriptions[key] = Subscription(api, snapshot, after, forget)
        return self._subscriptions[key]

    async def set_model(self, model: str | None, session_id: str | None = None) -> None:
        """The model for the next launch in that session, or in any. None takes it back."""
        session_id = inputs.name("session_id", session_id)
        self._overrides.set(self._api.user_id, session_id, inputs.name("model", model))

    async def import_run(self, *_: object, **__: object) -> NoReturn:
        raise not_remote("Importing a run")

    async def prune(self, *_: object, **__: object) -> NoReturn:
        raise not_remote("Pruning")

    async def work(self, *_: object, **__: object) -> NoReturn:
        raise not_remote("Being a worker")

    async def recover(self, *_: object, **__: object) -> NoReturn:
        raise not_remote("Recovering runs", "The server's workers do it by themselves.")

    async def _requeue(self, run_id: str) -> Run:
        """The first half of `resume`, which the command line also uses."""
        return await self._api.post(Run, path_of(run_id, "resume"))

    async def _list(self, model: type[M], path: str, filters: Filters, **paging: Any) -> list[M]:
        params = known(filters, Filters) | paging
        most = inputs.whole_number("limit", params.pop("limit"), 1, limits.PAGE) if "limit" in params else None
        if isinstance(status := params.get("status"), Sequence) and not isinstance(status, str) and not status:
            return []
        if not await self._api.is_own_tenant(params.pop("tenant_id", None)):
            return []
        api = await self._api.able_to_see(params.get("user_id"))
        if params.get("metadata") is not None:
            params["metadata"] = json.dumps(wire.json_value("metadata", params["metadata"]))
        if params.get("batch") is not None and (batch := await batches.find(api, params["batch"])):
            params["batch"] = batch.id
        return await api.all(model, path, params, most)

    async def _reply(self, pause_id: str, key: str | None, expected_version: int | None, **fields: object) -> Receipt:
        path = f"pauses/{wire.segment('pause', pause_id)}/answer"
        return await self._api.post(Receipt, path, fields | {"expected_version": expected_version}, key)

    async def _prompts_of(self, table: str | None) -> str:
        name = (await self.tables())[0].name if table is None else wire.table_name(table)
        return f"tables/{wire.segment('table', name)}/prompts"
