"""Lists of runs and pauses, by the filters that a local Roundtable takes."""

import json
from collections.abc import Sequence
from typing import Any

from roundtable.client import batches, wire
from roundtable.client.identity import is_own_tenant, seeing
from roundtable.client.link import Link
from roundtable.client.problems import M
from roundtable.domain import inputs, limits
from roundtable.domain.keywords import Filters, known


async def listed(link: Link, model: type[M], path: str, filters: Filters, **paging: Any) -> list[M]:
    params = known(filters, Filters) | paging
    most = inputs.whole_number("limit", params.pop("limit"), 1, limits.PAGE) if "limit" in params else None
    if isinstance(status := params.get("status"), Sequence) and not isinstance(status, str) and not status:
        return []
    if not await is_own_tenant(link, params.pop("tenant_id", None)):
        return []
    link = await seeing(link, params.get("user_id"))
    if params.get("metadata") is not None:
        params["metadata"] = json.dumps(wire.json_value("metadata", params["metadata"]))
    if params.get("batch") is not None and (batch := await batches.find(link, params["batch"])):
        params["batch"] = batch.id
    return await link.all(model, path, params, most)
