"""Which source a model means by a name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from urllib.parse import unquote

# As in ", p. 3", " (lines 4-6)", "#page=3" or "第3页".
_PLACE = re.compile(
    r"(?:[\s,;:#(，（]\s?(?:pp?|pg|pages?|l|lines?|rows?|para|paragraph|section|§)[.=]?\s?|:|[\s,，(（]?第\s?)"
    r"\d[\d\s,–-]{0,20}[页行段]?(?:; ?start=\d+)?[)）]?$",
    re.IGNORECASE,
)
_LABEL = re.compile(r"^(?:source[ _]id|source|see|from|来源)(?:[:：]\s*|\s+)", re.IGNORECASE)
# What a model writes if it copies the form of a citation without filling it in.
_PLACEHOLDERS = frozenset({"source", "source id", "source_id", "来源"})
_BETWEEN_PARTS = re.compile(r"[,;，；：()（）—]|:(?!\S)")


class SourceNames:
    """Finds a source's id from a name. Case, leading folders and a page number may differ, if that leaves no doubt."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = frozenset(ids)
        self._by_name = defaultdict[str, list[str]](list)
        self._by_ending = defaultdict[str, list[str]](list)
        for source in self._ids:
            self._by_name[name := _loose(source)].append(source)
            for slash in re.finditer("/", name):
                self._by_ending[name[slash.end() :]].append(source)

    def resolve(self, written: str) -> str | None:
        """The one id that fits."""
        fitting = self._fitting(written)
        if not fitting and any(reading.casefold() in _PLACEHOLDERS for reading in _readings(written)):
            fitting = self._ids
        return next(iter(fitting)) if len(fitting) == 1 else None

    def within(self, words: str) -> str | None:
        """The part of `words` that names a source, even if several fit it."""
        if self.resolve(whole := words.strip(" ,;:，；：—–-")):
            return whole
        # A plain word in a sentence is not taken for a source that happens to be called so.
        files = (word.strip(".,;:()") for word in whole.split() if "." in word.rstrip(".") or "/" in word)
        parts = (whole, *map(str.strip, _BETWEEN_PARTS.split(whole)), *files)
        return next((part for part in parts if self._fitting(part)), None)

    def _fitting(self, written: str) -> Collection[str]:
        if written in self._ids:
            return [written]
        for reading in _readings(written):
            if reading in self._ids:
                return [reading]
            if fitting := self._by_name.get(name := _loose(reading)) or self._by_ending.get(name):
                return fitting
        return []


def _readings(written: str) -> Iterator[str]:
    names = [written, _LABEL.sub("", written)]
    if place := _PLACE.search(names[-1]):
        name = names[-1][: place.start()].rstrip(" ,，")
        names += [name, re.split(r",|，| \(", name)[0], name.rpartition(",")[0]]  # A sheet may come between.
    return filter(None, (name.strip(" `*<>'") for name in names))


def _loose(name: str) -> str:
    name = unicodedata.normalize("NFC", unquote(name)).casefold().replace("\\", "/").removeprefix("./")
    return name.partition("#")[0].rstrip("/") if "://" in name else name
