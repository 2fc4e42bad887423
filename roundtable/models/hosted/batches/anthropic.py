"""Anthropic's Message Batches."""

import os
from collections.abc import Collection, Mapping
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Any

from pydantic_ai.messages import ModelResponse

from roundtable.models.batch_api import BatchState, Search, Submission
from roundtable.models.hosted.batches.base import PAGES_SEARCHED, HttpBatches, decoded, streamed
from roundtable.models.hosted.endpoints import Endpoint

_BATCHES = "/v1/messages/batches"
# How far this machine's clock may be ahead of the provider's.
_CLOCK_SECONDS = 86_400


class AnthropicBatches(HttpBatches):
    listing = _BATCHES
    most_bytes = 240_000_000
    uploads_files = False

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, endpoint.model.base_url or "", {"x-api-key": endpoint.key or ""})
        self._headers = {"anthropic-version": "2023-06-01"}
        # The label of each ended batch that a search has read.
        self._labels: dict[str, str] = {}

    def line(self, call_id: str, body: str) -> bytes:
        return f'{{"custom_id":"{call_id}","params":{body}}},'.encode()

    async def create(self, submission: Submission, lines: IO[bytes], betas: Collection[str]) -> str:
        lines.truncate(lines.seek(-1, os.SEEK_END))  # The last comma.
        content, length = streamed(lines, b'{"requests":[', b"]}")
        headers = {"content-type": "application/json", "content-length": length}
        if betas:
            headers["anthropic-beta"] = ",".join(sorted(betas))
        return str((await self._json("POST", _BATCHES, content=content, headers=headers))["id"])

    async def find(self, submission: Submission, others: Collection[str]) -> str | Search:
        """A batch has no label here. One of the right age and size shows whose it is only by its results."""
        outcome = Search.ABSENT
        query: dict[str, Any] = {"limit": 100}
        for _ in range(PAGES_SEARCHED):
            page = await self._json("GET", _BATCHES, params=query)
            for batch in page["data"]:
                if batch["id"] in others or not _may_be(batch, submission):
                    continue
                if batch["processing_status"] != "ended":
                    outcome = Search.NOT_KNOWN_YET
                elif await self._label_of(batch) == submission.label:
                    return str(batch["id"])
            if not page.get("has_more"):
                break
            query["after_id"] = page["data"][-1]["id"]
        return outcome

    async def state(self, batch_id: str) -> BatchState:
        batch = await self._json("GET", f"{_BATCHES}/{batch_id}")
        return BatchState(batch["processing_status"] == "ended", [self._results_of(batch)])

    async def download(self, result: str, into: IO[bytes]) -> None:
        await self._download(result, into)

    async def cancel(self, batch_id: str) -> None:
        await self._json("POST", f"{_BATCHES}/{batch_id}/cancel")

    async def upload(self, label: str, lines: IO[bytes]) -> str:
        raise NotImplementedError("The calls go in the request that creates the batch.")

    async def files_labelled(self, label: str) -> list[str]:
        return []

    async def delete(self, file_id: str) -> None:
        raise NotImplementedError("A batch has no files.")

    def _decode(self, line: Mapping[str, Any]) -> ModelResponse | None:
        result = line["result"]
        if result["type"] not in ("succeeded", "errored"):
            return None
        return decoded(self._model, result, has_succeeded=result["type"] == "succeeded")

    def _results_of(self, batch: Mapping[str, Any]) -> str:
        url: str | None = batch.get("results_url")
        return url if url and self._is_own(url) else f"{_BATCHES}/{batch['id']}/results"

    async def _label_of(self, batch: Mapping[str, Any]) -> str:
        if batch["id"] not in self._labels:
            with TemporaryFile() as lines:
                await self.download(self._results_of(batch), lines)
                lines.seek(0)
                call_id, _ = next(self.read_lines(lines), ("", None))
            self._labels[batch["id"]] = call_id.partition("-")[0]
        return self._labels[batch["id"]]


def _may_be(batch: Mapping[str, Any], submission: Submission) -> bool:
    is_recent = datetime.fromisoformat(batch["created_at"]).timestamp() > submission.created_at - _CLOCK_SECONDS
    return is_recent and sum(batch["request_counts"].values()) == submission.calls
