"""What the three batch APIs share: requests over HTTP, and reading a result line."""

import asyncio
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import IO, Any

import httpx2
from pydantic_ai import exceptions as ai
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.batch import BatchRequest, BatchResult

from roundtable.models.batch_api import (
    NO_REQUEST,
    CallResult,
    EncodedCall,
    QueueFullError,
    RequestFailedError,
    SchemaRefusedError,
)
from roundtable.models.hosted import failures
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.hosted.replies import billed_reply, check_finish, priced_reply
from roundtable.models.hosted.requests import PreparedRequest, prepare_request
from roundtable.models.hosted.transport import client_for
from roundtable.models.protocol import ConnectError, ModelError, ModelRequest
from roundtable.telemetry.logs import logger

# A search goes through at most so many pages of 100 batches, newest first.
PAGES_SEARCHED = 50
NO_SUCH_ROUTE = (404, 405, 501)
_PROBE_SECONDS = 10
_CHUNK_BYTES = 1 << 18
_QUEUE_FULL = re.compile(r"token_limit_exceeded|enqueued|queue|RESOURCE_EXHAUSTED", re.IGNORECASE)
_STATED_LIMIT = re.compile(r"Limit: ([\d,]{1,15}) enqueued tokens")
_NO_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit|billing_error")
# Settings about one HTTP request, which a line of a batch is not.
_DIRECT_SETTINGS = ("max_retries", "timeout", "extra_headers")


