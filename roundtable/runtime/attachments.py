"""Images and PDFs that the models are shown. Each file's pictures are stored once, as a document under its hash."""

import asyncio
import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from roundtable.domain.errors import TooLargeError, missing_extra
from roundtable.domain.limits import ATTACHED_PICTURES
from roundtable.domain.source_files import Entry, cannot_be_shown, citable
from roundtable.domain.text import clean_json, clean_text
from roundtable.domain.tooling import WebConfig
from roundtable.domain.urls import without_password
from roundtable.files.errors import UnreadableError
from roundtable.models.protocol import Attachment
from roundtable.runtime.sources import downloader
from roundtable.tools.protocol import ToolError
from roundtable.tools.sources import limits, ocr
from roundtable.tools.sources.digests import file_digest
from roundtable.tools.sources.extract import check_size, is_image
from roundtable.tools.sources.gather import fetch
from roundtable.tools.sources.isolation import ATTACHMENT, SMALLER, parse
from roundtable.tools.threads import in_thread
from roundtable_store import Store

# The ending of a file's key, after its hash.
PICTURES = ".pictures"
_CACHED_BYTES = 64 * limits.MB


class AttachedFile(NamedTuple):
    name: str
    digest: str


class _StoredFile(NamedTuple):
    # They have no names, since a file may be attached under several.
    pictures: list[Attachment]
    own_texts: list[str | None]
    warnings: list[str]


class StoredAttachments:
    def __init__(self, store: Store) -> None:
        self._documents = store.documents
        self._files = LRUCache[str, _StoredFile](_CACHED_BYTES, lambda file: _size(file.pictures))
        self._smaller = LRUCache[tuple[str, int], Attachment](_CACHED_BYTES, lambda picture: len(picture.data))
        # Callers take turns at a file, so all but the first find its work done.
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    async def read(self, entries: Sequence[Entry], web: WebConfig) -> list[AttachedFile]:
        """Put these files in the store. One that cannot be shown is an error, since the task is about it."""
        files = []
        for entry in entries:
            name = without_password(entry.name)
            try:
                content = entry.content if entry.content is not None else (await fetch(entry, downloader(web)))[0]
            except (UnreadableError, ToolError) as error:
                raise cannot_be_shown(name, error) from None
            files.append(await self.keep(name, content))
        return files

    async def keep(self, name: str, content: bytes) -> AttachedFile:
        """Put the pictures of an image file or a PDF in the store, unless they are there."""
        name = citable(name)
        try:
            check_size(len(content))
            digest = await in_thread(lambda: hashlib.sha256(content).hexdigest()) + PICTURES
            async with self._lock(digest):
                if not await self._documents.stored([digest]):
                    await self._documents.put(digest, "", await _pictures_in(content))
        except UnreadableError as error:
            raise cannot_be_shown(name, error) from None
        return AttachedFile(name, digest)

    async def check_count(self, files: Sequence[AttachedFile]) -> None:
        count = 0
        for file in files:
            count += len((await self._load(file.digest)).pictures)
            if count > ATTACHED_PICTURES:
                raise TooLargeError(
                    f"The attachments have more than {ATTACHED_PICTURES} pictures and pages. "
                    "Attach fewer, or give them as sources."
                )

    async def warnings(self, files: Sequence[AttachedFile]) -> list[str]:
        faults = [(file.name, fault) for file in files for fault in (await self._load(file.digest)).warnings]
        return [f"In the attachment '{name}', {fault}." for name, fault in faults]

    async def pictures(self, files: Sequence[AttachedFile]) -> tuple[Attachment, ...]:
        """What a model is shown, made smaller if it would not all fit in one request."""
        pictures = []
        for file in files:
            pages = (await self._load(file.digest)).pictures
            for number, page in enumerate(pages, 1):
                pictures.append(replace(page, name=f"{file.name}, page {number}" if len(pages) > 1 else file.name))
        if _size(pictures) > limits.ALL_PICTURES_BYTES:
            share = limits.ALL_PICTURES_BYTES // len(pictures)
            pictures = [await self._within(picture, share) for picture in pictures]
        return tuple(pictures)

    async def text_in(self, picture: Attachment) -> str | None:
        """A page's own text, or else what OCR finds, which is stored. None if that needs the `ocr` extra."""
        digest, _, number = picture.digest.rpartition(".")
        file = await self._load(digest)
        if own := file.own_texts[int(number) - 1]:
            return own
        async with self._lock(picture.digest):
            if await self._documents.stored([picture.digest]):
                return (await self._documents.get(picture.digest))[0]
            if not ocr.is_installed():
                return None
            ocr.announce(picture.name, 1, 1)
            try:
                text = clean_text(await ocr.ocr_text(file.pictures[int(number) - 1].data))
            except UnreadableError:
                return ""
            await self._documents.put(picture.digest, text, {})
            return text

    async def _load(self, digest: str) -> _StoredFile:
        async with self._lock(digest):
            if (file := self._files.get(digest)) is None:
                _, layout = await self._documents.get(digest)
                file = self._files[digest] = stored_file(digest, layout)
            return file

    async def _within(self, picture: Attachment, most_bytes: int) -> Attachment:
        if len(picture.data) <= most_bytes:
            return picture
        async with self._lock(picture.digest):
            if (smaller := self._smaller.get((picture.digest, most_bytes))) is None:
                _, fields = await parse(picture.data, SMALLER, most_bytes)
                smaller = self._smaller[picture.digest, most_bytes] = _picture(picture.digest, fields)
        return replace(smaller, name=picture.name)

    def _lock(self, digest: str) -> asyncio.Lock:
        return self._locks.setdefault(digest, asyncio.Lock())


def stored_file(digest: str, layout: dict[str, Any]) -> _StoredFile:
    pages = layout["pictures"]
    pictures = [_picture(f"{digest}.{number}", fields) for number, fields in enumerate(pages, 1)]
    return _StoredFile(pictures, [fields.get("text") for fields in pages], layout["warnings"])


def attached_hashes(files: Sequence[AttachedFile]) -> dict[str, str]:
    """The files' hashes, under names that no source can have, since those hold no quotation mark."""
    return {f'{number} "{file.name}"': file_digest(file.digest) for number, file in enumerate(files)}


def attached_digests(options: Mapping[str, Any]) -> set[str]:
    """The keys of the files that a run's stored options name."""
    return {digest for _, digest in options.get("attachments", ())}


def ocr_keys(digest: str) -> list[str]:
    """The keys under which the OCR text of a stored file's pictures may be."""
    return [f"{digest}.{number}" for number in range(1, ATTACHED_PICTURES + 1)] if digest.endswith(PICTURES) else []


def _picture(digest: str, fields: dict[str, Any]) -> Attachment:
    data = base64.b64decode(fields["data"])
    return Attachment("", fields["media_type"], data, fields["width"], fields["height"], digest)


def _size(pictures: Sequence[Attachment]) -> int:
    return sum(len(picture.data) for picture in pictures)


async def _pictures_in(content: bytes) -> dict[str, Any]:
    is_pdf = not is_image(content)
    if is_pdf and b"%PDF-" not in content[:1024]:
        raise UnreadableError(
            "it is no PDF and no PNG, JPEG, WebP, GIF, TIFF or BMP image. "
            "Save a picture as one of those, and give any other document as a source"
        )
    if not (find_spec("PIL") and find_spec("pypdfium2")):
        raise missing_extra("documents", "Attaching a picture")
    layout: dict[str, Any] = clean_json((await parse(content, ATTACHMENT, is_pdf))[1])
    return layout
