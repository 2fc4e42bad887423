"""Sending a chat completion without the OpenAI library's own request code, which costs more than all the rest."""

from collections.abc import Awaitable, Callable, Mapping
from types import SimpleNamespace
from typing import Any

import httpx2
from openai import AsyncOpenAI, NotGiven, Omit
from openai.types.chat import ChatCompletion
from pydantic_core import to_json

_JSON = {"accept": "application/json", "content-type": "application/json"}
_NOT_IN_BODY = ("extra_body", "extra_headers", "stream", "timeout")


def client_that_calls(create: Callable[..., Awaitable[Any]]) -> Any:
    """What pydantic-ai's chat model takes for an OpenAI client. `create` gets the arguments of each completion."""
    return SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))


def body_of(arguments: Mapping[str, Any]) -> bytes:
    """The JSON that asks for a whole completion."""
    fields = {name: value for name, value in arguments.items() if name not in _NOT_IN_BODY and _is_given(value)}
    return to_json(fields | (arguments["extra_body"] or {}))


class ChatClient:
    """Posts to one server. The library still sends the requests for streams, and makes the address and the errors."""

    def __init__(self, library: AsyncOpenAI, http: httpx2.AsyncClient) -> None:
        self._library = library
        self._http = http
        self._url = library._prepare_url("/chat/completions")

    async def create(self, **arguments: Any) -> Any:
        """A completion, the text of a response that is none, or a stream."""
        if arguments["stream"]:
            return await self._library.chat.completions.create(**arguments)
        response = await self._http.post(
            self._url,
            content=body_of(arguments),
            headers=_JSON | arguments["extra_headers"],
            timeout=arguments["timeout"] if _is_given(arguments["timeout"]) else self._http.timeout,
        )
        if not response.is_success:
            raise self._library._make_status_error_from_response(response)
        try:
            return ChatCompletion.construct(**response.json())
        except (ValueError, TypeError):
            return response.text


def _is_given(value: object) -> bool:
    return not isinstance(value, (Omit, NotGiven))