class HttpBatches(ABC):
    """The part of `BatchApi` that is the same for all providers."""

    # The route that lists batches, and the field of a result line that names its call.
    listing: str
    id_field = "custom_id"

    def __init__(self, endpoint: Endpoint, root: str, credentials: Mapping[str, str]) -> None:
        model = endpoint.model
        self.identity = [model.system, model.model_name, endpoint.address, endpoint.key_variable]
        self.has_answered = False
        self._endpoint = endpoint
        self._model = endpoint.model
        self._root = root.rstrip("/")
        self._client = client_for(root, credentials if endpoint.client is None else endpoint.credentials)
        self._headers: dict[str, str] = {}
        self._is_offered: bool | None = None
        self._probing = asyncio.Lock()

    async def aclose(self) -> None:
        await self._client.aclose()

    async def is_offered(self) -> bool:
        async with self._probing:
            if not self._is_offered:
                self._is_offered = await self._probe()
        return self._is_offered

    async def encode(self, request: ModelRequest, *, with_schema: bool) -> EncodedCall:
        prepared = prepare_request(request, self._model, with_schema=with_schema)
        settings: Any = {name: value for name, value in prepared.settings.items() if name not in _DIRECT_SETTINGS}
        has_schema = prepared.parameters.output_object is not None
        try:
            body, betas = await self._encode(prepared._replace(settings=settings))
        except Exception as error:
            if has_schema and failures.may_be_about_schema(error, None):
                return await self.encode(request, with_schema=False)
            failure = failures.explain(error, self._endpoint)
        else:
            return EncodedCall(body, has_schema, betas)
        raise failure

    def read_lines(self, lines: IO[bytes]) -> Iterator[tuple[str, Mapping[str, Any]]]:
        for text in filter(bytes.strip, lines):
            try:
                line = json.loads(text)
                yield str(line[self.id_field]), line
            except (ValueError, LookupError, TypeError):
                logger.warning("Skipped a result line of %s that names no call.", self._endpoint.name)

    def decode(self, line: Mapping[str, Any]) -> CallResult:
        response = None
        try:
            if (response := self._decode(line)) is None:
                return None
            # The caller halves every price, also those for which the price list has no batch rate.
            (response.provider_details or {}).pop("processing", None)
            check_finish(response)
            return priced_reply(NO_REQUEST, response, self._endpoint)
        except Exception as error:  # A malformed body can make an SDK raise anything.
            billed = billed_reply(response, self._endpoint) if response else None
            failure = failures.explain(error, self._endpoint, billed)
            if response is None and failures.may_be_about_schema(error, 400):
                return SchemaRefusedError(failure.message, code=failure.code)
            return failure

    async def _encode(self, prepared: PreparedRequest) -> tuple[str, list[str]]:
        """The request's body, and the beta features that it needs."""
        encoded = await self._model.batch_encode(
            BatchRequest(
                custom_id="call",
                messages=prepared.history,
                model_settings=prepared.settings,
                model_request_parameters=prepared.parameters,
            )
        )
        return encoded.body, json.loads(encoded.group).get("betas", [])

    @abstractmethod
    def _decode(self, line: Mapping[str, Any]) -> ModelResponse | None:
        """The line's response, or None if its call was not run. Raises what a direct call would have."""

    async def _probe(self) -> bool:
        """An outage or a bad key says nothing about the API, and the first submission reports it."""
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                await self._json("GET", self.listing)
        except RequestFailedError as error:
            return error.http_status not in NO_SUCH_ROUTE
        except TimeoutError:
            pass
        return True

    async def _json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        async with self._request(method, path, **options) as response:
            return dict(json.loads(await response.aread() or "{}"))

    async def _download(self, path: str, into: IO[bytes]) -> None:
        async with self._request("GET", path) as response:
            async for chunk in response.aiter_bytes():
                # Taken for results, it would have every call count as missing, and be paid for again.
                if not into.tell() and failures.is_web_page(chunk[:100].decode(errors="replace")):
                    raise ValueError("a web page came in place of the results")
                into.write(chunk)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, *, headers: Mapping[str, str] | None = None, **options: Any
    ) -> AsyncIterator[httpx2.Response]:
        """A response whose status is a success. `path` is below the API's root, or else a URL on the same server."""
        url = self._root + path if path.startswith("/") else path
        request = self._client.build_request(method, url, headers={**self._headers, **(headers or {})}, **options)
        response = None
        try:
            response = await self._client.send(request, stream=True)
            if (then := response.next_request) and method == "GET" and self._is_own(str(then.url)):
                await response.aclose()
                response = await self._client.send(then, stream=True)
            self.has_answered = True
            if response.is_success:
                yield response
                return
            await response.aread()
            failure = RequestFailedError(self._refusal(response), response.status_code)
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            failure = RequestFailedError(self._breakdown(error), None)
        finally:
            if response is not None:
                await response.aclose()
        raise failure  # Out here it is not chained to the original, which may quote the key.

    def _is_own(self, url: str) -> bool:
        """Whether a URL that the server gave is on that server. The key must go to no other."""
        given = httpx2.URL(url)
        own = httpx2.URL(self._root)
        return (given.scheme, given.netloc) == (own.scheme, own.netloc)

    def _refusal(self, response: httpx2.Response) -> ModelError:
        body: Any = response.text
        with suppress(ValueError):
            body = response.json()
        error = self._error(response.status_code, body)
        with suppress(ValueError):
            error.retry_after = float(response.headers.get("retry-after", "")) if error.retryable else None
        return error

    def _error(self, status: int, body: Any) -> ModelError:
        """An error about a whole batch, in our words."""
        text = json.dumps(body)
        status = 402 if _NO_CREDIT.search(text) else status
        error = failures.explain(ai.ModelHTTPError(status, self._model.model_name, body), self._endpoint)
        if status == 413 or (status in (400, 429) and _QUEUE_FULL.search(text)):
            stated = _STATED_LIMIT.search(text)
            message = f"The provider's queue for '{self._endpoint.name}' is full. {error.message}"
            return QueueFullError(message, int(stated[1].replace(",", "")) if stated else None)
        return error

    def _missing_result(self) -> ModelError:
        """The error of each call that a completed batch has no line for."""
        return ModelError("The provider's batch ended without a result for the call.", retryable=True)

    def _breakdown(self, error: Exception) -> ModelError:
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            endpoint = self._endpoint
            message = f"The model '{endpoint.name}' cannot be reached at {endpoint.address}. Check that it is up."
            return ConnectError(message, retryable=True)
        return failures.explain(error, self._endpoint)


def decoded(model: Model, body: Any, *, has_succeeded: bool) -> ModelResponse:
    """Read a result with pydantic-ai, which raises if it is an error."""
    result = BatchResult(custom_id="call", status="succeeded" if has_succeeded else "errored", body=json.dumps(body))
    return model.batch_decode(result, BatchRequest(custom_id="call", messages=[]))


def streamed(file: IO[bytes], before: bytes = b"", after: bytes = b"") -> tuple[AsyncIterator[bytes], str]:
    """A file as a request's content, and the length of that."""

    async def chunks() -> AsyncIterator[bytes]:
        yield before
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
        yield after

    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return chunks(), str(len(before) + size + len(after))
