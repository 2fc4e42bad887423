"""A source store with no database, for measuring sources on their own."""

from collections.abc import Collection

from roundtable.tools.sources.documents import Document


class MemorySourceStore(dict[str, Document]):
    async def has(self, digests: Collection[str]) -> set[str]:
        return self.keys() & digests

    async def get(self, digest: str) -> Document:
        return self[digest]

    async def put(self, document: Document) -> None:
        self[document.digest] = document
