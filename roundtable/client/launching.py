"""From the keywords of `start` to a run on the server."""

from os import PathLike, fspath
from typing import Any

from roundtable.client import wire
from roundtable.client.identity import require_tenant
from roundtable.client.link import Link
from roundtable.client.overrides import Overrides
from roundtable.client.problems import not_remote
from roundtable.client.uploading import upload
from roundtable.domain import inputs
from roundtable.domain.errors import ConflictError
from roundtable.domain.keywords import RemoteLaunchOptions, known
from roundtable.domain.runs import Run


async def launch(link: Link, overrides: Overrides, table: object, task: str, options: RemoteLaunchOptions) -> Run:
    """`link` acts for the run's user already."""
    fields = known(options, RemoteLaunchOptions) | {"table": wire.table_name(table), "task": task, "user_id": None}
    if not isinstance(fields.get("workspace"), bool | None):
        raise not_remote("A path as the workspace", "Leave it out: each user has one on the server.")
    if (expected := fields.get("expected_files")) is not None:
        items = inputs.one_or_many("expected_files", expected)
        fields["expected_files"] = [fspath(item) if isinstance(item, PathLike) else item for item in items]
    for name in ("session_id", "request_id"):
        fields[name] = inputs.name(name, fields.get(name))
    fields["force_panel"] = bool(fields.get("force_panel"))
    await require_tenant(link, fields.pop("tenant_id", None))
    if fields.get("sources") is not None:
        fields["sources"] = await upload(link, fields["sources"])
    return await _with_override(link, overrides, fields)


async def _with_override(link: Link, overrides: Overrides, fields: dict[str, Any]) -> Run:
    user_id, request_id, named = link.user_id, fields["request_id"], fields.get("model")
    if named is None and (earlier := overrides.delivered_by(user_id, request_id)):
        return await link.post(Run, "runs", fields | {"model": earlier})
    waiting = overrides.waiting_for(user_id, fields["session_id"])
    if named is not None or not waiting:
        run = await link.post(Run, "runs", fields)
    else:
        try:
            run = await link.post(Run, "runs", fields | {"model": waiting[-1].model})
        except ConflictError as error:
            if error.code != "idempotency_conflict":
                raise
            # It may repeat a launch from before the override, which then still waits for a new one.
            return await link.post(Run, "runs", fields)
        if request_id is not None:
            overrides.remember(user_id, request_id, waiting[-1].model)
    overrides.spend(waiting)
    return run
