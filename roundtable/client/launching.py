"""From the keywords of `start` to a run on the server, with the model that `set_model` left for it."""

from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

from cachetools import FIFOCache

from roundtable.client import wire
from roundtable.client.api import Api
from roundtable.client.problems import not_remote
from roundtable.client.uploads import upload, upload_attachments
from roundtable.domain import inputs
from roundtable.domain.errors import ConflictError
from roundtable.domain.keywords import RemoteLaunchOptions, known
from roundtable.domain.runs import Run

_REQUESTS_KEPT = 10_000


@dataclass(frozen=True, slots=True, eq=False)
class Override:
    user_id: str | None
    # None is for the next launch, in whichever session.
    session_id: str | None
    model: str

    def fits(self, user_id: str | None, session_id: str | None) -> bool:
        if user_id != self.user_id or self.session_id is None:
            return user_id == self.user_id
        # Either id may be cut short.
        return bool(session_id and (session_id.startswith(self.session_id) or self.session_id.startswith(session_id)))


class Overrides:
    """Models that wait for the next launch. Once one is delivered, the server keeps it with the session."""

    def __init__(self) -> None:
        self._waiting: list[Override] = []
        # By user and request id: a request that is repeated must name the model that it had.
        self.delivered: FIFOCache[tuple[str | None, str | None], str] = FIFOCache(_REQUESTS_KEPT)

    def set(self, user_id: str | None, session_id: str | None, model: str | None) -> None:
        self._waiting = [one for one in self._waiting if (one.user_id, one.session_id) != (user_id, session_id)]
        if model is not None:
            self._waiting.append(Override(user_id, session_id, model))

    def waiting_for(self, user_id: str | None, session_id: str | None) -> list[Override]:
        """Those that fit a launch, with the latest last."""
        return [one for one in self._waiting if one.fits(user_id, session_id)]

    def spend(self, spent: list[Override]) -> None:
        """Drop those that a launch delivered. One that was set while the launch was on its way still waits."""
        self._waiting = [one for one in self._waiting if one not in spent]


async def launch(api: Api, overrides: Overrides, table: object, task: str, options: RemoteLaunchOptions) -> Run:
    """Store a run on the server. `api` acts for the run's user already."""
    fields = known(options, RemoteLaunchOptions) | {"table": wire.table_name(table), "task": task, "user_id": None}
    if not isinstance(fields.get("workspace"), bool | None):
        raise not_remote("A path as the workspace", "Leave it out: each user has one on the server.")
    if (expected := fields.get("expected_files")) is not None:
        items = inputs.one_or_many("expected_files", expected)
        fields["expected_files"] = [fspath(item) if isinstance(item, PathLike) else item for item in items]
    for name in ("session_id", "request_id"):
        fields[name] = inputs.name(name, fields.get(name))
    fields["force_panel"] = bool(fields.get("force_panel"))
    await api.require_tenant(fields.pop("tenant_id", None))
    if fields.get("sources") is not None:
        fields["sources"] = await upload(api, fields["sources"])
    if fields.get("attachments") is not None:
        fields["attachments"] = await upload_attachments(api, fields["attachments"])
    return await _with_override(api, overrides, fields)


async def _with_override(api: Api, overrides: Overrides, fields: dict[str, Any]) -> Run:
    user_id = api.user_id
    request_id = fields["request_id"]
    named = fields.get("model")
    if named is None and (earlier := overrides.delivered.get((user_id, request_id))):
        return await api.post(Run, "runs", fields | {"model": earlier})
    waiting = overrides.waiting_for(user_id, fields["session_id"])
    if named is not None or not waiting:
        run = await api.post(Run, "runs", fields)
    else:
        try:
            run = await api.post(Run, "runs", fields | {"model": waiting[-1].model})
        except ConflictError as error:
            if error.code != "idempotency_conflict":
                raise
            # It may repeat a launch from before the override, which then still waits for a new one.
            return await api.post(Run, "runs", fields)
        if request_id is not None:
            overrides.delivered[user_id, request_id] = waiting[-1].model
    overrides.spend(waiting)
    return run
