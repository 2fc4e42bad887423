"""The Gemini API's batch jobs."""

from collections.abc import Collection, Mapping
from typing import IO, Any

import httpx2
from pydantic_ai.messages import ModelResponse

from roundtable.models.batch_api import BatchState, Search, Submission
from roundtable.models.hosted.batches.base import PAGES_SEARCHED, HttpBatches, decoded, streamed
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.protocol import ModelError

_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
# gRPC's codes.
_CANCELLED = 1
_RESOURCE_EXHAUSTED = 8


class GeminiBatches(HttpBatches):
    listing = "/v1beta/batches"
    id_field = "key"
    most_bytes = 1_000_000_000
    uploads_files = True

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, endpoint.model.base_url or "", {"x-goog-api-key": endpoint.key or ""})

    def line(self, call_id: str, body: str) -> bytes:
        return f'{{"key":"{call_id}","request":{body}}}\n'.encode()

    async def upload(self, label: str, lines: IO[bytes]) -> str:
        content, length = streamed(lines)
        headers = {
            "x-goog-upload-protocol": "resumable",
            "x-goog-upload-command": "start",
            "x-goog-upload-header-content-length": length,
            "x-goog-upload-header-content-type": "application/jsonl",
        }
        about = {"file": {"displayName": _display_name(label), "mimeType": "application/jsonl"}}
        async with self._request("POST", "/upload/v1beta/files", headers=headers, json=about) as started:
            url = started.headers["x-goog-upload-url"]
        # Behind a proxy, the URL names Google's own host.
        target = url if self._is_own(url) else httpx2.URL(url).raw_path.decode()
        headers = {"x-goog-upload-command": "upload, finalize", "x-goog-upload-offset": "0", "content-length": length}
        return str((await self._json("POST", target, content=content, headers=headers))["file"]["name"])

    async def create(self, submission: Submission, lines: IO[bytes], betas: Collection[str]) -> str:
        batch = {"displayName": _display_name(submission.label), "inputConfig": {"fileName": submission.file_id}}
        route = f"/v1beta/models/{self._model.model_name.removeprefix('models/')}:batchGenerateContent"
        return str((await self._json("POST", route, json={"batch": batch}))["name"])

    async def find(self, submission: Submission, others: Collection[str]) -> str | Search:
        query: dict[str, Any] = {"pageSize": 100}
        for _ in range(PAGES_SEARCHED):
            page = await self._json("GET", self.listing, params=query)
            for job in page.get("operations", ()):
                if job["metadata"].get("displayName") == _display_name(submission.label):
                    return str(job["name"])
            if not page.get("nextPageToken"):
                break
            query["pageToken"] = page["nextPageToken"]
        return Search.ABSENT

    async def state(self, batch_id: str) -> BatchState:
        job = await self._json("GET", f"/v1beta/{batch_id}")
        state = job["metadata"]["state"].rpartition("_")[2]
        file = (job["metadata"].get("output") or job.get("response") or {}).get("responsesFile")
        files = [file] if file else []
        error = self._failure(job.get("error") or {"message": "the job failed"}) if state == "FAILED" else None
        if state == "SUCCEEDED":
            error = self._missing_result()
        return BatchState(state in _ENDED, files, files, error)

    async def download(self, result: str, into: IO[bytes]) -> None:
        await self._download(f"/v1beta/{result}:download?alt=media", into)

    async def cancel(self, batch_id: str) -> None:
        await self._json("POST", f"/v1beta/{batch_id}:cancel", json={})

    async def files_labelled(self, label: str) -> list[str]:
        page = await self._json("GET", "/v1beta/files", params={"pageSize": 100})
        return [file["name"] for file in page.get("files", ()) if file.get("displayName") == _display_name(label)]

    async def delete(self, file_id: str) -> None:
        await self._json("DELETE", f"/v1beta/{file_id}")

    def _decode(self, line: Mapping[str, Any]) -> ModelResponse | None:
        if "response" in line:
            return decoded(self._model, line["response"], has_succeeded=True)
        error = line.get("error") or {}
        return None if error.get("code") == _CANCELLED else decoded(self._model, error, has_succeeded=False)

    def _failure(self, error: Mapping[str, Any]) -> ModelError | None:
        if error.get("code") == _RESOURCE_EXHAUSTED:
            return self._error(429, {"error": {**error, "status": "RESOURCE_EXHAUSTED"}})
        failure = self.decode({"error": error})
        return failure if isinstance(failure, ModelError) else None


def _display_name(label: str) -> str:
    return f"roundtable-{label}"
