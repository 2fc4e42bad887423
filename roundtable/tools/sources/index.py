"""Full-text search on SQLite FTS5, in memory. Everything here blocks, so call it in a thread."""

import math
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from roundtable.tools.sources.documents import Document
from roundtable.tools.sources.passages import spans
from roundtable.tools.sources.terms import terms

# A long query is read at both ends, where a task has its question, and searched by its rarest terms.
_QUERY_END_CHARS = 5_000
_QUERY_TERMS = 64
_CANDIDATES = 40
_K1, _B = 1.2, 0.75  # BM25's usual constants, which are also FTS5's.


class Hit(NamedTuple):
    document: Document
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]


class Index:
    """The passages of some documents. It never changes, so any number of runs can share it."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self.passages = [Hit(document, *span) for document in documents for span in spans(document)]
        self.chars = sum(passage.end - passage.start for passage in self.passages)
        self.words = 0
        self._lock = threading.Lock()
        self._db = _full_text(self._counted_terms(), vocabulary="row")
        # Not when a cache drops it, since a search may still be using it then.
        weakref.finalize(self, self._db.close).atexit = False

    def frequencies(self, stems: Iterable[bytes]) -> Counter[bytes]:
        """In how many passages each stem occurs."""
        sql = "SELECT term, doc FROM vocabulary WHERE term = CAST(? AS TEXT)"
        with self._lock:
            return Counter({term: count for stem in stems for term, count in self._db.execute(sql, [stem])})

    def best(self, words: Iterable[str], limit: int) -> list[Hit]:
        # Terms hold no quote marks, so in quotes none of them is syntax.
        query = " OR ".join(f'"{word}"' for word in words)
        sql = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY bm25(texts), rowid LIMIT ?"
        with self._lock:
            return [self.passages[row] for (row,) in self._db.execute(sql, [query, limit])]

    def _counted_terms(self) -> Iterator[list[str]]:
        for passage in self.passages:
            found = terms(passage.text)
            self.words += len(found)
            yield found


def search(indexes: Sequence[Index], query: str, limit: int) -> list[Hit]:
    """At least the best `limit` passages, if so many match, with the best first.

    Each index offers its best. Their scores cannot be compared, as each knows only how rare a word is in its
    own passages, so the candidates are scored again with the counts of all the indexes together.
    """
    if len(query) > 2 * _QUERY_END_CHARS:
        query = f"{query[:_QUERY_END_CHARS]} {query[-_QUERY_END_CHARS:]}"
    words = list(dict.fromkeys(terms(query)))
    word_for = {
        stem: word for word, stems in zip(words, _stems([word] for word in words), strict=True) for stem in stems
    }
    frequencies = sum((index.frequencies(word_for) for index in indexes), Counter[bytes]())
    rarest = sorted(frequencies, key=lambda stem: (frequencies[stem], stem))[:_QUERY_TERMS]
    if not rarest:
        return []
    total = sum(len(index.passages) for index in indexes)
    weights = {stem: math.log((total + 1) / (frequencies[stem] + 0.5)) for stem in rarest}
    usual_length = sum(index.words for index in indexes) / total
    hits = [hit for index in indexes for hit in index.best(map(word_for.__getitem__, rarest), limit + _CANDIDATES)]
    scores = [_bm25(stems, weights, usual_length) for stems in _stems(terms(hit.text) for hit in hits)]
    ranked = sorted(zip(scores, hits, strict=True), key=lambda pair: (-pair[0], pair[1].document.digest, pair[1].start))
    return [hit for _, hit in ranked]


def _bm25(stems: Counter[bytes], weights: Mapping[bytes, float], usual_length: float) -> float:
    damping = _K1 * (1 - _B + _B * stems.total() / usual_length)
    return sum(weight * stems[stem] / (stems[stem] + damping) for stem, weight in weights.items())


def _stems(texts: Iterable[list[str]]) -> list[Counter[bytes]]:
    """The stems in each list of terms. SQLite's stemmer can be reached only through a SQL table."""
    rows = list(texts)
    stems = [Counter[bytes]() for _ in rows]
    with closing(_full_text(rows, vocabulary="instance")) as db:
        for row, stem in db.execute("SELECT doc, term FROM vocabulary"):
            stems[row][stem] += 1
    return stems


def _full_text(rows: Iterable[list[str]], vocabulary: str) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.text_factory = bytes  # The stemmer may cut a term in the middle of a character.
    # `terms` has done the splitting, and the ascii tokenizer leaves all other scripts as they are.
    db.execute("CREATE VIRTUAL TABLE texts USING fts5(body, content='', tokenize='porter ascii')")
    db.execute(f"CREATE VIRTUAL TABLE vocabulary USING fts5vocab(texts, {vocabulary})")
    with db:
        db.executemany("INSERT INTO texts(rowid, body) VALUES (?, ?)", enumerate(map(" ".join, rows)))
    return db
