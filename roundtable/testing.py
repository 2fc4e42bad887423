"""Models for your own tests. They need no key and no network."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from roundtable.models import ModelError, ModelRequest, Reply, ToolCall

__all__ = ["FunctionModel", "Reply", "ScriptedModel", "ToolCall"]

_Scripted = str | Reply | Mapping[str, Any]


class FunctionModel:
    """A model that is a function of the request. It returns text, a `Reply`, or a dict to send as JSON."""

    def __init__(self, fn: Callable[[ModelRequest], Awaitable[_Scripted] | _Scripted]) -> None:
        self._fn = fn

    async def complete(self, request: ModelRequest) -> Reply:
        reply = self._fn(request)
        return _as_reply(await reply if inspect.isawaitable(reply) else reply)


class ScriptedModel:
    """Plays a list of replies in order, and raises those that are exceptions. `requests` has what it got."""

    def __init__(self, replies: Iterable[_Scripted | Exception]) -> None:
        self._replies = list(replies)
        self.requests: list[ModelRequest] = []

    async def complete(self, request: ModelRequest) -> Reply:
        self.requests.append(request)
        if len(self.requests) > len(self._replies):
            raise ModelError(f"The script has {len(self._replies)} replies, and none is left for {request.agent_id}.")
        reply = self._replies[len(self.requests) - 1]
        if isinstance(reply, Exception):
            raise reply
        return _as_reply(reply)


def _as_reply(reply: _Scripted) -> Reply:
    if isinstance(reply, Reply):
        return reply
    if isinstance(reply, str):
        return Reply(reply)
    if isinstance(reply, Mapping):
        return Reply(json.dumps(reply, ensure_ascii=False))
    raise TypeError(f"a scripted reply must be text, a Reply or a dict, not {type(reply).__name__}")
