"""A process's output, held in bounded memory."""

import codecs
import re
from collections.abc import Iterable

from roundtable.domain.text import clean_text

# A shorter value, such as "1", is a setting, and to hide it would garble the output.
_SHORTEST_SECRET = 4
_GAP = "\n[… {:,} characters left out …]\n"


class Capture:
    """The start and the end of a stream, at most `limit` characters in all, with `secrets` redacted."""

    def __init__(self, limit: int, secrets: Iterable[str] = ()) -> None:
        self._limit = max(limit, 1)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor = _Redactor(secrets)
        self._start = self._end = ""
        self._length = 0

    def feed(self, data: bytes, *, final: bool = False) -> None:
        # Redacted before it is cut, so that no part of a secret is left at the edge.
        text = clean_text(self._redactor.feed(self._decoder.decode(data, final), final))
        self._length += len(text)
        self._start += text[: self._limit - len(self._start)]
        self._end = (self._end + text)[-self._limit :]

    def text(self) -> str:
        if self._length <= self._limit:
            return self._start
        half = max(self._limit - len(_GAP.format(self._length)), 2) // 2
        return self._start[:half] + _GAP.format(self._length - 2 * half) + self._end[-half:]

    def tail(self, chars: int) -> str:
        end = self._end[-max(chars, 1) :]
        return end if len(end) == self._length else "…" + end[1:]


class _Redactor:
    """Hides secrets in a stream. It holds back the end of each piece, since a secret may arrive in two."""

    def __init__(self, secrets: Iterable[str]) -> None:
        values = sorted((value for value in secrets if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, values))) if values else None
        self._reach = len(values[0]) - 1 if values else 0
        self._held = ""

    def feed(self, piece: str, final: bool) -> str:
        if self._pattern is None:
            return piece
        text = self._held + piece
        settled = len(text) if final else max(len(text) - self._reach, 0)
        for match in self._pattern.finditer(text):
            if match.start() < settled < match.end():
                settled = match.end()
        self._held = text[settled:]
        return self._pattern.sub("[redacted]", text[:settled])
