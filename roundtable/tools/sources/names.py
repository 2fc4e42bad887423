"""Which source a model means by a name."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from urllib.parse import unquote

# As in ", p. 3", " (lines 4-6)", "#page=3" or "第3页".
_PLACE = re.compile(
    r"(?:[\s,;:#(，（]\s?(?:pp?|pg|pages?|l|lines?|rows?|para|paragraph|section|§)[.=]?\s?|:|[\s,，(（]?第\s?)"
    r"\d[\d\s,–-]{0,20}[页行段]?[)）]?$",
    re.IGNORECASE,
)
_LABEL = re.compile(r"^(?:source|see|from|来源)(?:[:：]\s*|\s+)", re.IGNORECASE)


def resolve(written: str, ids: Collection[str]) -> str | None:
    """The one id that fits. Case, leading folders and a page number may differ, if that leaves no doubt."""
    if written in ids:
        return written
    loose = {source: _loose(source) for source in ids}
    for reading in _readings(written):
        if reading in ids:
            return reading
        name = _loose(reading)
        fitting = [source for source in ids if loose[source] == name] or [
            source for source in ids if loose[source].endswith(f"/{name}")
        ]
        if fitting:
            return fitting[0] if len(fitting) == 1 else None
    return None


def _readings(written: str) -> Iterator[str]:
    names = [written, _LABEL.sub("", written)]
    if place := _PLACE.search(names[-1]):
        name = names[-1][: place.start()].rstrip(" ,，")
        names += [name, re.split(r",|，| \(", name)[0], name.rpartition(",")[0]]  # A sheet may come between.
    return filter(None, (name.strip(" `*<>'") for name in names))


def _loose(name: str) -> str:
    name = unicodedata.normalize("NFC", unquote(name)).casefold().replace("\\", "/").removeprefix("./")
    return name.partition("#")[0].rstrip("/") if "://" in name else name
