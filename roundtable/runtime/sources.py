"""A run's sources in the store: their text by hash, and the list that names them."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from urllib.parse import urlsplit

from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.keywords import Source
from roundtable.domain.source_files import citable
from roundtable.domain.text import clean_json, fingerprint
from roundtable.domain.tooling import WebConfig
from roundtable.files.errors import UnreadableError
from roundtable.tools.protocol import ToolError
from roundtable.tools.sources.digests import WHOLLY_BY_OCR, file_digest
from roundtable.tools.sources.documents import Document, Extracted
from roundtable.tools.sources.gather import Download, gather, left_out, partly_read, store_source
from roundtable.tools.web.download import download
from roundtable_store import Store
from roundtable_store.transaction import Transaction

_CAUSES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class SourceList:
    """Each source's id with its document's digest, and what could not be read."""

    documents: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        return fingerprint(asdict(self))

    def files(self, *, with_scans: bool = True) -> dict[str, str]:
        """Each source's id with the hash of its file, which stays the same however the file is read."""
        return {
            name: file_digest(digest)
            for name, digest in self.documents.items()
            if with_scans or not digest.endswith(WHOLLY_BY_OCR)
        }

    def with_more(self, more: "SourceList") -> "SourceList":
        """Both lists as one. A name that is taken gets a number."""
        documents = dict(self.documents)
        for given, digest in more.documents.items():
            names = (given if number == 1 else f"{given} ({number})" for number in count(1))
            documents[next(name for name in names if name not in documents)] = digest
        return SourceList(documents, [*self.warnings, *more.warnings])

    def require_readable(self) -> None:
        """Refuse if every source was left out, since the models would then answer from memory."""
        if self.warnings and not self.documents:
            raise InvalidInputError(f"None of the sources could be read. {' '.join(self.warnings[:_CAUSES_SHOWN])}")


class StoredSources:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def has(self, digests: Collection[str]) -> set[str]:
        return await self._store.documents.stored(digests)

    async def get(self, digest: str) -> Document:
        return Document(digest, *await self._store.documents.get(digest))

    async def put(self, document: Document) -> None:
        await self._store.documents.put(document.digest, document.text, document.layout)

    async def read(self, sources: Sequence[Source], web: WebConfig) -> SourceList:
        """Put the text of these files, folders and URLs in the store."""
        gathered = await gather(sources, self, downloader(web))
        return SourceList(clean_json(gathered.documents), clean_json(gathered.warnings))

    async def keep_text(self, name: str, text: str) -> SourceList:
        """Put a text that is in no file, such as a cell's, in the store."""
        digest = fingerprint(["text", text])
        if not await self.has([digest]):
            await self.put(Document(digest, text, Extracted(text).layout))
        return SourceList({citable(name): digest})

    async def keep_file(self, name: str, content: bytes) -> SourceList:
        """Put the text of a file that is on no disk, such as piped input, in the store."""
        try:
            digest, faults = await store_source(self, content, name, None)
        except UnreadableError as error:
            return SourceList({}, [left_out(name, error)])
        return SourceList({name: digest}, partly_read(name, faults))

    async def save_list(self, sources: SourceList) -> str:
        """Store a list, which many runs may share. Returns its hash."""
        digest = sources.digest

        async def add(tx: Transaction) -> None:
            self._store.snapshots.add(tx, digest, json.dumps(asdict(sources), ensure_ascii=False))

        await self._store.writer.write(add)
        return digest

    async def load_list(self, digest: str | None) -> SourceList:
        return SourceList(**json.loads(await self._store.snapshots.get(digest))) if digest else SourceList()


def downloader(web: WebConfig) -> Download:
    """Fetches the URLs that a caller names. The guard is against those that a model picks, and holds for redirects."""

    async def fetch(url: str) -> tuple[bytes, str | None]:
        try:
            host = urlsplit(url).hostname or ""
        except ValueError:
            raise ToolError("It is not a valid URL.") from None
        return await download(url, [*web.allow_hosts, host])

    return fetch


async def protect_from_prune(store: Store, tx: Transaction, source_list: str | None, more: Iterable[str] = ()) -> None:
    """Keep a prune from the sources of a run that is being stored. Refuses if one has got there first."""
    lists = [source_list] if source_list else []
    documents = set(more).union(*map(documents_in, await store.archive.bodies(tx, lists)))
    if not await store.archive.lock_texts(tx, lists, documents, to_remove=False):
        raise ConflictError("A prune has just removed some of this run's files. Try again.", code="sources_pruned")


def documents_in(stored_list: str) -> set[str]:
    return set(json.loads(stored_list)["documents"].values())
