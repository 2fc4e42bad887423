"""The sources that a flow gives to one of its tables: files, folders and URLs, or texts by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.keywords import Source
from roundtable.domain.text import fingerprint
from roundtable.domain.tooling import WebConfig
from roundtable.runtime.requests import sources_of
from roundtable.runtime.sources import SourceList, StoredSources

GivenSources = Source | Sequence[Source] | Mapping[str, str] | None


@dataclass(frozen=True, slots=True)
class TableSources:
    paths: list[str]
    texts: dict[str, str]

    @classmethod
    def checked(cls, given: GivenSources) -> "TableSources":
        if isinstance(given, Mapping):
            return cls([], {inputs.text("source's name", name): text for name, text in given.items()})
        paths = sources_of(given)
        if any("\n" in path for path in paths):
            raise InvalidInputError("A source is a path or a URL. Give a text with a name: sources={'paper': text}.")
        return cls(paths, {})

    @property
    def digest(self) -> str | None:
        """What stands for them as they were given, whatever the files hold. None if there are none."""
        return fingerprint([self.paths, repr(self.texts)]) if self.paths or self.texts else None

    async def read(self, stored: StoredSources, web: WebConfig) -> SourceList:
        """Put their text in the store. Raises `InvalidInputError` if a file is missing, or none can be read."""
        sources = await stored.read(self.paths, web)
        for name, text in self.texts.items():
            checked = inputs.text(f"source '{name}'", text, limits.SOURCE_BYTES)
            sources = sources.with_more(await stored.keep_text(name, checked))
        sources.require_readable()
        return sources
