"""OpenAI's `/files` and `/batches`, for the Responses API and for chat completions."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import IO, Any

from openai.types.chat import ChatCompletion
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel

from roundtable.models.batch_api import BatchState, Search, Submission
from roundtable.models.hosted.batches.base import PAGES_SEARCHED, HttpBatches, decoded
from roundtable.models.hosted.chat_client import body_of
from roundtable.models.hosted.compatible import CompatibleModel
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.hosted.requests import PreparedRequest

_ENDED = ("completed", "failed", "expired", "cancelled")
_NOT_RUN = ("batch_expired", "batch_cancelled")
_LASTING = ("invalid", "token_limit", "context_length", "content_")
_LABEL = "roundtable"


class OpenAIBatches(HttpBatches):
    listing = "/batches"
    most_bytes = 190_000_000
    uploads_files = True

    def __init__(self, endpoint: Endpoint) -> None:
        model: Any = endpoint.model
        credentials = {
            "authorization": f"Bearer {endpoint.key}",
            "openai-organization": model.provider.client.organization,
            "openai-project": model.provider.client.project,
        }
        super().__init__(endpoint, model.base_url, {name: value for name, value in credentials.items() if value})
        self._chat = None
        if isinstance(endpoint.model, OpenAIChatModel):
            self._chat = _ChatCodec(model.model_name, _keep_unsent, provider=model.provider, profile=model.profile)
        self._route = "/v1/chat/completions" if self._chat else "/v1/responses"
        self.identity.append(self._route)

    def line(self, call_id: str, body: str) -> bytes:
        return f'{{"custom_id":"{call_id}","method":"POST","url":"{self._route}","body":{body}}}\n'.encode()

    async def upload(self, label: str, lines: IO[bytes]) -> str:
        files = {"file": (_file_name(label), lines, "application/jsonl")}
        return str((await self._json("POST", "/files", data={"purpose": "batch"}, files=files))["id"])

    async def create(self, submission: Submission, lines: IO[bytes], betas: Collection[str]) -> str:
        order = {
            "input_file_id": submission.file_id,
            "endpoint": self._route,
            "completion_window": "24h",
            "metadata": {_LABEL: submission.label},
        }
        return str((await self._json("POST", "/batches", json=order))["id"])

    async def find(self, submission: Submission, others: Collection[str]) -> str | Search:
        query: dict[str, Any] = {"limit": 100}
        for _ in range(PAGES_SEARCHED):
            page = await self._json("GET", "/batches", params=query)
            for batch in page["data"]:
                label = (batch.get("metadata") or {}).get(_LABEL)
                if label == submission.label or (not label and batch.get("input_file_id") == submission.file_id):
                    return str(batch["id"])
            if not page.get("has_more"):
                break
            query["after"] = page["data"][-1]["id"]
        return Search.ABSENT

    async def state(self, batch_id: str) -> BatchState:
        batch = await self._json("GET", f"/batches/{batch_id}")
        files = [batch[name] for name in ("output_file_id", "error_file_id") if batch.get(name)]
        error = None
        if batch["status"] == "failed":
            first, *_ = (batch.get("errors") or {}).get("data") or [{"message": "the batch failed"}]
            error = self._error(_status_of(first), first)
        elif batch["status"] == "completed":
            error = self._missing_result()
        return BatchState(batch["status"] in _ENDED, files, files, error)

    async def download(self, result: str, into: IO[bytes]) -> None:
        await self._download(f"/files/{result}/content", into)

    async def cancel(self, batch_id: str) -> None:
        await self._json("POST", f"/batches/{batch_id}/cancel")

    async def files_labelled(self, label: str) -> list[str]:
        page = await self._json("GET", "/files", params={"purpose": "batch"})
        return [file["id"] for file in page.get("data", ()) if file.get("filename") == _file_name(label)]

    async def delete(self, file_id: str) -> None:
        await self._json("DELETE", f"/files/{file_id}")

    @cached_property
    def _responses(self) -> Model:
        return self._endpoint.responses_model() if self._chat else self._model

    async def _encode(self, prepared: PreparedRequest) -> tuple[str, list[str]]:
        return (await self._chat.body_of(prepared), []) if self._chat else await super()._encode(prepared)

    def _decode(self, line: Mapping[str, Any]) -> ModelResponse | None:
        error = line.get("error") or {}
        if error.get("code") in _NOT_RUN:
            return None
        response = line.get("response") or {"status_code": _status_of(error), "body": {"error": error}}
        if response["status_code"] != 200:  # Errors are the same in both protocols.
            return decoded(self._responses, response, has_succeeded=False)
        if self._chat:
            return self._chat.response_of(response["body"])
        return decoded(self._responses, response["body"], has_succeeded=True)


def _status_of(error: Mapping[str, Any]) -> int:
    """The HTTP status that suits an error which came without one. One that is not known to last is tried again."""
    code = str(error.get("code"))
    if code == "model_not_found":
        return 404
    return 400 if code.startswith(_LASTING) or error.get("line") else 500


def _file_name(label: str) -> str:
    return f"roundtable-{label}.jsonl"


class _UnsentError(Exception):
    """Holds the arguments with which the SDK would have been called."""


async def _keep_unsent(**arguments: Any) -> None:
    raise _UnsentError(arguments)


class _ChatCodec(CompatibleModel):
    """Writes and reads chat completions, and sends none. pydantic-ai has batch methods only for the Responses API."""

    async def body_of(self, prepared: PreparedRequest) -> str:
        try:
            await self.request(*prepared)
        except _UnsentError as unsent:
            (arguments,) = unsent.args
        return body_of(arguments).decode()

    def response_of(self, body: Any) -> ModelResponse:
        return self._process_response(ChatCompletion.construct(**body))
