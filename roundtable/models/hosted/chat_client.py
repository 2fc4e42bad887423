"""Sending a chat completion without the OpenAI library's own request code, which costs more than all the rest."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import httpx2
from openai import AsyncOpenAI, NotGiven, Omit
from openai.types.chat import ChatCompletion
from pydantic_core import to_json

from roundtable.models.hosted.plain_completion import plain_response

_HEADERS = {"accept": "application/json", "accept-encoding": "gzip, deflate", "content-type": "application/json"}
_UNSET = (Omit, NotGiven)
_NOT_IN_BODY = ("extra_body", "extra_headers", "stream", "timeout")


def client_that_calls(create: Callable[..., Awaitable[Any]]) -> Any:
    """What pydantic-ai's chat model takes for an OpenAI client. `create` gets the arguments of each completion."""
    return SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))


def body_of(arguments: Mapping[str, Any], **more: Any) -> bytes:
    """The JSON that asks for a whole completion."""
    fields = {
        name: value for name, value in arguments.items() if type(value) not in _UNSET and name not in _NOT_IN_BODY
    }
    return to_json(fields | more | (arguments["extra_body"] or {}))


class ChatClient:
    """Posts to one server. The library still sends the requests for streams, and makes the address and the errors."""

    def __init__(self, library: AsyncOpenAI, http: httpx2.AsyncClient) -> None:
        self._library = library
        self._http = http
        self._url = library._prepare_url("/chat/completions")

    async def create(self, **arguments: Any) -> Any:
        """A response that is read already, a completion, the text of a response that is none, or a stream."""
        if arguments["stream"]:
            return await self._library.chat.completions.create(**arguments)
        timeout = self._http.timeout if isinstance(arguments["timeout"], NotGiven) else arguments["timeout"]
        request = httpx2.Request(
            "POST",
            self._url,
            content=body_of(arguments, stream=False),
            headers=_HEADERS | {name.lower(): value for name, value in arguments["extra_headers"].items()},
            cookies=self._http.cookies,
            extensions={"timeout": httpx2.Timeout(timeout).as_dict()},
        )
        response = await self._http.send(request)
        if not response.is_success:
            raise self._library._make_status_error_from_response(response)
        return plain_response(response.content) or _completion_in(response)


def _completion_in(response: httpx2.Response) -> ChatCompletion | str:
    with suppress(ValueError):
        return ChatCompletion.model_validate_json(response.content, strict=True)
    # Much slower, but it lets through what servers get wrong, for the model to mend or refuse.
    with suppress(ValueError, TypeError):
        return ChatCompletion.construct(**response.json())
    return response.text
